package endpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// firstOrdinaryUser is the lowest uid of a person's account. Lower uids belong to services.
const firstOrdinaryUser = 1000

const loopbackIndex = 1 // in every network namespace

// These are the structures of sock_diag(7). Ports and addresses are in network order.
type (
	diagSocketID struct {
		LocalPort, PeerPort [2]byte
		Local, Peer         [16]byte
		Interface           uint32
		Cookie              [2]uint32
	}
	diagRequest struct {
		Header                 unix.NlMsghdr
		Family, Protocol, _, _ uint8
		States                 uint32
		ID                     diagSocketID
	}
	diagReply struct {
		Family, State, _, _ uint8
		ID                  diagSocketID
		_, _, _, UID, Inode uint32
	}
)

// socketOwner returns the user of the TCP socket that has the address local and is connected to peer.
func socketOwner(local, peer netip.AddrPort) (uint32, error) {
	id := socketID(local, peer)
	family := uint8(unix.AF_INET6)
	if local.Addr().Is4() {
		family = unix.AF_INET // AF_INET also finds an IPv6 socket with IPv4-mapped addresses
	}
	reply, err := askDiag(diagRequest{Family: family, Protocol: unix.IPPROTO_TCP, States: ^uint32(0), ID: id})
	switch {
	case errors.Is(err, unix.ENOENT):
		return 0, errNoSocket
	case err != nil:
		return 0, fmt.Errorf("the kernel's socket diagnostics (AF_NETLINK) are not available: %w", err)
	case reply.ID.PeerPort != id.PeerPort: // if there is no such connection, the kernel returns the port's listener
		return 0, errNoSocket
	case reply.Inode == 0: // no process has the socket open, and the kernel may then report root as its user
		return 0, errClosed
	}
	return reply.UID, checkMapped(reply.UID)
}

func socketID(local, peer netip.AddrPort) diagSocketID {
	const anyCookie = ^uint32(0)
	id := diagSocketID{Cookie: [2]uint32{anyCookie, anyCookie}}
	binary.BigEndian.PutUint16(id.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(id.PeerPort[:], peer.Port())
	copy(id.Local[:], local.Addr().AsSlice())
	copy(id.Peer[:], peer.Addr().AsSlice())

	// A socket that is bound to an interface matches only that interface's index. An unbound socket matches any index.
	id.Interface = loopbackIndex
	if zone := local.Addr().Zone(); zone != "" {
		if link, err := net.InterfaceByName(zone); err == nil {
			id.Interface = uint32(link.Index)
		}
	}
	return id
}

// askDiag looks up one socket in the kernel's hash table. The kernel queues the reply during the write, so nothing here
// blocks.
func askDiag(request diagRequest) (reply diagReply, err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, err
	}
	defer unix.Close(fd)
	request.Header = unix.NlMsghdr{
		Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST,
	}
	data, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return reply, err
	}
	// Once connected, the socket accepts messages only from the kernel.
	if err := unix.Connect(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return reply, err
	}
	if _, err := unix.Write(fd, data); err != nil {
		return reply, err
	}
	data = make([]byte, 4096)
	n, _, err := unix.Recvfrom(fd, data, unix.MSG_DONTWAIT)
	if err != nil {
		return reply, err
	}
	messages, err := syscall.ParseNetlinkMessage(data[:n])
	if err != nil || len(messages) != 1 || len(messages[0].Data) < 4 {
		return reply, unix.EBADMSG
	}
	if messages[0].Header.Type == unix.NLMSG_ERROR {
		return reply, unix.Errno(-int32(binary.NativeEndian.Uint32(messages[0].Data)))
	}
	_, err = binary.Decode(messages[0].Data, binary.NativeEndian, &reply)
	return reply, err
}

// unixPeer returns the user of the process at the other end. It skips checkMapped, so that a cluster with certificates
// can run as nobody in a user namespace. A supervisor's socket is also protected by its folder's permissions and by
// tickets.
func unixPeer(conn *net.UnixConn) (uid uint32, err error) {
	err = withDescriptor(conn, func(fd int) error {
		creds, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			uid = creds.Uid
		}
		return err
	})
	return uid, err
}

// checkMapped refuses the overflow uid, which stands for every user who is unmapped in this process's user namespace.
// If all users are mapped, that uid is an ordinary one (usually nobody's), and is accepted.
func checkMapped(uid uint32) error {
	overflow, err := os.ReadFile("/proc/sys/kernel/overflowuid")
	if err != nil {
		overflow = []byte("65534") // the default, for a service whose sandbox hides /proc/sys
	}
	if strings.TrimSpace(string(overflow)) != strconv.FormatUint(uint64(uid), 10) {
		return nil
	}
	mapping, err := os.ReadFile("/proc/self/uid_map") // absent in a kernel without user namespaces
	if errors.Is(err, os.ErrNotExist) || slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"}) {
		return nil
	}
	return errors.New("it cannot be told from the users outside this process's user namespace")
}
