package http

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/internal/intaketest"
	"github.com/topo/topo/spout/listen"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPromises(t *testing.T) {
	intaketest.Protocol[Line, Receipt]{
		Spout: Spout, FreeAddr: testserver.FreeAddr, Send: send,
		Text: func(l Line) string { return string(l.Data) },
	}.Run(t)
}

// send writes all of its request before it reads, as simple clients do.
func send(conn net.Conn, token string, texts []string) intaketest.Answer {
	body := strings.Join(texts, "\n")
	_, err := fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: h\r\nAuthorization: bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		token, len(body), body)
	if err != nil {
		return intaketest.HungUp
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return intaketest.HungUp
	}
	defer resp.Body.Close()
	switch status := resp.StatusCode; {
	case status == 204:
		return intaketest.Stored
	case (status == 429 || status == 503) && resp.Header.Get("Retry-After") == "1":
		return intaketest.Later
	case status == 400 || status == 401 || status == 413:
		return intaketest.Rejected
	}
	return intaketest.Answer(resp.Status)
}

type server struct {
	*intaketest.Server[Line]
	t    *testing.T
	addr string
}

func start(t *testing.T, cfg listen.Config) server {
	cfg.Addr = testserver.FreeAddr(t)
	if cfg.StallAfter == 0 {
		cfg.StallAfter = time.Hour
	}
	return server{intaketest.Start(t, Spout(cfg), time.Hour), t, cfg.Addr}
}

// do returns the status and the text of the answer. The request is METHOD PATH, and each header is Name: value.
func (s server) do(request string, body io.Reader, headers ...string) string {
	method, path, _ := strings.Cut(request, " ")
	req, _ := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.addr+path, body)
	for _, header := range headers {
		if name, value, ok := strings.Cut(header, ": "); ok {
			req.Header.Set(name, value)
		}
	}
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return strings.TrimSpace(fmt.Sprintf("%d %s", resp.StatusCode, text))
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

