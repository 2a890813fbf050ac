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

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/topo/topo/internal/pki"
)

// Gate is Guard for HTTP: the same certificates, the same table of access and the same withholding. With no
// credentials it is open to whoever reaches it.
type Gate struct {
	creds     *pki.Credentials
	admit     tap.ServerInHandle
	strangers *slog.Logger
}

// NewGate returns the gate of the daemon that has creds.
func NewGate(creds *pki.Credentials, log *slog.Logger) *Gate {
	refusals := func() *slog.Logger { return slog.New(throttled{log.Handler(), rate.NewLimiter(1, 20)}) }
	return &Gate{creds: creds, admit: admit(creds, log, refusals()), strangers: refusals()}
}

// Admit judges a request as a call of the gRPC method. It returns the context for that call, or a gRPC status.
func (g *Gate) Admit(r *http.Request, method string) (context.Context, error) {
	if g.creds == nil {
		return r.Context(), nil
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // it is only logged
	p := &peer.Peer{Addr: net.TCPAddrFromAddrPort(from)}
	if r.TLS != nil {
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
	if g.creds != nil {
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
