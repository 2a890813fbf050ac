// Package endpoint opens a cluster's listeners and connections. With credentials they have mutual TLS, and every call
// is checked against the table in access.go. Without, they stay on loopback unless told otherwise, and both ends go by
// the user that the kernel gives for the other (trust.go).
package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/topo/topo/internal/rpc/pki"
)

// DefaultNimbus is where nimbus listens, and where the CLI looks for it, unless they are told otherwise.
const DefaultNimbus = "127.0.0.1:7627"

// gRPC checks these against a message's header, before it reads the message.
const (
	maxRequest = 4 << 20
	// maxReply leaves room for the status of a topology with as many tasks as may be submitted.
	maxReply = 256 << 20
)

// Listener is a TCP listener that knows how others reach it.
type Listener struct {
	net.Listener
	// BindHost is the host that it listens on, and Host the one that others dial.
	BindHost, Host string
}

// Listen listens on addr, which must be on loopback unless allowRemote is set. Others dial the host advertise. If
// that is empty they dial addr's, or this machine's name when addr is a wildcard.
func Listen(addr, advertise string, allowRemote bool) (*Listener, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: write it as HOST:PORT, such as %s", addr, DefaultNimbus)
	}
	ip, _ := netip.ParseAddr(host) // a name leaves ip invalid
	if !allowRemote && LeavesLoopback(addr) {
		return nil, fmt.Errorf("refusing to listen on %s: whoever reaches the cluster can run code on it; "+
			"give Config.Certs (see `topo certs`), listen on 127.0.0.1, or use Config.Insecure on a network that you trust", addr)
	}
	if _, _, err := net.SplitHostPort(advertise); err == nil {
		return nil, fmt.Errorf("cannot advertise %q: give the host alone, without a port", advertise)
	}
	if advertise == "" && (host == "" || ip.IsUnspecified()) {
		if advertise, err = os.Hostname(); err != nil {
			return nil, fmt.Errorf("find a name to advertise (give one with Config.Advertise): %w", err)
		}
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with Config.Listen", err)
	}
	return &Listener{Listener: l, BindHost: host, Host: cmp.Or(advertise, host)}, nil
}

// LeavesLoopback reports whether a listener at addr, written as HOST:PORT, could be reached from another machine.
func LeavesLoopback(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	return err == nil && !IsLoopback(host)
}

// IsLoopback reports whether host, a name or an IP address, can only be this machine.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Address is the host and port that others dial.
func (l *Listener) Address() string {
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return net.JoinHostPort(l.Host, port)
}

// NewServer returns a gRPC server behind Guard, which accepts Dial's keepalives, and whose Stop waits for its handlers.
func NewServer(trust *Trust, log *slog.Logger, more ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(slices.Concat(Guard(trust, log), []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequest),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
	}, more)...)
}

// Dial returns a connection to a server that has the role, as Expect checks. A call on it fails if the peer falls
// silent, however long the call itself may take.
func Dial(addr string, trust *Trust, role pki.Role) (*grpc.ClientConn, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("%q is not an address: write it as HOST:PORT, such as %s", addr, DefaultNimbus)
	}
	if role == pki.Worker && trust.Credentials() == nil {
		// Only its supervisor knows a worker's user. Nimbus neither gives a worker anything private nor obeys it.
		trust = Everyone()
	}
	return grpc.NewClient("passthrough:///"+addr,
		Expect(trust, pki.Identity{Role: role}),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 20 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)),
	)
}

// Serve runs the server until ctx ends, and then stops it and returns nil.
func Serve(ctx context.Context, s *grpc.Server, l net.Listener) error {
	defer s.Stop()
	defer context.AfterFunc(ctx, s.Stop)()
	if err := s.Serve(l); ctx.Err() == nil {
		return err
	}
	return nil
}
