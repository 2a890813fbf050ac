package window_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/topology"
)

func TestMain(m *testing.M) {
	if os.Getenv("TOPO_TEST_LONG") != "1" { // each check runs a topology, up to three times
		_ = flag.Set("rapid.checks", "8") // it fails only for an unknown flag
	}
	goleak.VerifyTestMain(m)
}

// epoch is a day before a bubble's clock starts.
var epoch = time.Date(1999, 12, 31, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

type event struct {
	ID   int
	Key  string
	Time time.Time
}

func keyOf(e event) string     { return e.Key }
func timeOf(e event) time.Time { return e.Time }

func timed(s topology.Stream[event]) window.Input[event, string] {
	return window.Timed(s, keyOf, timeOf)
}

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// topic is a source with partitions, to which a test adds events while it is read.
type topic struct {
	mu         sync.Mutex
	partitions [][]event
	ended      bool
	changed    chan struct{}
}

func newTopic(partitions int) *topic {
	return &topic{partitions: make([][]event, partitions), changed: make(chan struct{})}
}

func (p *topic) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *topic) add(partition int, events ...event) {
	p.change(func() { p.partitions[partition] = append(p.partitions[partition], events...) })
}

// send adds an event of the key "k" for each of the given seconds, and lets it take effect in a bubble.
func (p *topic) send(partition int, seconds ...int) {
	for _, s := range seconds {
		p.add(partition, event{s, "k", second(s)})
		time.Sleep(time.Second)
	}
}

func (p *topic) setEnded(ended bool) { p.change(func() { p.ended = ended }) }

func (p *topic) spout(_ context.Context, task topology.Task) (*reader, error) {
	return &reader{p, task, map[int]int64{}}, nil
}

type reader struct {
	*topic
	task topology.Task
	next map[int]int64
}

func (r *reader) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	own := map[string]int64{}
	for p := r.task.Index(); p < len(r.partitions); p += r.task.Count() {
		name := strconv.Itoa(p)
		r.next[p], own[name] = saved[name], saved[name]
	}
	return own, nil
}

func (r *reader) Next(ctx context.Context) (event, topology.Position, error) {
	for {
		r.mu.Lock()
		for p, next := range r.next {
			if events := r.partitions[p]; next < int64(len(events)) {
				r.next[p]++
				r.mu.Unlock()
				return events[next], topology.Position{Partition: strconv.Itoa(p), Next: next + 1}, nil
			}
		}
		ended, changed := r.ended, r.changed
		r.mu.Unlock()
		if ended {
			return event{}, topology.Position{}, io.EOF
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return event{}, topology.Position{}, ctx.Err()
		}
	}
}

func (r *reader) CaughtUp(partition string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, _ := strconv.Atoi(partition)
	return r.next[p] == int64(len(r.partitions[p]))
}

func (*reader) Ack(topology.Position) {}

// ledger gathers what the windows emit, as lines. They are in state too, so it has each exactly once if the windows do.
type ledger struct {
	fails func(line string) bool // may be nil

	mu    sync.Mutex
	lines []string
}

var entries = topology.NewState[bool, []string]("entries")

func (l *ledger) Execute(c *topology.Context, line string, _ topology.None) error {
	if l.fails != nil && l.fails(line) {
		return errors.New("the ledger's planned failure")
	}
	lines := entries.Update(c, true)
	*lines = append(*lines, line)
	return nil
}

// Idle shows the state to the test.
func (l *ledger) Idle(c *topology.Context, _ topology.None) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, _ := entries.Get(c, true)
	l.lines = slices.Clip(lines)
	return nil
}

func (l *ledger) Flush(c *topology.Context, out topology.None) error { return l.Idle(c, out) }

func (l *ledger) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

// job is one run of a topology that ends in a ledger.
type job struct {
	*topology.Topology
	ledger
	t      tester
	inputs []topology.Input[string]
	cancel context.CancelFunc
	result chan error
}

