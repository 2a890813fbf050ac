package endpoint

// Who is at the other end of a connection without TLS. The kernel knows the user of every socket on this machine, so
// callers need no credential, and a browser or curl is known as well as the CLI is.

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

var (
	errNoSocket = errors.New("this machine has no open socket for it")
	errClosed   = errors.New("it has closed the connection")
)

// otherEnd is what the kernel says of a connection's peer. Unless it is remote or there is an error, uid is its user.
type otherEnd struct {
	uid    uint32
	remote bool  // it is on another machine, or in another network namespace
	err    error // why a peer on this machine has no known user
}

// identify finds the user of conn's peer, which must have accepted the connection if this end has dialled.
func identify(conn net.Conn) otherEnd {
	if unix, ok := conn.(*net.UnixConn); ok {
		uid, err := unixPeer(unix)
		return otherEnd{uid: uid, err: err}
	}
	near, far := addrPort(conn.LocalAddr()), addrPort(conn.RemoteAddr())
	if !near.IsValid() || !far.IsValid() {
		return otherEnd{err: fmt.Errorf("a connection of the kind %q has no user", conn.LocalAddr().Network())}
	}
	uid, err := socketOwner(far, near)
	switch {
	case err == nil && !connected(conn): // after a reset, the same two addresses can be those of a newer connection
		return otherEnd{err: errClosed}
	case err == nil:
		return otherEnd{uid: uid}
	case isRemote(near.Addr(), far.Addr()):
		return otherEnd{remote: true}
	}
	return otherEnd{err: err}
}

// addrPort writes an IPv4 address as such, even if it is that of an IPv6 socket.
func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// isRemote reports whether far is certainly not an address of this machine. That the kernel has no socket there is no
// proof, since a local caller can send its request and close.
func isRemote(near, far netip.Addr) bool {
	if near.IsLoopback() || far.IsLoopback() || near == far {
		return false
	}
	own, err := net.InterfaceAddrs()
	return err == nil && !slices.ContainsFunc(own, func(addr net.Addr) bool {
		network, ok := addr.(*net.IPNet)
		return ok && network.IP.Equal(far.AsSlice())
	})
}

// connected is false if conn is known to have been reset.
func connected(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	return !ok || withDescriptor(socket, func(fd int) error {
		_, err := syscall.Getpeername(fd)
		return err
	}) == nil
}

func withDescriptor(socket syscall.Conn, use func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