// chunked hides a body's length.
func chunked(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func TestBodiesAsPeopleSendThem(t *testing.T) {
	for name, c := range map[string]struct{ body, header string }{
		"plain":           {"{\"a\":1}\n\n{\"a\":1}\n", "Content-Type: application/x-ndjson"},
		"no last newline": {"{\"a\":1}\n\n{\"a\":1}", "Content-Type: application/json"},
		"from Windows":    {"\ufeff{\"a\":1}\r\n \r\n{\"a\":1}\r\n\r\n", "Content-Type: application/x-www-form-urlencoded"},
		"gzip, two parts": {gzipped("{\"a\":1}\n\n{\"a") + gzipped("\":1}\n"), "Content-Encoding: GZIP"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, listen.Config{})
			if got := s.do("POST /shop?x=1", chunked(c.body), c.header, "Idempotency-Key: k-1"); got != "204" {
				t.Fatal(got)
			}
			var got []string
			for _, l := range s.Seen() {
				got = append(got, fmt.Sprintf("%d %s %s %s %s %t", l.Number, l.Data, l.Key, l.Path, l.From, l.Arrived.IsZero()))
			}
			want := []string{`1 {"a":1} k-1 /shop 127.0.0.1 false`, `3 {"a":1} k-1 /shop 127.0.0.1 false`}
			if !slices.Equal(got, want) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestRejectionsNameTheCauseAndEmitNothing(t *testing.T) {
	const limit, gz = 10_000, "Content-Encoding: gzip"
	s := start(t, listen.Config{MaxBatchBytes: limit})
	whole := gzipped("one\ntwo\n")
	cases := []struct{ request, body, header, want string }{
		{"GET /", "", "", "405 send lines"},
		{"POST /", "a", "Sec-Fetch-Site: cross-site", "403 a browser's"},
		{"POST /" + strings.Repeat("p", 512), "a", "", "414 the path"},
		{"POST /", "a", "Idempotency-Key: " + strings.Repeat("k", 513), "400 the Idempotency-Key"},
		{"POST /", strings.Repeat("a\n", limit/2) + "a", "", "413 the batch is too large: the limit is 9.8 KiB (10000 bytes)"},
		{"POST /", gzipped(strings.Repeat("a\n", 1<<20)), gz, "413 the batch is too large"},
		{"POST /", strings.Repeat(gzipped(""), limit/10), gz, "413 the batch is too large"},
		{"POST /", whole[:len(whole)-3], gz, "400 cannot read the body: unexpected EOF"},
		{"POST /", "this is not gzip", gz, "400 cannot read the body: gzip: invalid header"},
		{"POST /", whole, "", "415 the body is compressed"},
		{"POST /", "a", "Content-Encoding: br", `415 the Content-Encoding "br"`},
		{"POST /", "\xff\xfea\x00\n\x00", "", "415 the body is in UTF-16"},
		{"POST /", "a\rb\rc\r", "", "415 the body's lines end in CR alone"},
		{"POST /", "--b\r\n", "Content-Type: multipart/form-data; boundary=b", "415 the body is a form"},
		{"POST /", `[{"a":1}]`, "Content-Type: application/json", "415 the body is a JSON array"},
		{"POST /", "{\n \"a\": 1\n}\n", "Content-Type: Application/JSON; charset=utf-8", "415 the body is a JSON array, or"},
	}
	for _, c := range cases {
		if got := s.do(c.request, chunked(c.body), c.header); !strings.HasPrefix(got, c.want) {
			t.Errorf("%.20s %.20q: got %q, want %q", c.request, c.body, got, c.want)
		}
	}
	if seen, rejected := len(s.Seen()), s.Counter("batches_rejected"); seen != 0 || rejected != len(cases) {
		t.Errorf("%d lines were emitted, and %d requests counted", seen, rejected)
	}
	if got := s.do("PUT /", chunked(strings.Repeat("a\n", limit/2))); got != "204" || len(s.Seen()) != limit/2 {
		t.Errorf("a body of just the limit: %s, and %d lines", got, len(s.Seen()))
	}
}

func TestABodyThatIsCutShortEmitsNothing(t *testing.T) {
	s := start(t, listen.Config{})
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 16000000\r\n\r\none\ntw")
	poll.Until(t, "the body is being read", func() bool { return s.Gauge("buffered_bytes") > 0 })
	if held := s.Gauge("buffered_bytes"); held > 4096 {
		t.Errorf("%d bytes are held on the sender's word", held)
	}
	_ = conn.(*net.TCPConn).CloseWrite()
	if answer, _ := io.ReadAll(conn); !bytes.HasPrefix(answer, []byte("HTTP/1.1 400")) || len(s.Seen()) > 0 {
		t.Errorf("%d lines were emitted, and the answer is %q", len(s.Seen()), answer)
	}
}

func TestHealthAndStatusFollowAStall(t *testing.T) {
	s := start(t, listen.Config{Token: "t", StallAfter: 20 * time.Millisecond})
	if got := s.do("GET /health", nil); got != "204" {
		t.Fatal(got)
	}
	s.Stall()
	go func() {
		for strings.HasPrefix(s.do("POST /", chunked("a"), "Authorization: Bearer t"), "429") {
			t.Log("the spout was not ready in time")
		}
	}()
	poll.Until(t, "health fails", func() bool { return s.do("GET /health", nil) == "503 the pipeline is stalled" })
	if got := s.do("POST /", chunked("b"), "Authorization: Bearer t"); got != "429 the pipeline is stalled" {
		t.Error(got)
	}
	s.Resume()
	poll.Until(t, "health returns", func() bool { return s.do("GET /health", nil) == "204" })
}

// FuzzCutter checks the cutter against the obvious way.
func FuzzCutter(f *testing.F) {
	f.Add("\ufeffa\r\n\n \t\nb\r\r\nc")
	f.Fuzz(func(t *testing.T, body string) {
		c, lines := newCutter([]byte(body)), 0
		count := c.count()
		for i, want := range strings.Split(strings.TrimPrefix(body, "\ufeff"), "\n") {
			if want = strings.TrimSuffix(want, "\r"); strings.TrimSpace(want) == "" {
				continue
			}
			lines++
			if got, number := c.next(); string(got) != want || number != i+1 {
				t.Fatalf("got line %d %q, want %d %q", number, got, i+1, want)
			}
		}
		if extra, _ := c.next(); extra != nil || count != lines {
			t.Fatalf("counted %d of %d lines, and then came %q", count, lines, extra)
		}
	})
}

func BenchmarkLines(b *testing.B) {
	const batch = 1000
	texts := slices.Repeat([]string{strings.Repeat("x", 199)}, batch)
	intaketest.Benchmark(b, Spout, testserver.FreeAddr(b), batch, func(conn net.Conn) func() intaketest.Answer {
		return func() intaketest.Answer { return send(conn, "", texts) }
	})
}
