package exporter

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Source returns the complete status of every topology.
type Source func(context.Context) ([]*topov1.TopologyStatus, error)

// Handler serves the diagnosis as text for a path that ends in /diagnosis, and the metrics for any other path.
func Handler(source Source) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		topologies, err := source(r.Context())
		if err != nil {
			http.Error(w, status.Convert(err).Message(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		out := bufio.NewWriter(w)
		defer out.Flush()
		if path.Base(r.URL.Path) == "diagnosis" {
			for _, st := range topologies {
				for _, f := range st.GetDiagnosis() {
					fmt.Fprintln(out, printable.Line(strings.TrimSpace(st.GetName()+": "+f.GetText()+". "+f.GetAdvice())))
				}
			}
			return
		}
		if err := collect(topologies, time.Now()).writeTo(out); err != nil {
			panic(http.ErrAbortHandler) // so that a partial response is not mistaken for a complete one
		}
	})
}

// Server serves /metrics and /diagnosis to any client that may ask nimbus for a status. Without TLS it serves every
// local user, because Prometheus runs under its own account. Neither path may therefore ever quote a tuple.
type Server struct {
	listener net.Listener
	gate     *endpoint.Gate
}

// ErrNeedsTLS is wrapped by Listen's refusal of an address beyond loopback.
var ErrNeedsTLS = errors.New("without TLS: give certificates from `topo certs`, listen on 127.0.0.1, " +
	"or allow it as insecure on a network that you trust")

// Listen opens the server's port. The address must be on loopback, unless there are credentials or insecure is set.
func Listen(address string, creds *pki.Credentials, insecure bool, log *slog.Logger) (*Server, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics on %q: write it as HOST:PORT, such as 127.0.0.1:7690", address)
	}
	if creds == nil && !insecure && !endpoint.IsLoopback(host) {
		return nil, fmt.Errorf("refusing to serve metrics on %s %w", address, ErrNeedsTLS)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	log.Info("serving metrics", "address", listener.Addr().String(), "tls", creds != nil)
	trust := endpoint.NewTrust(pki.Nimbus, creds, &privatepb.LocalUsers{Everyone: true})
	return &Server{listener, endpoint.NewGate(trust, log)}, nil
}

// Serve serves until ctx ends, and then returns nil.
func (s *Server) Serve(ctx context.Context, source Source) error {
	handler := s.gate.Protect(topov1.Nimbus_Status_FullMethodName, Handler(source))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	mux.Handle("GET /diagnosis", handler)
	return s.gate.Serve(ctx, s.listener, mux, nil)
}
