// Package web serves nimbus's web page, and the JSON API that the page uses. docs/cluster/web.md describes both.
//
// The page is the folder page, served without a build step: ES modules that create their elements with DOM calls. Its
// Content Security Policy forbids turning strings into HTML, and loading anything from another origin.
package web

import (
	"context"
	"crypto/tls"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// DefaultListen is where `topo dev` serves the page by default.
const DefaultListen = "127.0.0.1:7680"

//go:embed page
var embedded embed.FS

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
		"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types 'none'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "no-referrer",
	"Cache-Control":                "no-store", // replies may contain tuples
}

// Config says where the page is served, and who may use it.
type Config struct {
	// Listen must be on loopback, unless Trust has credentials or Insecure is set.
	Listen, Advertise string
	Insecure          bool
	// Trust is the same as for nimbus's gRPC server.
	Trust *endpoint.Trust
	// Certificate optionally names a PEM file with a chain and its key, to present instead of nimbus's own certificate.
	Certificate string
	// Hosts are additional host names by which browsers reach the page.
	Hosts []string
	Log   *slog.Logger
}

// Site serves the page and the API on one port.
type Site struct {
	cfg      Config
	listener *endpoint.Listener
	shown    atomic.Pointer[tls.Certificate] // the last good content of Config.Certificate
}

// Open starts listening. The caller must Close the site.
func Open(cfg Config) (*Site, error) {
	s := &Site{cfg: cfg}
	if cfg.Certificate != "" {
		if cfg.Trust.Credentials() == nil {
			return nil, advice.Errorf("%s needs %s, which the page uses to authenticate its users", advice.WebCert, advice.Certs)
		}
		if err := s.readCertificate(); err != nil {
			return nil, advice.Errorf("%s must name one file with a certificate and its key, as PEM: %w", advice.WebCert, err)
		}
	}
	for _, host := range cfg.Hosts {
		if host == "" || strings.ContainsAny(host, ":/* ") {
			return nil, advice.Errorf("%s %q: give a name alone, such as topo.example.com", advice.WebHosts, host)
		}
	}
	var err error
	allowRemote := cfg.Insecure || cfg.Trust.Credentials() != nil
	if s.listener, err = endpoint.Listen(advice.Web, cfg.Listen, cfg.Advertise, allowRemote); err != nil {
		return nil, fmt.Errorf("the web page: %w", err)
	}
	return s, nil
}

func (s *Site) readCertificate() error {
	pair, err := pki.ReadPair(s.cfg.Certificate)
	if err == nil {
		s.shown.Store(pair)
	}
	return err
}

// Close frees the port.
func (s *Site) Close() { _ = s.listener.Close() } // it fails only if Serve has closed it

// URL is the page's address.
func (s *Site) URL() string {
	if s.cfg.Trust.Credentials() != nil {
		return "https://" + s.listener.Address()
	}
	return "http://" + s.listener.Address()
}

// Serve answers until ctx ends, and then returns nil. Every service must have been registered.
func (s *Site) Serve(ctx context.Context, api *API) error {
	gate := endpoint.NewGate(s.cfg.Trust, s.cfg.Log)
	page, err := fs.Sub(embedded, "page")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", gate.Protect(topov1.Dashboard_Session_FullMethodName, http.FileServerFS(page)))
	for _, pattern := range []string{"/api/", "/api/v1/{service}/{method}"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { api.serve(gate, w, r) })
	}
	var own func() *tls.Certificate
	if s.cfg.Certificate != "" {
		own = func() *tls.Certificate {
			_ = s.readCertificate() // during a renewal the file may be invalid, and the last good one is used
			return s.shown.Load()
		}
	}
	return gate.Serve(ctx, s.listener, s.guard(mux), own)
}

// guard sets the security headers, and refuses requests from other sites' pages. Such a page could otherwise use the
// browser's network access and client certificate.
func (s *Site) guard(next http.Handler) http.Handler {
	crossSite := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		switch host := (&url.URL{Host: r.Host}).Hostname(); {
		case !s.isOwn(host):
			refuse(w, http.StatusMisdirectedRequest, codes.PermissionDenied, fmt.Sprintf(
				"this nimbus does not answer to the name %.100q: use %s, or give it the name with --web-host", host, s.URL()))
		case crossSite.Check(r) != nil:
			refuse(w, http.StatusForbidden, codes.PermissionDenied, "the request comes from another site's page")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isOwn reports whether host is acceptable in a request's Host header. After DNS rebinding, another site is same-origin
// as far as the browser knows, and only that header reveals it. An IP address cannot be rebound.
func (s *Site) isOwn(host string) bool {
	host = strings.TrimSuffix(host, ".")
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	if shown := s.shown.Load(); shown != nil && shown.Leaf.VerifyHostname(host) == nil {
		return true
	}
	names := append([]string{"localhost", s.listener.Host, s.listener.BindHost}, s.cfg.Hosts...)
	if s.cfg.Trust.Credentials() != nil { // the name by which curl and other clients verify any nimbus
		names = append(names, pki.NimbusName)
	}
	return host != "" && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, host) })
}
