package endpoint

import (
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// firstOrdinaryUser is the lowest uid of a person's account. Lower uids belong to services.
const firstOrdinaryUser = 501

// socketOwner returns the user of the TCP socket that has the address local and is connected to peer. macOS has no
// call for one socket, so this reads the table that netstat reads.
func socketOwner(local, peer netip.AddrPort) (uint32, error) {
	table, err := unix.SysctlRaw("net.inet.tcp.pcblist_n")
	if err != nil {
		return 0, fmt.Errorf("the kernel's table of sockets is not available: %w", err)
	}
	return ownerInPCBList(table, local, peer)
}

// unixPeer returns the user of the process at the other end.
func unixPeer(conn *net.UnixConn) (uid uint32, err error) {
	err = withDescriptor(conn, func(fd int) error {
		creds, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
		if err == nil {
			uid = creds.Uid
		}
		return err
	})
	return uid, err
}
