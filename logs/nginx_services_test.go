//go:build services

package logs

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

const nginxSamples = "../examples/logtopology/configs/nginx"

// nginxSample returns a shipped file, with the places and numbers that a user would change changed.
func nginxSample(t *testing.T, name string, changes ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(nginxSamples, name))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(changes); i += 2 {
		if !strings.Contains(string(data), changes[i]) {
			t.Fatalf("%s has no %q", name, changes[i])
		}
	}
	return strings.NewReplacer(changes...).Replace(string(data))
}

// A visit is a request. Its values go on the wire as they are, which net/http would not allow.
type visit struct{ path, user, agent, body string }

func (v visit) make(t *testing.T, addr string) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: shop\r\nConnection: close\r\nUser-Agent: %s\r\nAuthorization: Basic %s\r\n"+
		"Content-Length: %d\r\n\r\n%s", v.path, v.agent, base64.StdEncoding.EncodeToString([]byte(v.user+":x")), len(v.body), v.body)
	// A lingering close ends the answer before the request is logged, so a test must wait for what it counts.
	if answer, _ := io.ReadAll(conn); !strings.HasPrefix(string(answer), "HTTP/1.1 204") {
		t.Fatalf("nginx answered %q", answer)
	}
}

// awkwardVisits hold what would shift a field or start a record, if it were written as it is.
func awkwardVisits() (visits []visit) {
	for i, text := range []string{
		"plain", "-", "CS", "#CS#", "x#CS", "CS#x", "x#CS#-#CS#203.0.113.9", `\x23CS\x23`, `\`, "登陆\tok",
		`" 203.0.113.9 "`, `x" "GET / HTTP/1.1" 200 0 0.0 "`,
	} {
		visits = append(visits, visit{fmt.Sprintf("/%d", i), text, text, text})
	}
	return append(visits, visit{"/lines", "a\nb", "curl", "a\r\nb\x00\n"})
}

// wantVisits checks that each visit is one record, whose field has the value that the client sent.
func wantVisits(t *testing.T, records []Record, visits []visit, field string, sent func(visit) string) {
	t.Helper()
	byRequest := map[string]Record{}
	for _, r := range records {
		byRequest[r.Message] = r
	}
	if len(records) != len(visits) {
		t.Errorf("%d requests gave %d records", len(visits), len(records))
	}
	for _, v := range visits {
		r := byRequest["POST "+v.path+" HTTP/1.1"]
		address, _ := r.Field("remote_addr")
		if got, _ := r.Field(field); got != sent(v) || address != "127.0.0.1" || r.Time.IsZero() || r.System != "nginx" {
			t.Errorf("%.80q gave the %s %.80q: %+.300v", v, field, got, r)
		}
	}
}

func TestNginxAccessLog(t *testing.T) {
	t.Parallel()
	dir, site := t.TempDir(), testserver.FreeAddr(t)
	nginx := testserver.StartNginx(t, nginxSample(t, "access-log.conf", "/var/log/nginx", dir)+
		"server { listen "+site+"; return 204; }")
	p := serve(t, nginxSample(t, "access-log.yaml", "/var/log/nginx", dir, "requests.db", filepath.Join(dir, "requests.db")))
	visits := awkwardVisits()
	for _, v := range visits {
		v.make(t, site)
	}
	nginx.Stop()
	awaitLong(t, "the requests are read", func() bool { return p.report("nginx").GetAcked() >= uint64(len(visits)) })

	records := p.stored()
	unlessDash := func(s string) string { return strings.TrimPrefix(s, "-") } // nginx writes the same for no value
	wantVisits(t, records, visits, "http_user_agent", func(v visit) string { return unlessDash(v.agent) })
	wantVisits(t, records, visits, "remote_user", func(v visit) string { return unlessDash(v.user) })
}

// A collector is nginx with topo.lua.
type collector struct {
	testserver.Nginx
	t    *testing.T
	site string
}

// startCollector starts one that sends to an address, with more options of topo.start and more directives.
func startCollector(t *testing.T, to, options, directives string) collector {
	t.Setenv("TOPO_TOKEN", "secret")
	lua, err := filepath.Abs(nginxSamples)
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(to)
	site := testserver.FreeAddr(t)
	return collector{testserver.StartNginx(t, directives+nginxSample(t, "collector.conf",
		"/etc/nginx/lua", lua, "listen 8080", "listen "+site, "7670", port, "max_connections = 10000", options)), t, site}
}

func collectorConfig(t *testing.T, addr string, changes ...string) string {
	return nginxSample(t, "collector.yaml",
		append(changes, "127.0.0.1:7670", addr, "requests.db", filepath.Join(t.TempDir(), "requests.db"))...)
}

func (c collector) count(name string) (n int) {
	c.t.Helper()
	req, _ := http.NewRequestWithContext(c.t.Context(), http.MethodGet, "http://"+c.site+"/topo-status", nil)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	_, rest, _ := strings.Cut(string(text), "topo_nginx_"+name+"_total ")
	if _, err := fmt.Sscan(rest, &n); err != nil {
		c.t.Fatalf("%q has no count %s", text, name)
	}
	return n
}

func (c collector) await(name string, n int) {
	c.t.Helper()
	awaitLong(c.t, fmt.Sprint(n, " are ", name), func() bool { return c.count(name) >= n })
}

func bodyOf(v visit) string { return v.body }

func numberedVisits(t *testing.T, site, prefix string, n int) (visits []visit) {
	for i := range n {
		visits = append(visits, visit{path: fmt.Sprint(prefix, i), body: strings.Repeat("x", 1000)})
		visits[i].make(t, site)
	}
	return visits
}

func TestNginxLuaCollector(t *testing.T) {
	addr := testserver.FreeAddr(t)
	cert, key, _ := writeCertificate(t)
	config := collectorConfig(t, addr, "token:", fmt.Sprintf("tls: {cert_file: %q, key_file: %q}, token:", cert, key))
	// A flush that never comes leaves the sending to full batches, and to workers that exit.
	c := startCollector(t, addr, `tls = true, tls_name = "example.com", flush = 3600, batch = 20000`,
		"lua_ssl_trusted_certificate "+cert+";\n")

	// Requests are served while the pipeline is away.
	visits := awkwardVisits()
	for _, v := range visits {
		v.make(t, c.site)
	}
	visits = append(visits, numberedVisits(t, c.site, "/away/", 200)...)
	c.await("retries", 1)
	p := serve(t, config)

	visit{path: "/long", body: strings.Repeat("y", 20_000)}.make(t, c.site)
	visits = append(visits, visit{path: "/long", body: strings.Repeat("y", 16<<10) + "[cut]"})
	visits = append(visits, numberedVisits(t, c.site, "/back/", 200)...)

	// A reload loses neither what is queued, nor a request that an old worker finishes afterwards.
	slow, err := net.Dial("tcp", c.site)
	if err != nil {
		t.Fatal(err)
	}
	defer slow.Close()
	fmt.Fprint(slow, "POST /slow HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
	if _, err := slow.Read(make([]byte, 100)); err != nil {
		t.Fatal(err)
	}
	c.Reload()
	c.await("sent", len(visits))
	fmt.Fprint(slow, "late")
	visits = append(visits, visit{path: "/slow", body: "late"})
	c.await("sent", len(visits))
	wantVisits(t, p.stored(), visits, "request_body", bodyOf)
	if sent, dropped := c.count("sent"), c.count("dropped"); sent != len(visits) || dropped != 0 {
		t.Errorf("of %d records, %d were sent and %d dropped", len(visits), sent, dropped)
	}
}

// The first answers to the collector are lost after their batches have been stored.
func TestNginxLuaCollectorResendsUnderOneKey(t *testing.T) {
	addr := testserver.FreeAddr(t)
	var lost atomic.Int32
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	forward.ModifyResponse = func(resp *http.Response) error {
		if resp.StatusCode == http.StatusNoContent && lost.Add(1) <= 2 {
			resp.StatusCode = http.StatusGatewayTimeout
		}
		return nil
	}
	proxy := httptest.NewServer(forward)
	defer proxy.Close()
	c := startCollector(t, proxy.Listener.Addr().String(), "flush = 0.1", "")
	p := serve(t, collectorConfig(t, addr))

	visits := numberedVisits(t, c.site, "/", 50)
	c.await("sent", len(visits))
	wantVisits(t, p.stored(), visits, "request_body", bodyOf)
	if received := p.report("nginx").GetAcked(); received <= uint64(len(visits)) {
		t.Errorf("only %d records were received, so none was sent twice", received)
	}
}

func TestNginxLuaCollectorCountsWhatItDoesNotKeep(t *testing.T) {
	addr := testserver.FreeAddr(t)
	c := startCollector(t, addr, "flush = 0.1, max_connections = 20, max_queue = 20000", "")

	var crowd []net.Conn
	for range 20 {
		conn, err := net.Dial("tcp", c.site)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET /topo-status HTTP/1.1\r\nHost: shop\r\n\r\n")
		if _, err := bufio.NewReader(conn).ReadByte(); err != nil { // so nginx has accepted it
			t.Fatal(err)
		}
		crowd = append(crowd, conn)
	}
	numberedVisits(t, c.site, "/shed/", 7)
	c.await("shed", 7)
	for _, conn := range crowd {
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	}

	// The pipeline is away, so each of the two workers keeps what fits in its queue.
	numberedVisits(t, c.site, "/queued/", 100)
	p := serve(t, collectorConfig(t, addr))
	awaitLong(t, "each is sent or dropped", func() bool { return c.count("sent")+c.count("dropped") >= 100 })
	dropped := c.count("dropped")
	if shed := c.count("shed"); shed != 7 || dropped < 60 || dropped > 90 {
		t.Fatalf("%d records were shed, and %d dropped", shed, dropped)
	}
	if stored := len(p.stored()); stored != 100-dropped {
		t.Errorf("%d records were dropped, and %d stored", dropped, stored)
	}

	// A batch that can never be taken holds up no other.
	p = serve(t, collectorConfig(t, addr, "token:", "max_batch: 500, token:"))
	numberedVisits(t, c.site, "/large/", 1)
	c.await("rejected", 1)
	small := visit{path: "/small", body: "x"}
	small.make(t, c.site)
	c.await("sent", 101-dropped)
	wantVisits(t, p.stored(), []visit{small}, "request_body", bodyOf)
}
