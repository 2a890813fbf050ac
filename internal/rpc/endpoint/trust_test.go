package endpoint

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/rpc/pki"
)

func TestWhoIsAccepted(t *testing.T) {
	unknown := otherEnd{err: errNoSocket}
	for _, c := range []struct {
		allowed []string
		peer    otherEnd
		refusal string
	}{
		{nil, otherEnd{uid: self()}, ""},
		{nil, otherEnd{uid: 0}, ""},
		{nil, otherEnd{remote: true}, ""},
		{nil, otherEnd{uid: 47113}, `"47113" may not use this cluster, which belongs to the user "` + userName(self())},
		{nil, unknown, "the caller's user is not known"},
		{[]string{"47114"}, otherEnd{uid: 47113}, "--allow-user 47113"},
		{[]string{"root", "47114, 47113,"}, otherEnd{uid: 47113}, ""},
		{[]string{"root"}, unknown, "--allow-user '*'"},
		{[]string{"*"}, unknown, ""},
	} {
		err := must(DaemonTrust(pki.Nimbus, nil, c.allowed)).checkCaller(c.peer)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	for _, name := range []string{"no-such-user", "-1", "4294967295", "4294967296", "ro*"} {
		if _, err := DaemonTrust(pki.Nimbus, nil, []string{name}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("--allow-user %s: %v", name, err)
		}
	}
}

func TestWhichEtcdIsOpen(t *testing.T) {
	members := []string{"a:2379", "http://b:2379", "https://c:2379", "unix:///run/etcd.sock"}
	for certs, want := range map[string][]string{"": members[:2], "folder": members[1:2]} {
		if got := OpenEtcd(members, certs); !slices.Equal(got, want) {
			t.Errorf("with the certificates %q: got %v, want %v", certs, got, want)
		}
	}
}

// pcb returns the records that macOS has for one socket. Its structures are written out field by field, as XNU's
// headers have them, so that they check the parser's offsets.
func pcb(local, peer string, uid uint32, state uint16, protocol int32) []byte {
	var inpcb struct {
		Len, Kind                   uint32
		Inpp                        uint64
		Fport, Lport                [2]byte
		Ppcb, Gencnt                uint64
		Flags, Flow                 uint32
		Vflag, TTL, Proto, _        uint8
		Faddr, Laddr                [16]byte
		Depend4, Hlim, Cksum, Index uint32
		Flowhash, Flags2            uint32
	}
	var socket struct {
		Len, Kind                              uint32
		So                                     uint64
		Type, _                                uint16
		Options                                uint32
		Linger, State                          uint16
		Pcb                                    uint64
		Protocol, Family                       int32
		Qlen, Incqlen, Qlimit, Timeo, Error, _ uint16
		Pgid, Oobmark, UID, LastPid, EPid      uint32
		_                                      uint32 // padding, which its length leaves out
	}
	l, p := netip.MustParseAddrPort(local), netip.MustParseAddrPort(peer)
	inpcb.Len, inpcb.Kind, inpcb.Vflag, inpcb.Laddr, inpcb.Faddr = 104, 0x10, 2, l.Addr().As16(), p.Addr().As16()
	if l.Addr().Is4() {
		inpcb.Vflag = 1
		clear(inpcb.Laddr[:12])
		clear(inpcb.Faddr[:12])
	}
	binary.BigEndian.PutUint16(inpcb.Lport[:], l.Port())
	binary.BigEndian.PutUint16(inpcb.Fport[:], p.Port())
	socket.Len, socket.Kind, socket.UID, socket.State, socket.Protocol = 76, 1, uid, state, protocol
	records := must(binary.Append(must(binary.Append(nil, binary.LittleEndian, inpcb)), binary.LittleEndian, socket))
	return append(records, 8, 0, 0, 0, 2, 0, 0, 0) // a buffer's record
}

func TestTheSocketTableOfMacOS(t *testing.T) {
	const server4, server6 = "127.0.0.1:7627", "[::1]:7627"
	header := append([]byte{24, 0, 0, 0, 0x10}, make([]byte, 19)...)
	table := slices.Concat(header,
		pcb(server4, "127.0.0.1:50001", 501, 2, 6), pcb("127.0.0.1:50001", server4, 502, 2, 6),
		pcb("[::1]:50001", server6, 503, 2, 6), pcb("127.0.0.1:50002", server4, 501, 1, 6),
		pcb("127.0.0.1:50003", server4, 0, 0, 0), header)
	for _, c := range []struct {
		local, peer string
		uid         uint32
		err         error
	}{
		{server4, "127.0.0.1:50001", 501, nil},
		{"127.0.0.1:50001", server4, 502, nil},
		{"[::1]:50001", server6, 503, nil},
		{"127.0.0.1:50002", server4, 0, errClosed},
		{"127.0.0.1:50003", server4, 0, errPCBList},
		{"127.0.0.2:50001", server4, 0, errNoSocket},
	} {
		local, peer := netip.MustParseAddrPort(c.local), netip.MustParseAddrPort(c.peer)
		if uid, err := ownerInPCBList(table, local, peer); uid != c.uid || !errors.Is(err, c.err) {
			t.Errorf("%+v: got %d, %v", c, uid, err)
		}
		for n := range table {
			if uid, err := ownerInPCBList(table[:n], local, peer); err == nil && (uid != c.uid || c.err != nil) {
				t.Fatalf("%+v: the first %d bytes give the user %d", c, n, uid)
			}
		}
	}
}
