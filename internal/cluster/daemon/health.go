package daemon

// The health endpoints answer load balancers and process managers, over plain HTTP:
//
//	/healthz   The daemon is alive. Restart it if this fails. It does not depend on etcd.
//	/readyz    The daemon can do its work. Alert if this fails: a restart will not help.
//
// Each answers 200 or 503, with a line for each check.

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
)

const (
	// renewWithin is how long before a certificate's end the log starts to warn of it.
	renewWithin = 30 * 24 * time.Hour
	warnEvery   = 24 * time.Hour
)

// Check is one condition for readiness. Test must return within a few seconds.
type Check struct {
	Name string
	Test func(context.Context) error
}

// Health configures a daemon's health endpoints.
type Health struct {
	// Listen is the address of the probes, or empty for none. It must be on loopback unless AllowRemote is set.
	Listen      string
	AllowRemote bool
	// Credentials, if there are any, must be valid for the daemon to be ready.
	Credentials *pki.Credentials
	Ready       []Check
	Log         *slog.Logger
}

// ServeHealth serves the health endpoints until ctx ends, and then returns nil. It also logs a daily warning if the
// certificate expires soon.
func ServeHealth(ctx context.Context, cfg Health) error {
	failed := make(chan error, 1)
	if cfg.Listen != "" {
		listener, err := listen(ctx, cfg)
		if err != nil {
			return advice.Errorf("%s: %w", advice.Health, err)
		}
		cfg.Log.Info("answering probes", "address", listener.Addr().String())
		server := &http.Server{
			Handler: handler(cfg), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
		}
		defer server.Close()
		go func() { failed <- server.Serve(listener) }()
	}
	for {
		warnOfExpiry(cfg)
		select {
		case <-time.After(warnEvery):
		case err := <-failed:
			return advice.Errorf("%s: %w", advice.Health, err)
		case <-ctx.Done():
			return nil
		}
	}
}

func listen(ctx context.Context, cfg Health) (net.Listener, error) {
	host, _, err := net.SplitHostPort(cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("write %q as HOST:PORT, such as 127.0.0.1:7629", cfg.Listen)
	}
	if !cfg.AllowRemote && !endpoint.IsLoopback(host) {
		return nil, advice.Errorf("probes have no TLS, so any address but loopback needs %s, which takes nothing away from %s",
			advice.Insecure, advice.Certs)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", cfg.Listen)
}

func warnOfExpiry(cfg Health) {
	if cfg.Credentials == nil {
		return
	}
	if expires, err := cfg.Credentials.Check(); err != nil {
		cfg.Log.Error("the certificates are not usable", "error", err)
	} else if time.Until(expires) < renewWithin {
		cfg.Log.Warn("the certificate expires soon: renew it with `topo certs FOLDER --renew`", "expires", expires)
	}
}

func handler(cfg Health) http.Handler {
	ready := slices.Clone(cfg.Ready)
	if cfg.Credentials != nil {
		ready = append(ready, Check{"certificate", func(context.Context) error {
			_, err := cfg.Credentials.Check()
			return err
		}})
	}
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", checks{{"process", func(context.Context) error { return nil }}})
	mux.Handle("GET /readyz", checks(ready))
	return mux
}

type checks []Check

func (cs checks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body strings.Builder
	code := http.StatusOK
	for _, c := range cs {
		verdict := "ok"
		if err := c.Test(r.Context()); err != nil {
			code, verdict = http.StatusServiceUnavailable, printable.Line(err.Error())
		}
		fmt.Fprintf(&body, "%s: %s\n", c.Name, verdict)
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, body.String()) // the prober has gone
}
