package endpoint

// gRPC's transport credentials for links without TLS. They leave the bytes as they are, and find the peer's user.

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/topo/topo/internal/rpc/pki"
)

// localCaller is the credentials.AuthInfo of a connection without TLS.
type localCaller struct {
	otherEnd
	name func() string // of its user, or empty; it is looked up only if it is needed
}

func newLocalCaller(conn net.Conn) localCaller {
	end := identify(conn)
	return localCaller{end, sync.OnceValue(func() string {
		if end.remote || end.err != nil {
			return ""
		}
		return userName(end.uid)
	})}
}

// AuthType implements credentials.AuthInfo.
func (localCaller) AuthType() string { return "local user" }

// identity is that of an admin, or zero if the user is not known.
func (c localCaller) identity() pki.Identity {
	if c.name() == "" {
		return pki.Identity{}
	}
	return pki.Identity{Role: pki.Admin, Name: c.name()}
}

// admitUsers is admit for a server without TLS, where a user who is accepted may call everything.
func admitUsers(trust *Trust, log, refusals *slog.Logger) tap.ServerInHandle {
	return func(ctx context.Context, call *tap.Info) (context.Context, error) {
		p, ok := peer.FromContext(ctx)
		if !ok {
			return ctx, status.Error(codes.Unauthenticated, "the call has no peer")
		}
		who, method := p.AuthInfo.(localCaller), call.FullMethodName
		if err := trust.checkCaller(who.otherEnd); err != nil {
			refusals.Warn("refused a call", "from", p.Addr.String(), "error", err)
			return ctx, status.Error(codes.PermissionDenied, err.Error())
		}
		if slices.Equal(access[trust.ownRole()][method], admins) {
			logAdmin(log, who.name(), method, p.Addr.String())
		}
		return ctx, nil
	}
}

// localServer lets a stranger connect, so that its calls can be told why they are refused.
type localServer struct {
	credentials.TransportCredentials
	trust *Trust
}

func (s localServer) Clone() credentials.TransportCredentials { return s }

func (s localServer) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	who := newLocalCaller(conn)
	if !s.trust.accepts(who.otherEnd) {
		time.AfterFunc(handshakeTimeout, func() { _ = conn.Close() })
	}
	return conn, who, nil
}

// expectUser returns the option with which a client uses no TLS, and goes on only if check accepts the server.
func expectUser(check func(otherEnd) error) grpc.DialOption {
	return grpc.WithTransportCredentials(localClient{insecure.NewCredentials(), check})
}

type localClient struct {
	credentials.TransportCredentials
	check func(otherEnd) error
}

func (c localClient) Clone() credentials.TransportCredentials { return c }

func (c localClient) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (
	net.Conn, credentials.AuthInfo, error,
) {
	return c.TransportCredentials.ClientHandshake(ctx, authority, &checkedConn{Conn: conn, check: c.check})
}

// checkedConn checks its server when the first bytes arrive, because a connection that waits to be accepted has no user
// yet. gRPC sends no call before it has read the server's preface.
type checkedConn struct {
	net.Conn
	check func(otherEnd) error // nil once it has passed
}

func (c *checkedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.check == nil || n == 0 {
		return n, err
	}
	if err := c.check(identify(c.Conn)); err != nil {
		return 0, fmt.Errorf(distrusted+"%w", err)
	}
	c.check = nil
	return n, err
}
