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

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/topo/topo/internal/rpc/pki"
)

// Gate is the HTTP counterpart of Guard. It authenticates by the same certificates or users, and applies the same
// access table.
type Gate struct {
	creds    *pki.Credentials
	admit    tap.ServerInHandle
	errorLog *slog.Logger
}

// NewGate returns the gate for a daemon with the given trust.
func NewGate(trust *Trust, log *slog.Logger) *Gate {
	return &Gate{creds: trust.Credentials(), admit: admit(trust, log), errorLog: throttle(log)}
}

// callerKey is the context key of a function that returns the localCaller of a connection without TLS.
type callerKey struct{}

// Admit checks a request as if it were a call of the gRPC method. It returns the context for the call, or a gRPC status
// error.
func (g *Gate) Admit(r *http.Request, method string) (context.Context, error) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // the address is used only for logging
	p := &peer.Peer{Addr: net.TCPAddrFromAddrPort(from)}
	if g.creds == nil {
		p.AuthInfo = r.Context().Value(callerKey{}).(func() localCaller)()
	} else if r.TLS != nil {
		p.AuthInfo = credentials.TLSInfo{State: *r.TLS}
	}
	return g.admit(peer.NewContext(r.Context(), p), &tap.Info{FullMethodName: method})
}

// Protect returns a handler that serves only the clients who may call the gRPC method. Other clients get status 403,
// with the reason as plain text.
func (g *Gate) Protect(method string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := g.Admit(r, method); err != nil {
			http.Error(w, status.Convert(err).Message(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Serve serves HTTP on l until ctx ends. It then cancels the requests, waits for their handlers, and returns nil.
// If own is not nil, it returns the certificate to present instead of the daemon's.
func (g *Gate) Serve(ctx context.Context, l net.Listener, handler http.Handler, own func() *tls.Certificate) (err error) {
	var handling sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handling.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer handling.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		ReadTimeout: handshakeTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(g.errorLog.Handler(), slog.LevelWarn),
	}
	defer handling.Lock() // waits for the running handlers; it is never unlocked, so no new handler starts
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if g.creds == nil {
		// ConnContext runs in the accept loop, so the user is not looked up until the first request.
		server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, callerKey{}, sync.OnceValue(func() localCaller { return newLocalCaller(conn) }))
		}
		err = server.Serve(l)
	} else {
		server.TLSConfig = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			config := g.creds.ServerTLS()
			config.NextProtos = []string{"h2", "http/1.1"}
			if own != nil {
				config.Certificates = []tls.Certificate{*own()}
			}
			return config, nil
		}}
		err = server.ServeTLS(l, "", "")
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}
