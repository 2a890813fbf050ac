package endpoint

// gRPC's transport credentials for links without TLS. They leave the bytes as they are, and find the peer's user.

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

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
