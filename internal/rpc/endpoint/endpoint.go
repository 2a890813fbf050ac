// Package endpoint opens a cluster's listeners and connections. With credentials, they use mutual TLS, and every call
// is checked against the table in access.go. Without credentials, listeners stay on loopback by default, and each end
// authenticates the other by asking the kernel for the user that owns its socket (trust.go).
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

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/pki"
)

// DefaultNimbus is the default address at which nimbus listens, and at which the CLI looks for it.
const DefaultNimbus = "127.0.0.1:7627"

// gRPC checks these limits against a message's length prefix, before it reads the message.
const (
	maxRequest = 4 << 20
	// maxReply leaves room for the status of a topology with the maximum number of tasks.
	maxReply = 256 << 20
)

// Listener is a TCP listener that knows its advertised address.
type Listener struct {
	net.Listener
	// BindHost is the host that the listener is bound to, and Host is the one that clients dial.
	BindHost, Host string
}

// Listen listens on addr, which must be on loopback unless allowRemote is set. Clients dial the host advertise. It
// defaults to addr's host, or to this machine's name if addr is a wildcard. setting is where addr comes from.
func Listen(setting advice.Setting, addr, advertise string, allowRemote bool) (*Listener, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, advice.Errorf("cannot listen on %q: write %s as HOST:PORT, such as 127.0.0.1:PORT", addr, setting)
	}
	ip, _ := netip.ParseAddr(host) // a name leaves ip invalid
	if !allowRemote && LeavesLoopback(addr) {
		return nil, advice.Errorf("refusing to listen on %s: whoever reaches the cluster can run code on it; give %s (see "+
			"`topo certs`), listen on 127.0.0.1, or use %s on a network that you trust", addr, advice.Certs, advice.Insecure)
	}
	if _, _, err := net.SplitHostPort(advertise); err == nil {
		return nil, advice.Errorf("cannot advertise %q: %s takes the host alone, without a port or a scheme", advertise, advice.Advertise)
	}
	if net.ParseIP(advertise).IsUnspecified() {
		return nil, advice.Errorf("cannot advertise %s: %s takes an address at which other hosts reach this one", advertise, advice.Advertise)
	}
	if advertise == "" && (host == "" || ip.IsUnspecified()) {
		if advertise, err = os.Hostname(); err != nil {
			return nil, advice.Errorf("find a name to advertise (give one with %s): %w", advice.Advertise, err)
		}
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, advice.Errorf("%w; choose another address with %s", err, setting)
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

// Address returns the host and port that clients dial.
func (l *Listener) Address() string {
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return net.JoinHostPort(l.Host, port)
}

// NewServer returns a gRPC server with the options of Guard. It accepts Dial's keepalives, and its Stop waits for
// running handlers.
func NewServer(trust *Trust, log *slog.Logger, more ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(slices.Concat(Guard(trust, log), []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequest),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
	}, more)...)
}

// Dial returns a connection that accepts only a server with the given role (see Expect). Keepalives make a call fail if
// the peer stops responding, even if the call has no deadline.
func Dial(addr string, trust *Trust, role pki.Role) (*grpc.ClientConn, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("%q is not an address: write it as HOST:PORT, such as %s", addr, DefaultNimbus)
	}
	if role == pki.Worker && trust.Credentials() == nil {
		// Only a worker's supervisor knows its user. Accepting any user is safe, because nimbus sends a worker nothing
		// private and takes no orders from it.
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
