package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/rpc/pki"
)

// nimbusFor returns credentials that last so long, and their folder.
func nimbusFor(t *testing.T, life time.Duration) (*pki.Credentials, string) {
	id := pki.Identity{Role: pki.Nimbus, Name: "n"}
	a, err := pki.OpenAuthority(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	issued := a.Issue(id, time.Now().Add(life))
	creds, err := pki.Load(a.Folder(id), id.Role)
	if err := errors.Join(issued, err); err != nil {
		t.Fatal(err)
	}
	return creds, a.Folder(id)
}

func TestOnlyReadinessDependsOnTheChecks(t *testing.T) {
	creds, dir := nimbusFor(t, time.Hour)
	var outage error
	h := handler(Health{Credentials: creds, Ready: []Check{{"etcd", func(context.Context) error { return outage }}}})
	want := func(path string, code int, text string) {
		t.Helper()
		got := httptest.NewRecorder()
		h.ServeHTTP(got, httptest.NewRequest(http.MethodGet, path, nil))
		if got.Code != code || !strings.HasPrefix(got.Body.String(), text) {
			t.Errorf("%s gives %d %q, want %d %q", path, got.Code, got.Body, code, text)
		}
	}
	want("/readyz", 200, "etcd: ok\ncertificate: ok\n")
	outage = errors.New("no quorum")
	want("/readyz", 503, "etcd: no quorum\ncertificate: ok\n")
	want("/healthz", 200, "process: ok\n")
	outage = os.Remove(filepath.Join(dir, pki.IdentityFile))
	want("/readyz", 503, "etcd: ok\ncertificate: open ")
}

func TestWarnsBeforeACertificateEnds(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for life, warns := range map[time.Duration]bool{renewWithin - time.Hour: true, renewWithin + time.Hour: false} {
		var log strings.Builder
		creds, _ := nimbusFor(t, life)
		err := ServeHealth(ended, Health{Credentials: creds, Log: slog.New(slog.NewTextHandler(&log, nil))})
		if err != nil || strings.Contains(log.String(), "expires soon") != warns {
			t.Errorf("with %v to go it logs %q: %v", life, log.String(), err)
		}
	}
}

func TestProbesStayOnLoopback(t *testing.T) {
	for addr, want := range map[string]string{":0": "needs Config.Insecure", "7629": "HOST:PORT"} {
		if err := ServeHealth(t.Context(), Health{Listen: addr}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", addr, err, want)
		}
	}
}
