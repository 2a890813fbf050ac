package intaketest

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/poll"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// An Answer is what a sender is told of a batch.
type Answer string

// The answers, whatever the protocol calls them.
const (
	Stored   Answer = "stored"
	Later    Answer = "send it again later"
	Rejected Answer = "rejected"
	HungUp   Answer = "hung up"
)

// A Protocol is a spout and a client of it.
type Protocol[T, ID any] struct {
	Spout func(listen.Config) topology.SpoutFactory[T, ID]
	// Send sends texts as one batch on a new connection, and waits for the answer.
	Send func(conn net.Conn, token string, texts []string) Answer
	// Text returns the text that was sent for a value.
	Text     func(T) string
	FreeAddr func(testing.TB) string
	// Compressed says that Send writes fewer bytes than the batch has.
	Compressed bool
}

const never = time.Hour

type fixture[T any] struct {
	*testing.T
	*Server[T]
	addr  string
	token string
	dial  func() (net.Conn, error)
	send  func(net.Conn, string, []string) Answer
	text  func(T) string
}

func (p Protocol[T, ID]) start(t *testing.T, cfg listen.Config, drain time.Duration, opts ...topology.Option) *fixture[T] {
	cfg.Addr = p.FreeAddr(t)
	return &fixture[T]{
		T: t, Server: Start(t, p.Spout(cfg), drain, opts...), addr: cfg.Addr, send: p.Send, text: p.Text,
		dial: func() (net.Conn, error) { return net.Dial("tcp", cfg.Addr) },
	}
}

func (f *fixture[T]) post(texts ...string) <-chan Answer {
	answer := make(chan Answer, 1)
	conn, err := f.dial()
	if err != nil {
		answer <- HungUp
		return answer
	}
	go func(token string) {
		defer conn.Close()
		answer <- f.send(conn, token, texts)
	}(f.token)
	return answer
}

func (f *fixture[T]) want(answer <-chan Answer, want Answer) {
	f.Helper()
	if got := <-answer; got != want {
		f.Fatalf("the answer is %q, want %q", got, want)
	}
}

func (f *fixture[T]) wantSeen(want ...string) {
	f.Helper()
	var got []string
	for _, value := range f.Seen() {
		got = append(got, f.text(value))
	}
	if !slices.Equal(got, want) {
		f.Fatalf("the sink has %d values, want %d: %.200q", len(got), len(want), strings.Join(got, " "))
	}
}

// wantProblems checks that the spout has one problem for each of the texts, and no other.
func (f *fixture[T]) wantProblems(texts ...string) {
	f.Helper()
	problems := f.spoutStatus().GetProblems()
	if !slices.EqualFunc(problems, texts, func(p *topov1.Problem, text string) bool { return strings.Contains(p.String(), text) }) {
		f.Errorf("the problems are %v, want %q", problems, texts)
	}
}

func (f *fixture[T]) awaitGauge(name string, ok func(int) bool) {
	f.Helper()
	poll.Until(f, "the gauge "+name+" is right", func() bool { return ok(f.Gauge(name)) })
}

func (f *fixture[T]) awaitCounter(name string, ok func(int) bool) {
	f.Helper()
	poll.Until(f, "the counter "+name+" is right", func() bool { return ok(f.Counter(name)) })
}

func is(want int) func(int) bool { return func(n int) bool { return n == want } }

func numbered(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}

