//go:build !linux && !darwin

package endpoint

import (
	"errors"
	"net"
	"net/netip"
)

// firstOrdinaryUser is the lowest uid of a person's account. Lower uids belong to services.
const firstOrdinaryUser = 1000

var errNoUsers = errors.New("only Linux and macOS say whose a socket is")

func socketOwner(_, _ netip.AddrPort) (uint32, error) { return 0, errNoUsers }

func unixPeer(*net.UnixConn) (uint32, error) { return 0, errNoUsers }
