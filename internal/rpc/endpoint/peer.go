package endpoint

// This file identifies the peer of a connection without TLS. The kernel knows the owner of every local socket, so
// callers need no credential, and a browser or curl is identified just as the CLI is.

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

// otherEnd is what the kernel knows about a connection's peer. uid is valid unless remote or err is set.
type otherEnd struct {
	uid    uint32
	remote bool  // the peer is on another machine, or in another network namespace
	err    error // why the user of a local peer is unknown
}

// identify finds the user of conn's peer. If this end dialled, the peer must already have accepted the connection.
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
	case err == nil && !connected(conn): // after a reset, a newer connection can reuse the same two addresses
		return otherEnd{err: errClosed}
	case err == nil:
		return otherEnd{uid: uid}
	case isRemote(near.Addr(), far.Addr()):
		return otherEnd{remote: true}
	}
	return otherEnd{err: err}
}

// addrPort converts a TCP address, and unmaps an IPv4-mapped IPv6 address.
func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// isRemote reports whether far is certainly not an address of this machine. The absence of a local socket would not
// prove that, because a local caller can send its request and close.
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

// connected returns false if conn is known to have been reset.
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
