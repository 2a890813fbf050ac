package topology_test

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	ints = topology.Stream[int]
	none = topology.None
	call = *topology.Context
)

// fixture is a topology under test, which can run standalone or across workers.
type fixture struct {
	*topology.Topology
	t       *testing.T
	workers int // 0 runs it standalone
	dir     string
	rig     *rig.Rig
	cancel  context.CancelFunc
	result  chan error
}

func newFixture(t *testing.T, workers int, settings ...topology.Setting) *fixture {
	dir := t.TempDir()
	settings = append(settings, topology.DataDir(dir), topology.Logger(slog.New(slog.DiscardHandler)))
	return &fixture{Topology: topology.New("test", settings...), t: t, workers: workers, dir: filepath.Join(dir, "test")}
}

// everywhere runs one test body standalone, where values pass by reference, and on two and three workers, where they are
// encoded and acks cross the wire.
func everywhere(t *testing.T, body func(*testing.T, *fixture)) {
	for workers, name := range map[int]string{0: "standalone", 2: "two workers", 3: "three workers"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t, newFixture(t, workers))
		})
	}
}

// inBubble runs a test body standalone on a fake clock. synctest.Wait then returns when the topology can do no more.
func inBubble(t *testing.T, body func(*testing.T, *fixture), settings ...topology.Setting) {
	synctest.Test(t, func(t *testing.T) { body(t, newFixture(t, 0, settings...)) })
}

func (f *fixture) start() {
	if f.workers > 0 {
		f.startRig(rig.Config{})
		return
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	f.cancel, f.result = cancel, make(chan error, 1)
	go func() { f.result <- topology.Run(ctx, f.Topology) }()
}

func (f *fixture) startRig(cfg rig.Config) {
	cfg.Workers = f.workers
	f.rig = rig.Start(f.t, f.Topology, cfg)
	f.dir = f.rig.Dir
}

func (f *fixture) drain() {
	f.t.Helper()
	if f.rig != nil {
		f.rig.Drain()
		return
	}
	f.cancel()
	f.finish()
}

// finish waits for a standalone run to end by itself.
func (f *fixture) finish() {
	f.t.Helper()
	if err := <-f.result; err != nil {
		f.t.Fatal(err)
	}
}

// run runs the topology until the given sources have ended, and drains it.
func (f *fixture) run(sources ...*source) {
	f.t.Helper()
	f.start()
	if f.rig == nil {
		f.finish()
		return
	}
	poll.Until(f.t, "the spouts' end", func() bool {
		return !slices.ContainsFunc(sources, func(s *source) bool { return s.closed.len() == 0 })
	})
	f.drain()
}

// status adds up the reports of a component's tasks.
func (f *fixture) status(component string) *topov1.TaskReport {
	tasks := f.Status()
	if f.rig != nil {
		tasks = f.rig.Tasks()
	}
	sum := &topov1.TaskReport{}
	for _, r := range tasks {
		if r.Component == component {
			sum.Emitted += r.Emitted
			sum.Acked += r.Acked
			sum.Failed += r.Failed
			sum.DeadLettered += r.DeadLettered
			sum.Replayed += r.Replayed
			sum.Pending += r.Pending
			sum.LastError += r.LastError
			sum.Problems = append(sum.Problems, r.Problems...)
		}
	}
	return sum
}

func (f *fixture) problems(component string) string {
	var text strings.Builder
	for _, p := range f.status(component).Problems {
		text.WriteString(p.Subject + ": " + p.Error + "\n")
	}
	return text.String()
}

// letters returns the dead letters, and their values.
func (f *fixture) letters() (letters []topology.DeadLetter, values []int) {
	f.t.Helper()
	for l, err := range topology.ReadDeadLetters(f.dir) {
		var v int
		if err == nil {
			err = l.Decode(&v)
		}
		if err != nil {
			f.t.Fatal(err)
		}
		letters, values = append(letters, l), append(values, v)
	}
	return letters, values
}

// list is a slice that goroutines share.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(v T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, v)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func (l *list[T]) len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.items)
}

