package endpoint

// This file has the gRPC transport credentials for connections without TLS. They pass the bytes through unchanged, and
// identify the peer's user.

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
	name func() string // the user's name, looked up on first use; empty if unknown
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

// identity returns an admin with the user's name, or the zero Identity if the user is not known.
func (c localCaller) identity() pki.Identity {
	if c.name() == "" {
		return pki.Identity{}
	}
	return pki.Identity{Role: pki.Admin, Name: c.name()}
}

// localServer lets a user who is not accepted connect for a short time, so that its calls can be refused with a reason.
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

// expectUser returns a dial option that uses no TLS, and fails the connection unless check accepts the server. It
// leaves a refusal in trust for Mistrust, since gRPC passes on only its text.
func expectUser(trust *Trust, check func(otherEnd) error) grpc.DialOption {
	return grpc.WithTransportCredentials(localClient{insecure.NewCredentials(), func(peer otherEnd) error {
		err := check(peer)
		if err != nil && trust != nil {
			trust.refusal.Store(&err)
		}
		return err
	}})
}

func (t *Trust) lastRefusal() error {
	if t == nil || t.refusal.Load() == nil {
		return nil
	}
	return *t.refusal.Load()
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

// checkedConn checks the server's user when the first bytes arrive, because a connection in the accept queue has no
// user yet. gRPC sends no call until it has read the server's preface.
type checkedConn struct {
	net.Conn
	check func(otherEnd) error // nil once the check has passed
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
