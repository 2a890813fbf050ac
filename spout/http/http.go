// Package http provides a spout that is an HTTP server: it emits the lines of what is posted to it.
//
// A request is a POST or a PUT to any path. Its body is lines that end in LF or CRLF, such as NDJSON, and may have
// Content-Encoding: gzip. If the Config has a Token, the request needs Authorization: Bearer TOKEN. The answer is
//
//	204                 when every line has been acked
//	429, Retry-After    when the topology is overloaded or stalled; nothing was emitted
//	503, Retry-After    when the topology is stopping or deactivated
//	413                 when the body is past MaxBatchBytes, before or after decompression
//	another 4xx         with the cause as text; nothing was emitted
//
// GET /health needs no token. It answers 204, or 503 while requests would be refused.
package http

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/spout/internal/intake"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// Line is a line of a request's body. Blank lines are skipped.
type Line struct {
	// Data is the line's bytes, without its end or a byte-order mark.
	Data []byte
	// Number is its place in the body, from 1. Blank lines count.
	Number int
	// Key is the request's Idempotency-Key header, or empty. The spout does not compare keys. A sink can store each
	// line under its Key and Number, so that a repeated request overwrites the first.
	Key string
	// Path is the path of the request's URL.
	Path string
	// From is the sender's IP address.
	From string
	// Arrived is when the request had been read, in UTC.
	Arrived time.Time
}

// Receipt identifies a line in flight. The runtime hands it back to the spout when the line is acked.
type Receipt struct{ of intake.Receipt[Line] }

// Body returns the whole body that the line came from, for a wrapper that needs the lines around it. The caller must
// not change it.
func (r Receipt) Body() []byte { return r.of.Bytes() }

const (
	maxHeaderBytes = 16 << 10
	idleTimeout    = 2 * time.Minute
)

// Spout returns the factory of a spout that listens as cfg says. A Config that is not valid, or an address that is
// taken, fails the task's start.
func Spout(cfg listen.Config) topology.SpoutFactory[Line, Receipt] {
	return func(_ context.Context, task topology.Task) (topology.Spout[Line, Receipt], error) {
		in, l, err := intake.Listen[Line](cfg, task)
		if err != nil {
			return nil, err
		}
		s := &spout{in: in}
		if cfg.TLS != nil {
			l = tls.NewListener(l, cfg.TLS)
		}
		s.server = http.Server{
			Handler: s, ConnState: s.noteState, ErrorLog: log.New(serverLog{s.in.Gate}, "", 0),
			ConnContext: withConn, ReadTimeout: intake.ReadTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
			// HTTP/2 would buffer bodies, and multiply requests, outside the limits on bytes and on connections.
			Protocols: new(http.Protocols),
		}
		s.server.Protocols.SetHTTP1(true)
		s.server.RegisterOnShutdown(s.closeUnused)
		s.serving.Go(func() { _ = s.server.Serve(l) }) // it ends only by Close
		return s, nil
	}
}

type spout struct {
	in      *intake.Intake[Line]
	server  http.Server
	origins http.CrossOriginProtection
	serving sync.WaitGroup
	unused  sync.Map // the connections that have sent no request yet; Shutdown would wait for them
}

// connKey is the key of a request's connection in its context.
type connKey struct{}

// withConn stores the connection that the intake accepted, below any TLS, in the context of its requests.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

func (s *spout) noteState(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		s.unused.Store(conn, nil)
	} else {
		s.unused.Delete(conn)
	}
}

func (s *spout) closeUnused() {
	s.serving.Wait() // after this, no more connections are accepted
	for conn := range s.unused.Range {
		_ = conn.(net.Conn).Close()
	}
}

func (s *spout) Next(ctx context.Context) (Line, Receipt, error) {
	line, receipt, err := s.in.Next(ctx)
	return line, Receipt{receipt}, err
}

func (s *spout) Partway() bool { return s.in.Partway() }

func (s *spout) Ack(r Receipt) { s.in.Ack(r.of) }

// Close answers the requests that are waiting, and cuts off those that are slow to arrive.
func (s *spout) Close() error {
	s.in.Stop()
	defer s.serving.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), intake.CloseTimeout)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		return s.server.Close()
	}
	return nil
}

// serverLog receives net/http's log lines, such as failed TLS handshakes, and logs them at a limited rate.
type serverLog struct{ gate *intake.Gate }

func (l serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.HasSuffix(text, ": EOF") { // a load balancer's probe ends in EOF
		l.gate.Warn(text + intake.HandshakeAdvice(text))
	}
	return len(line), nil
}