// source emits 0 to n-1. Like a real source, a new instance starts at the first value that is not acked.
type source struct {
	n       int
	endless bool      // after n it waits
	onAck   func(int) // optional
	acked   list[int]
	closed  list[int] // the number of acks at each Close
}

type sourceInstance struct {
	*source
	next int
}

func (f *fixture) spout(name string, s *source, opts ...topology.Option) ints {
	return topology.AddSpout(f.Topology, name, func(context.Context, topology.Task) (*sourceInstance, error) {
		next := 0
		for acked := distinct(s.acked.all()); next < len(acked) && acked[next] == next; {
			next++
		}
		return &sourceInstance{s, next}, nil
	}, opts...)
}

func (s *sourceInstance) Next(ctx context.Context) (int, int, error) {
	if s.next < s.n {
		s.next++
		return s.next - 1, s.next - 1, nil
	}
	if s.endless {
		<-ctx.Done()
		return 0, 0, ctx.Err()
	}
	return 0, 0, io.EOF
}

func (s *sourceInstance) Ack(v int) {
	if s.onAck != nil {
		s.onAck(v)
	}
	s.acked.add(v)
}

func (s *sourceInstance) Close() error {
	s.closed.add(s.acked.len())
	return nil
}

// scripted is a bolt whose methods are fields, of which all but execute may be nil.
type scripted struct {
	execute           func(call, int, ints) error
	tick, idle, flush func(call, ints) error
	close             func() error
}

func (s *scripted) Execute(c call, v int, out ints) error { return s.execute(c, v, out) }
func (s *scripted) Tick(c call, out ints) error           { return hook(s.tick, c, out) }
func (s *scripted) Idle(c call, out ints) error           { return hook(s.idle, c, out) }
func (s *scripted) Flush(c call, out ints) error          { return hook(s.flush, c, out) }

func (s *scripted) Close() error {
	if s.close == nil {
		return nil
	}
	return s.close()
}

func hook(f func(call, ints) error, c call, out ints) error {
	if f == nil {
		return nil
	}
	return f(c, out)
}

// script adds a bolt for which build is called once an instance.
func (f *fixture) script(name string, in topology.Input[int], build func() scripted, opts ...topology.Option) ints {
	return topology.AddBolt(f.Topology, name, in, func(context.Context, topology.Task) (*scripted, error) {
		s := build()
		return &s, nil
	}, opts...)
}

func (f *fixture) bolt(name string, in topology.Input[int], execute func(call, int, ints) error, opts ...topology.Option) ints {
	return topology.AddBolt(f.Topology, name, in, bolt.Func(execute), opts...)
}

// collect adds a bolt that notes what it gets.
func (f *fixture) collect(name string, in topology.Input[int], opts ...topology.Option) *list[int] {
	got := new(list[int])
	f.bolt(name, in, func(_ call, v int, _ ints) error { got.add(v); return nil }, opts...)
	return got
}

// holdAll adds a bolt that holds what it gets.
func (f *fixture) holdAll(name string, in topology.Input[int], opts ...topology.Option) *list[topology.Held] {
	held := new(list[topology.Held])
	f.bolt(name, in, func(c call, _ int, _ ints) error { held.add(c.Hold()); return nil }, opts...)
	return held
}

// gather is a bolt that holds its inputs, and on a flush emits their sum, anchored to them all.
func gather() scripted {
	var held []topology.Held
	sum := 0
	return scripted{
		execute: func(c call, v int, _ ints) error {
			held, sum = append(held, c.Hold()), sum+v
			return nil
		},
		flush: func(c call, out ints) error {
			if len(held) > 0 {
				out.EmitAnchored(c, sum, held...)
			}
			for _, h := range held {
				h.Done(nil)
			}
			held, sum = nil, 0
			return nil
		},
	}
}

func pass(c call, v int, out ints) error {
	out.Emit(c, v)
	return nil
}

func upTo(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

func sorted(values []int) []int   { return slices.Sorted(slices.Values(values)) }
func distinct(values []int) []int { return slices.Compact(sorted(values)) }

func wantInts(t *testing.T, what string, got, want []int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %d, starting %v; want %d, starting %v",
			what, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}
