package endpoint

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/topo/topo/internal/rpc/pki"
)

// Gate is Guard for HTTP: the same certificates or users, the same table of access and the same withholding.
type Gate struct {
	creds     *pki.Credentials
	admit     tap.ServerInHandle
	strangers *slog.Logger
}

// NewGate returns the gate of the daemon that has trust.
func NewGate(trust *Trust, log *slog.Logger) *Gate {
	g := &Gate{creds: trust.Credentials(), admit: admitUsers(trust, log, throttle(log)), strangers: throttle(log)}
	if g.creds != nil {
		g.admit = admit(g.creds, log, throttle(log))
	}
	return g
}

// callerKey is the key, in the context of a connection without TLS, of a function that returns its localCaller.
type callerKey struct{}

// Admit judges a request as a call of the gRPC method. It returns the context for that call, or a gRPC status.
func (g *Gate) Admit(r *http.Request, method string) (context.Context, error) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // it is only logged
	p := &peer.Peer{Addr: net.TCPAddrFromAddrPort(from)}
	if g.creds == nil {
		p.AuthInfo = r.Context().Value(callerKey{}).(func() localCaller)()
	} else if r.TLS != nil {
		p.AuthInfo = credentials.TLSInfo{State: *r.TLS}
	}
	return g.admit(peer.NewContext(r.Context(), p), &tap.Info{FullMethodName: method})
}

// Interceptor is what an admitted unary call must go through.
func (g *Gate) Interceptor() grpc.UnaryServerInterceptor { return withholdFromReaders }

// Server returns a server for Serve. If own is not nil, it gives the certificate to show in place of the daemon's.
func (g *Gate) Server(handler http.Handler, own func() *tls.Certificate) *http.Server {
	server := &http.Server{
		Handler: handler, ReadTimeout: handshakeTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(g.strangers.Handler(), slog.LevelWarn),
	}
	if g.creds == nil {
		// This runs in the loop that accepts connections, so it leaves the look-up to the first request.
		server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, callerKey{}, sync.OnceValue(func() localCaller { return newLocalCaller(conn) }))
		}
	} else {
		server.TLSConfig = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			config := g.creds.ServerTLS()
			config.NextProtos = []string{"h2", "http/1.1"}
			if own != nil {
				config.Certificates = []tls.Certificate{*own()}
			}
			return config, nil
		}}
	}
	return server
}

// Serve runs the server until ctx ends. It then ends the requests, waits for their handlers, and returns nil.
func (g *Gate) Serve(ctx context.Context, server *http.Server, l net.Listener) (err error) {
	var handling sync.RWMutex
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handling.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer handling.RUnlock()
		handler.ServeHTTP(w, r)
	})
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	defer handling.Lock() // for good
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if server.TLSConfig != nil {
		err = server.ServeTLS(l, "", "")
	} else {
		err = server.Serve(l)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}