// Run checks the promises of package listen.
func (p Protocol[T, ID]) Run(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"the answer follows the ack":               p.answerFollowsAck,
		"a stall refuses before it emits":          p.stall,
		"back-pressure withdraws a waiting batch":  p.backPressure,
		"memory is bounded under a stall":          p.memory,
		"a batch past the limit is rejected":       p.tooLarge,
		"a drain finishes the batch that it began": p.drain,
		"a drain that is cut short still answers":  p.drainCutShort,
		"TLS and a token":                          p.tlsAndToken,
		"networks and connections are limited":     p.connections,
		"a silent connection gives way":            p.silentConnection,
		"stalled senders give way":                 p.stalledSenders,
		"a deactivated spout refuses":              p.deactivated,
		"an open address is refused":               p.openAddress,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (p Protocol[T, ID]) answerFollowsAck(t *testing.T) {
	f := p.start(t, listen.Config{StallAfter: never}, never)
	f.Stall()
	answer := f.post("a", "a", "b")
	f.AwaitSeen(3)
	f.want(f.post(), Stored) // an empty batch is answered at once, so an early answer to the first would be here by now
	if len(answer) > 0 {
		t.Fatalf("answered %q before the ack", <-answer)
	}
	f.Resume()
	f.want(answer, Stored)
	f.wantSeen("a", "a", "b")
	f.awaitCounter("batches_accepted", is(2))
	f.awaitGauge("buffered_bytes", is(0))
}

// stallOn posts the texts and makes the sink hold them. It retries, since on a slow machine the first post may be
// refused.
func (f *fixture[T]) stallOn(texts ...string) <-chan Answer {
	f.Stall()
	answer := f.post(texts...)
	poll.Until(f, "the batch begins", func() bool {
		if len(answer) > 0 {
			answer = f.post(texts...)
		}
		return len(f.Seen()) > 0
	})
	return answer
}

func (p Protocol[T, ID]) stall(t *testing.T) {
	f := p.start(t, listen.Config{StallAfter: 20 * time.Millisecond}, never)
	first := f.stallOn("first")
	poll.Until(t, "the spout finds the stall", func() bool { return <-f.post() == Later })
	before := f.Counter("batches_refused")
	f.want(f.post("refused"), Later)
	f.awaitCounter("batches_refused", is(before+1))
	f.wantProblems("refusing")
	f.Resume()
	f.want(first, Stored)
	poll.Until(t, "it takes a batch again", func() bool { return <-f.post("last") == Stored })
	f.wantSeen("first", "last")
	f.wantProblems()
}

func (p Protocol[T, ID]) backPressure(t *testing.T) {
	f := p.start(t, listen.Config{StallAfter: 300 * time.Millisecond}, never, topology.MaxPending(1))
	first := f.stallOn("a", "b")
	f.want(f.post("refused"), Later)
	f.Resume()
	f.want(first, Stored)
	f.Drain()
	if err := f.Wait(); err != nil {
		t.Fatal(err)
	}
	f.wantSeen("a", "b")
}

func (p Protocol[T, ID]) memory(t *testing.T) {
	const limit = 256 << 10
	f := p.start(t, listen.Config{MaxBatchBytes: limit, StallAfter: never}, never)
	f.Stall()
	big := strings.Repeat("x", limit-1000)
	var waiting []<-chan Answer
	for i := range 4 {
		waiting = append(waiting, f.post(big))
		f.AwaitSeen(i + 1)
	}
	f.want(f.post(big), Later)
	f.want(f.post("small"), Later)
	f.awaitGauge("buffered_bytes", is(4*limit))
	f.wantProblems("fill all 1.0 MiB")
	f.Resume()
	for _, answer := range waiting {
		f.want(answer, Stored)
	}
	f.awaitGauge("buffered_bytes", is(0))
	f.wantSeen(big, big, big, big)
}

func (p Protocol[T, ID]) tooLarge(t *testing.T) {
	f := p.start(t, listen.Config{MaxBatchBytes: 1000, StallAfter: never}, never)
	f.want(f.post("small", strings.Repeat("x", 1000)), Rejected)
	f.want(f.post("next"), Stored)
	f.wantSeen("next")
	f.awaitCounter("batches_rejected", is(1))
}

func (p Protocol[T, ID]) drain(t *testing.T) {
	f := p.start(t, listen.Config{StallAfter: never}, never, topology.MaxPending(10))
	texts := numbered(5000)
	begun := f.stallOn(texts...)
	held := f.Gauge("buffered_bytes")
	waiting := f.post("not begun")
	f.awaitGauge("buffered_bytes", func(n int) bool { return n > held })
	f.connect() // an idle connection must not delay the drain

	f.Drain()
	f.Resume()
	f.want(begun, Stored)
	// The drain starts on another goroutine, so the second batch may just make it.
	switch answer := <-waiting; answer {
	case Stored:
		texts = append(texts, "not begun")
	case Later:
	default:
		t.Errorf("the batch that waited got %q", answer)
	}
	if err := f.Wait(); err != nil {
		t.Fatal(err)
	}
	f.wantSeen(texts...)
}

func (p Protocol[T, ID]) drainCutShort(t *testing.T) {
	f := p.start(t, listen.Config{StallAfter: never}, 50*time.Millisecond, topology.MaxPending(10))
	answer := f.stallOn(numbered(100)...)
	f.Drain()
	f.want(answer, Later)
}

func (p Protocol[T, ID]) tlsAndToken(t *testing.T) {
	certSource := httptest.NewTLSServer(nil) // for its certificate
	certSource.Close()
	roots := x509.NewCertPool()
	roots.AddCert(certSource.Certificate())
	f := p.start(t, listen.Config{
		TLS: &tls.Config{Certificates: certSource.TLS.Certificates}, Token: "secret", StallAfter: never,
	}, never)

	f.token = "secret"
	if answer := <-f.post("in the clear"); answer == Stored {
		t.Error("a batch without TLS was stored")
	}
	f.dial = func() (net.Conn, error) { return tls.Dial("tcp", f.addr, &tls.Config{RootCAs: roots}) }
	for _, f.token = range []string{"", "secre", "secret2"} {
		f.want(f.post("a stranger's"), Rejected)
	}
	f.token = "secret"
	f.want(f.post("ours"), Stored)
	f.wantSeen("ours")
}

func (p Protocol[T, ID]) connections(t *testing.T) {
	f := p.start(t, listen.Config{Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}, never)
	f.want(f.post("a stranger's"), HungUp)
	f.awaitCounter("connections_refused", is(1))

	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	f = p.start(t, listen.Config{Allow: loopback, MaxConnections: 1, StallAfter: never}, never)
	first := f.stallOn("first")
	f.want(f.post("one too many"), HungUp)
	f.wantProblems("which is the limit")
	f.Resume()
	f.want(first, Stored)
	poll.Until(t, "there is room again", func() bool { return <-f.post("room again") == Stored })
	f.wantSeen("first", "room again")
}

func (p Protocol[T, ID]) openAddress(t *testing.T) {
	// A name under .invalid is no address of any host, so a spout that got past the check could not listen either.
	s := Start(t, p.Spout(listen.Config{Addr: "host.invalid:4141"}), never)
	if err := s.Wait(); err == nil || !strings.Contains(err.Error(), "not loopback") {
		t.Errorf("the run ended with %v", err)
	}
}
