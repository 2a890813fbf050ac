package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/spout/listen"
)

// listening holds the settings that the `http` and `flume` sources share.
type listening struct {
	fixed               listen.Config // the settings that take no variables
	Addr, token         conf.Text
	cert, key, clientCA conf.Text
}

func readListening(m *conf.Map, defaultAddr string) listening {
	l := listening{
		Addr:  m.Get("listen").Text(defaultAddr),
		token: m.Get("token").Text(""),
		fixed: listen.Config{
			Insecure:       m.Get("insecure").Bool(false),
			MaxBatchBytes:  m.Get("max_batch").Size(0, 1<<30),
			MaxConnections: m.Get("max_connections").Int(0, 1, 1_000_000),
			StallAfter:     m.Get("stall_after").Duration(0, time.Millisecond),
		},
	}
	if m.Has("token") && l.token.String() == "" {
		m.Get("token").Failf("the token is empty: give one, or remove the key to let anyone send")
	}
	for _, v := range m.Get("allow").List() {
		l.fixed.Allow = append(l.fixed.Allow, conf.Convert(v, netip.Prefix{}, parseNetwork))
	}
	if m.Has("allow") && l.fixed.Allow == nil {
		m.Get("allow").Failf("the list is empty: name a network, or remove the key to allow all")
	}
	if files := m.Get("tls").Map(); m.Has("tls") {
		l.cert, l.key = files.Need("cert_file").Text(""), files.Need("key_file").Text("")
		l.clientCA = files.Get("client_ca_file").Text("")
		files.Close()
	}
	return l
}

func parseNetwork(s string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(s); err == nil {
		return ip.Prefix(ip.BitLen())
	}
	network, err := netip.ParsePrefix(s)
	if err != nil {
		return network, fmt.Errorf("expected an IP address, or a network such as 10.0.0.0/8, found %.80q", s)
	}
	return network, nil
}

// inline expands the variables, but reads no certificates.
func (l *listening) inline(env *conf.Env) (listen.Config, error) {
	cfg := l.fixed
	cfg.Addr, cfg.Token = env.Expand(l.Addr), env.Expand(l.token)
	if cfg.Token == "" && l.token.String() != "" {
		return cfg, l.token.Errorf("%s is empty, which would let anyone send", l.token)
	}
	if l.cert.String() != "" {
		cfg.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		if l.clientCA.String() != "" {
			cfg.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	return cfg, cfg.Validate()
}

// settings expands the variables and reads the certificates. Like variables, those are read only on the host that uses
// them.
func (l *listening) settings(env *conf.Env) (listen.Config, error) {
	cfg, err := l.inline(env)
	if err != nil || cfg.TLS == nil {
		return cfg, err
	}
	pair, err := tls.LoadX509KeyPair(env.Expand(l.cert), env.Expand(l.key))
	if err != nil {
		return cfg, l.cert.Errorf("cannot load the certificate and its key, which must be PEM files: %v", err)
	}
	cfg.TLS.Certificates = []tls.Certificate{pair}
	if l.clientCA.String() == "" {
		return cfg, nil
	}
	pem, err := os.ReadFile(env.Expand(l.clientCA))
	if err != nil {
		return cfg, l.clientCA.Errorf("%v", err)
	}
	if cfg.TLS.ClientCAs = x509.NewCertPool(); !cfg.TLS.ClientCAs.AppendCertsFromPEM(pem) {
		return cfg, l.clientCA.Errorf("%s holds no certificate in PEM", l.clientCA)
	}
	return cfg, nil
}

func (l *listening) Check(context.Context) error {
	cfg, err := conf.Resolve(l.settings)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cfg.Address())
	if err != nil {
		return fmt.Errorf("%w (which is to be expected while the pipeline runs here)", err)
	}
	return listener.Close()
}

// arrivals gives ids to the records whose senders gave none. Nothing tells a resent record from an identical new
// record, so each arrival counts as a record of its own. The ids sort in the order of arrival.
type arrivals struct {
	origin uint64
	count  int64
}

func newArrivals() *arrivals { return &arrivals{origin: rand.Uint64()} }

func (a *arrivals) nextID() string {
	a.count++
	return layout.FileID(a.origin, a.count)
}
