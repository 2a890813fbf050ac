package logs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

// A livePipeline runs until it is drained, at the latest when its test ends.
type livePipeline struct {
	*topology.Topology
	t       *testing.T
	cfg     *Config
	dataDir string
	drain   func()
}

// serve starts a pipeline, and returns when its sources have started.
func serve(t *testing.T, config string) *livePipeline {
	t.Helper()
	p := &livePipeline{t: t, cfg: mustConfig(t, config), dataDir: t.TempDir()}
	p.Topology = topology.New("test", topology.DataDir(p.dataDir), topology.Logger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	var inputs []topology.Input[Record]
	for _, source := range p.cfg.Sources {
		parsed := source.Parse(p.Topology, source.Group(source.Read(p.Topology)))
		inputs = append(inputs, source.Group(source.Clean(p.Topology, parsed)))
	}
	p.cfg.Sinks[0].Write(p.Topology, topology.Merge(inputs...))

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- topology.Run(ctx, p.Topology) }()
	p.drain = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(p.drain)
	for _, src := range p.cfg.Sources {
		var addr string
		switch in := src.spec.Input.(type) {
		case *source.HTTP:
			addr = in.Addr.String()
		case *source.Flume:
			addr = in.Addr.String()
		}
		if addr != "" {
			poll.Until(t, src.spec.Name+" listens", func() bool {
				conn, err := net.Dial("tcp", addr)
				return err == nil && conn.Close() == nil
			})
		}
	}
	return p
}

func (p *livePipeline) report(component string) *topov1.TaskReport {
	for _, r := range p.Status() {
		if r.GetComponent() == component {
			return r
		}
	}
	return nil
}

// stored drains the pipeline, and returns what its sink holds.
func (p *livePipeline) stored() []Record {
	p.t.Helper()
	p.drain()
	return query(p.t, openReader(p.t, p.cfg), Query{})
}

// postLines sends until it is not told to come back later. The headers are names and values in turn.
func postLines(t *testing.T, client *http.Client, url, body string, headers ...string) (status int) {
	t.Helper()
	poll.Until(t, "the request is answered", func() bool {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		for pair := range slices.Chunk(headers, 2) {
			req.Header.Set(pair[0], pair[1])
		}
		req.Close = true
		resp, err := client.Do(req)
		if err != nil {
			t.Log(err)
			return true
		}
		defer resp.Body.Close()
		status = resp.StatusCode
		return status != http.StatusTooManyRequests
	})
	return status
}

func TestHTTPIdentity(t *testing.T) {
	addr := testserver.FreeAddr(t)
	config := fmt.Sprintf(`
sources: [{name: in, http: {listen: %q}, format: json, system: "{file}"}]
sinks: [{name: out, sqlite: {path: %q}}]`, addr, filepath.Join(t.TempDir(), "logs.db"))
	const body = `{"message": "same"}` + "\n" + `{"message": "same"}` + "\ngarbage\n" +
		`{"message": "dated", "time": "2020-01-05T00:00:00Z"}`
	post := func(path, body, key string) {
		t.Helper()
		if status := postLines(t, http.DefaultClient, "http://"+addr+path, body, "Idempotency-Key", key); status != 204 {
			t.Fatalf("the status is %d", status)
		}
	}
	began := time.Now()
	var p *livePipeline
	for range 2 { // the second is a new process, to which everything is sent again
		p = serve(t, config)
		post("/keyed", body, "k")
		post("/keyless", body, "")
		post("/reused", fmt.Sprintf(`{"message": "%p"}`, p), "k")
		p.drain()
	}

	got := map[string][]string{}
	for _, r := range p.stored() {
		when := "its own"
		if r.Time.IsZero() {
			when = "none"
		} else if !r.Time.Before(began) {
			when = "arrival"
		}
		got[r.System] = append(got[r.System], fmt.Sprintf("%s%s:%d %s", r.Origin.Host, r.Origin.File, r.Origin.Offset, when))
	}
	for system, want := range map[string][]string{
		"keyed":   {":1 none", ":2 none", ":4 its own"},
		"keyless": {":4 its own", ":4 its own", ":1 arrival", ":2 arrival", ":1 arrival", ":2 arrival"},
		"reused":  {":1 none", ":1 none"},
	} {
		for i := range want {
			want[i] = "127.0.0.1/" + system + want[i]
		}
		if !slices.Equal(got[system], want) {
			t.Errorf("got %q, want %q", got[system], want)
		}
	}
	if letters := deadLetters(t, p.dataDir); len(letters) != 1 || letters["garbage"] == "" {
		t.Errorf("the dead letters are %q", letters)
	}
}