func newJob(t tester, dir string, settings ...topology.Setting) *job {
	settings = append(settings, topology.DataDir(dir), topology.Logger(slog.New(slog.DiscardHandler)))
	return &job{Topology: topology.New("test", settings...), t: t}
}

// read adds a spout whose watermarks have the given delay in seconds.
func (j *job) read(p *topic, delay int, opts ...topology.Option) topology.Stream[event] {
	return topology.AddSpout(j.Topology, "source", p.spout,
		append(opts, topology.Watermarks(timeOf, time.Duration(delay)*time.Second))...)
}

// note sends a stream to the ledger.
func note[T any](j *job, s topology.Stream[T], format func(T) string) {
	lines := topology.AddBolt(j.Topology, fmt.Sprint("note", len(j.inputs)), s.Global(),
		bolt.Func(func(c *topology.Context, v T, out topology.Stream[string]) error {
			out.Emit(c, format(v))
			return nil
		}))
	j.inputs = append(j.inputs, topology.Fields(lines, func(string) bool { return true }))
}

func noteOutput[R any](j *job, out window.Output[event, string, R]) {
	note(j, out.Results, func(r window.Result[string, R]) string { return line(r.Key, r.Start, r.End, r.Value) })
	note(j, out.Late, lateLine)
}

// line shows a window, with its bounds in seconds from the epoch.
func line(key string, start, end time.Time, value any) string {
	if start.IsZero() && end.IsZero() {
		return fmt.Sprintf("%s %v", key, value)
	}
	return fmt.Sprintf("%s %.10g..%.10g %v", key, start.Sub(epoch).Seconds(), end.Sub(epoch).Seconds(), value)
}

func lateLine(e event) string { return fmt.Sprint("late ", e.ID) }

func (j *job) addLedger() {
	topology.AddBolt(j.Topology, "ledger", topology.Merge(j.inputs...),
		func(context.Context, topology.Task) (*ledger, error) { return &j.ledger, nil }, topology.Keep(entries))
}

func (j *job) start() {
	j.addLedger()
	ctx, cancel := context.WithCancel(context.Background())
	j.cancel, j.result = cancel, make(chan error, 1)
	go func() {
		defer cancel()
		j.result <- topology.Run(ctx, j.Topology)
	}()
}

// finish waits for the run to end by itself.
func (j *job) finish() {
	j.t.Helper()
	if err := <-j.result; err != nil {
		j.t.Fatalf("the run failed: %v", err)
	}
}

func (j *job) drain() {
	j.t.Helper()
	j.cancel()
	j.finish()
}

// gauge adds up the gauges of the bolt "windows" whose names have a prefix.
func (j *job) gauge(prefix string) (sum float64) {
	for _, task := range j.Status() {
		for name, v := range task.Gauges {
			if task.Component == "windows" && strings.HasPrefix(name, prefix) {
				sum += v
			}
		}
	}
	return sum
}

// want checks the ledger's lines so far, in any order.
func (j *job) want(lines ...string) {
	j.t.Helper()
	wantLines(j.t, j.all(), lines)
}

func wantLines(t tester, got, want []string) {
	t.Helper()
	if got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Fatalf("got %d lines, want %d:\n got %.3000s\nwant %.3000s",
			len(got), len(want), strings.Join(got, " | "), strings.Join(want, " | "))
	}
}

// ids lists the ids of a window's events, which shows any that is lost, repeated or out of place.
func ids(subtracts bool) window.Aggregator[event, []int, []int] {
	agg := window.Fold(
		func(all *[]int, e event) { *all = append(*all, e.ID) },
		func(all, later *[]int) { *all = append(*all, *later...) },
		func(all *[]int) []int { return slices.Clone(*all) })
	if subtracts {
		return agg.Subtracting(func(all, earliest *[]int) { *all = (*all)[len(*earliest):] })
	}
	return agg
}
