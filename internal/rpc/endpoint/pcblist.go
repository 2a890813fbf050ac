package endpoint

// This file parses the macOS table of TCP sockets. It has no build constraint, so that its tests run on every platform.
//
// The table is a series of records. Each starts with its length and kind, and is padded to 8 bytes. A socket's xinpcb_n
// record has its addresses, and the xsocket_n that follows has its user. XNU packs both to 4 bytes, and has only ever
// added fields at their ends.

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"syscall"
)

const (
	kindSocket, kindInpcb = 0x01, 0x10

	// Offsets in xinpcb_n.
	inpcbPeerPort, inpcbLocalPort, inpcbVersion, inpcbPeer, inpcbLocal, inpcbEnd = 16, 18, 44, 48, 64, 80
	// Offsets in xsocket_n.
	socketState, socketProtocol, socketUID, socketEnd = 26, 36, 64, 68

	versionIPv4       = 0x1 // INP_IPV4
	stateNoDescriptor = 0x1 // SS_NOFDREF
)

var errPCBList = errors.New("the kernel's table of sockets has an unknown layout")

// ownerInPCBList implements socketOwner, given the value of the sysctl net.inet.tcp.pcblist_n.
func ownerInPCBList(table []byte, local, peer netip.AddrPort) (uint32, error) {
	order, found := binary.LittleEndian, false
	for first := true; len(table) >= 8; first = false {
		size, kind := int(order.Uint32(table)), order.Uint32(table[4:])
		if size < 8 || size > len(table) {
			return 0, errPCBList
		}
		record := table[:size]
		table = table[min((size+7)&^7, len(table)):]
		switch {
		case first: // the header, which has a count in place of a kind
		case !found:
			found = kind == kindInpcb && size >= inpcbEnd &&
				inpcbHas(record, inpcbLocal, inpcbLocalPort, local) && inpcbHas(record, inpcbPeer, inpcbPeerPort, peer)
		case kind != kindSocket || size < socketEnd || order.Uint32(record[socketProtocol:]) != syscall.IPPROTO_TCP:
			return 0, errPCBList // misread zeros would be taken for root's uid
		case order.Uint16(record[socketState:])&stateNoDescriptor != 0:
			return 0, errClosed
		default:
			return order.Uint32(record[socketUID:]), nil
		}
	}
	return 0, errNoSocket
}

// inpcbHas reports whether the record has want's address and port at the two offsets.
func inpcbHas(record []byte, address, port int, want netip.AddrPort) bool {
	addr := netip.AddrFrom16([16]byte(record[address:]))
	if record[inpcbVersion]&versionIPv4 != 0 {
		addr = netip.AddrFrom4([4]byte(record[address+12:]))
	}
	return addr == want.Addr() && binary.BigEndian.Uint16(record[port:]) == want.Port()
}