// writeCertificate writes one that is its own authority, for example.com and 127.0.0.1, and its key. The client trusts it.
func writeCertificate(t *testing.T) (certFile, keyFile string, client *http.Client) {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{"example.com"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	if err := errors.Join(keyErr, certErr, privateErr, os.WriteFile(certFile, certPEM, 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600)); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	return certFile, keyFile, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func TestHTTPWithTLSAndGBK(t *testing.T) {
	t.Setenv("TOKEN", "secret")
	cert, key, client := writeCertificate(t)
	byToken, byCert := testserver.FreeAddr(t), testserver.FreeAddr(t)
	p := serve(t, fmt.Sprintf(`
sources:
  - {name: a, http: {listen: %q, token: "${TOKEN}", tls: {cert_file: %[3]q, key_file: %[4]q}, encoding: GBK, allow: 127.0.0.1}}
  - {name: b, http: {listen: %[2]q, tls: {cert_file: %[3]q, key_file: %[4]q, client_ca_file: %[3]q}}}
sinks: [{name: out, sqlite: {path: %[5]q}}]`, byToken, byCert, cert, key, filepath.Join(t.TempDir(), "logs.db")))

	const gbk = "\xb5\xc7\xc2\xbd"
	statuses := []int{
		postLines(t, client, "https://"+byToken, "no token"),
		postLines(t, client, "https://"+byToken, gbk, "Authorization", "Bearer secret"),
		postLines(t, client, "https://"+byCert, "no certificate"),
	}
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		t.Fatal(err)
	}
	client.Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{pair}
	if statuses = append(statuses, postLines(t, client, "https://"+byCert, "certified")); !slices.Equal(statuses, []int{401, 204, 0, 204}) {
		t.Errorf("the statuses are %v", statuses)
	}
	if got := p.stored(); len(got) != 2 || got[0].Message != "登陆" || string(got[0].Raw) != gbk || got[1].Message != "certified" {
		t.Errorf("stored %+v", got)
	}
}

const anySink = "\nsinks: [{name: out, sqlite: {path: /logs.db}}]"

func TestListenersSettings(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("OPEN", "host.invalid:80")
	for _, kind := range []string{"http", "flume"} {
		for settings, want := range map[string]string{
			`{listen: "0.0.0.0:80"}`:                            "f:1: sources[0]." + kind + ": refusing to listen on 0.0.0.0:80",
			`{listen: ":80", token: t}`:                         "refusing to listen",
			`{listen: ":80", tls: {cert_file: c, key_file: k}}`: "refusing to listen",
			`{listen: "${OPEN}"}`:                               "refusing to listen on host.invalid:80",
			`{listen: localhost}`:                               "write HOST:PORT",
			`{token: }`:                                         "the token is empty",
			`{token: "${EMPTY}"}`:                               "${EMPTY} is empty",
			`{tls: {cert_file: c}}`:                             `"key_file" is required`,
			`{tls: }`:                                           `"cert_file" is required`,
			`{tls: {cert_file: /no/c, key_file: /no/k}}`:        "must be PEM files",
			`{allow: [10.0.0.0/33]}`:                            "a network such as",
			`{allow: []}`:                                       "the list is empty",
			`{encoding: utf-16}`:                                "cannot read the encoding",
			`{encoding: klingon}`:                               "cannot read the encoding",
			`{max_batch: 2GiB}`:                                 "up to 1.0 GiB",
		} {
			cfg, err := parseConfig("f", fmt.Appendf(nil, "sources: [{name: in, %s: %s}]"+anySink, kind, settings))
			if err == nil {
				err = cfg.Sources[0].Check(t.Context())
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %s: got %v, want %q", kind, settings, err, want)
			}
		}
	}
}

func TestCheckFindsATakenPort(t *testing.T) {
	addr := testserver.FreeAddr(t)
	source := mustConfig(t, fmt.Sprintf("sources: [{name: in, flume: {listen: %q}}]"+anySink, addr)).Sources[0]
	if err := source.Check(t.Context()); err != nil {
		t.Fatal(err)
	}
	other, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	if err := source.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got %v", err)
	}

	// A run that reads once does not listen, and ends.
	run(t, wire(mustConfig(t, fmt.Sprintf("sources: [{name: in, flume: {listen: %q}}]\nsinks: [{name: out, sqlite: {path: %q}}]",
		addr, filepath.Join(t.TempDir(), "logs.db"))), t.TempDir()))
}

func TestListenersStayOnTheirHost(t *testing.T) {
	cfg := mustConfig(t, `
sources: [{name: a, http: {}, tasks: 4}, {name: b, flume: , tasks: 4, hosts: {role: edge}}]`+anySink)
	topo := newTopology(t.TempDir())
	for _, source := range cfg.Sources {
		source.Read(topo)
	}
	graph, err := topo.Graph()
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range graph.GetComponents() {
		if c.GetTasks() != 1 || c.GetPlacement() == nil || c.GetPlacement().GetEachHost() != (i == 1) {
			t.Errorf("got %v", c)
		}
	}
}
