package window_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/topology"
)

// scenario is a history of one windowed topology, which runs on a fake clock.
type scenario struct {
	Model      model
	Timed      bool
	Join       bool
	Delay      int
	Partitions int // of each side
	// Rough allows failures and bursts, under which it is open just when a watermark arrives.
	Rough           bool
	CheckpointEvery time.Duration
	FailingLines    []int // the ledger fails at its nth call
	Runs            []run
}

// run lasts from a start to a drain, or for the last, to the end of the input.
type run struct {
	Spouts, Tasks int
	Subtracts     bool
	Downtime      int
	Moves         []move
}

// move adds one event.
type move struct {
	Key        string
	Right      bool
	Partition  int
	Advance    int // seconds, from the latest time so far
	Lag        int // seconds behind that
	Pause      int // seconds before the next move
	Fails      bool
	event      event
	mayBeLate  bool // by its own partition
	mustBeLate bool // if every watermark has arrived
}

func drawScenario(t *rapid.T, kind string, timed, join bool) *scenario {
	between := func(label string, least, most int) int { return rapid.IntRange(least, most).Draw(t, label) }
	// rapid favours small numbers and first choices, so what makes for full windows comes first.
	oneOf := func(label string, choices ...int) int { return rapid.SampledFrom(choices).Draw(t, label) }
	s := &scenario{
		Model: model{Kind: kind, Size: between("size", 1, 12)}, Timed: timed, Join: join,
		Delay: between("delay", 0, 5), Partitions: between("partitions", 1, 3), Rough: rapid.Bool().Draw(t, "rough"),
		CheckpointEvery: rapid.SampledFrom([]time.Duration{7300 * time.Millisecond, time.Hour}).Draw(t, "period"),
	}
	s.Model.Step = s.Model.Size
	if strings.HasPrefix(kind, "sliding") {
		s.Model.Step = between("step", 1, 4)
		s.Model.Size = s.Model.Step*oneOf("overlap", 4, 7, 2, 1) + between("remainder", 0, s.Model.Step-1)
	}
	if strings.HasSuffix(kind, "count") {
		s.Model.Timeout = between("timeout", 0, 9)
	} else if kind != "session" {
		s.Model.Offset = between("offset", -13, 13)
	}
	leastPause := 1
	if s.Rough {
		leastPause, s.FailingLines = 0, rapid.SliceOfN(rapid.IntRange(1, 30), 0, 2).Draw(t, "failing lines")
	}
	moves := rapid.Custom(func(t *rapid.T) move {
		return move{
			Key:       rapid.SampledFrom([]string{"a", "a", "b", "c", "d"}).Draw(t, "key"),
			Right:     join && rapid.Bool().Draw(t, "right"),
			Partition: rapid.IntRange(0, s.Partitions-1).Draw(t, "partition"),
			Advance:   rapid.SampledFrom([]int{1, 2, 0, 3, 1, 15}).Draw(t, "advance"),
			Lag:       rapid.IntRange(0, 14).Draw(t, "lag"),
			Pause:     rapid.IntRange(leastPause, 2).Draw(t, "pause"),
			Fails:     s.Rough && rapid.IntRange(0, 11).Draw(t, "fails") == 5,
		}
	})
	for range oneOf("runs", 2, 3, 1) {
		n := oneOf("moves", 25, 12, 4, 1)
		s.Runs = append(s.Runs, run{
			Spouts: between("spouts", 1, 3), Tasks: between("tasks", 1, 4), Subtracts: rapid.Bool().Draw(t, "subtracts"),
			Downtime: between("downtime", 0, 20), Moves: rapid.SliceOfN(moves, n, n).Draw(t, "moves"),
		})
	}
	return s
}

// plan gives the moves their events, and returns them all. An event's id is its place among them.
func (s *scenario) plan(latest time.Time) (moves []*move) {
	type partition struct {
		right bool
		index int
	}
	partitions := s.Partitions
	if s.Join {
		partitions *= 2
	}
	marks, counts := map[partition]time.Time{}, map[partition]int{}
	for _, r := range s.Runs {
		for i := range r.Moves {
			m := &r.Moves[i]
			latest = latest.Add(seconds(m.Advance))
			m.event = event{len(moves), m.Key, latest.Add(-seconds(m.Lag))}
			moves = append(moves, m)

			own := partition{m.Right, m.Partition}
			if !s.Timed {
				continue
			}
			m.mayBeLate, m.mustBeLate = s.Model.isLate(m.event.Time, marks[own]), len(marks) == partitions
			for p, mark := range marks {
				confirmed := counts[p] > 1 // a partition's first time is not trusted by itself
				m.mustBeLate = m.mustBeLate && confirmed && s.Model.isLate(m.event.Time, mark)
			}
			counts[own]++
			if mark := m.event.Time.Add(-seconds(s.Delay)); mark.After(marks[own]) {
				marks[own] = mark
			}
		}
	}
	return moves
}

// trial plays a scenario.
type trial struct {
	*scenario
	moves       []*move
	left, right *topic
	failed      sync.Map
	lines       atomic.Int64

	mu       sync.Mutex
	arrivals []event // each as it last reached the windows, with that time
}

// key is called last by the windowed bolt, as it takes the event.
func (tr *trial) key(e event) string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !tr.Timed {
		e.Time = time.Now()
	}
	tr.arrivals = append(slices.DeleteFunc(tr.arrivals, func(o event) bool { return o.ID == e.ID }), e)
	return e.Key
}

func (tr *trial) input(j *job, r run, name string, p *topic) window.Input[event, string] {
	opts := []topology.Option{topology.Tasks(r.Spouts)}
	if tr.Timed {
		// The extra hour cancels out. It keeps every step within the delay, so that none needs to be confirmed.
		anHourOn := func(e event) time.Time { return e.Time.Add(time.Hour) }
		opts = append(opts, topology.Watermarks(anHourOn, seconds(tr.Delay)+time.Hour), topology.IdleAfter(time.Hour))
	}
	events := topology.AddBolt(j.Topology, name+".trap", topology.AddSpout(j.Topology, name, p.spout, opts...).Shuffle(),
		bolt.Func(func(c *topology.Context, e event, out topology.Stream[event]) error {
			out.Emit(c, e)
			if _, again := tr.failed.LoadOrStore(e.ID, true); tr.moves[e.ID].Fails && !again {
				return errors.New("a planned failure")
			}
			return nil
		}), topology.Tasks(r.Spouts))
	if tr.Timed {
		return window.Timed(events, tr.key, timeOf)
	}
	return window.Keyed(events, tr.key)
}

func (tr *trial) start(t *rapid.T, dir string, r run) *job {
	j := newJob(t, dir, topology.CheckpointEvery(tr.CheckpointEvery))
	j.fails = func(string) bool { return slices.Contains(tr.FailingLines, int(tr.lines.Add(1))) }
	left, shape, tasks := tr.input(j, r, "left", tr.left), tr.Model.shape(), topology.Tasks(r.Tasks)
	if tr.Join {
		noteJoined(j, window.Join(j.Topology, "windows", left, tr.input(j, r, "right", tr.right), shape, tasks))
	} else {
		noteOutput(j, window.Aggregate(j.Topology, "windows", left, shape, ids(r.Subtracts), tasks))
	}
	j.start()
	return j
}

func noteJoined(j *job, out window.Joined[string, event, event]) {
	type single = window.Result[string, event]
	note(j, out.Pairs, func(r window.Result[string, window.Pair[event, event]]) string {
		return line(r.Key, r.Start, r.End, pair(r.Value.Left.ID, r.Value.Right.ID))
	})
	note(j, out.LeftOnly, func(r single) string { return line(r.Key, r.Start, r.End, pair(r.Value.ID, noID)) })
	note(j, out.RightOnly, func(r single) string { return line(r.Key, r.Start, r.End, pair(noID, r.Value.ID)) })
	note(j, out.LateLeft, lateLine)
	note(j, out.LateRight, lateLine)
}

// play returns the last run, once it is over.
func (tr *trial) play(t *rapid.T, dir string) (j *job) {
	for _, r := range tr.Runs {
		if j != nil {
			j.cancel() // a failure ends a drain, and the next run goes on as after a crash
			if err := <-j.result; err != nil && !strings.Contains(err.Error(), "planned failure") {
				t.Fatal(err)
			}
			time.Sleep(seconds(r.Downtime))
		}
		j = tr.start(t, dir, r)
		time.Sleep(time.Second)
		for _, m := range r.Moves {
			if m.Right {
				tr.right.add(m.Partition, m.event)
			} else {
				tr.left.add(m.Partition, m.event)
			}
			time.Sleep(seconds(m.Pause))
		}
	}
	if !tr.Timed {
		time.Sleep(time.Minute)
	}
	tr.left.setEnded(true)
	tr.right.setEnded(true)
	j.finish()
	return j
}

func (tr *trial) check(t *rapid.T, j *job) {
	got := j.all()
	var want []string
	for _, m := range tr.moves {
		late := m.mustBeLate
		if tr.Rough {
			late = m.mayBeLate && slices.Contains(got, lateLine(m.event))
		}
		isIt := func(e event) bool { return e.ID == m.event.ID }
		if late {
			want, tr.arrivals = append(want, lateLine(m.event)), slices.DeleteFunc(tr.arrivals, isIt)
		} else if !slices.ContainsFunc(tr.arrivals, isIt) {
			t.Fatalf("event %d never reached a window", m.event.ID)
		}
	}
	for _, w := range tr.Model.windows(tr.arrivals) {
		if tr.Join {
			want = append(want, w.joined(func(e event) bool { return tr.moves[e.ID].Right })...)
		} else {
			want = append(want, w.aggregated()...)
		}
	}
	wantLines(t, got, want)

	forEver := strings.HasSuffix(tr.Model.Kind, "count") && tr.Model.Timeout == 0
	if kept := j.gauge("keys in "); kept > 0 && !forEver {
		t.Fatalf("all windows have closed, and %g keys are left in the state", kept)
	}
}

func TestWindowsAgreeWithTheModel(t *testing.T) {
	test := func(kind string, timed, join bool) {
		t.Run(fmt.Sprintf("%s,timed=%t,join=%t", kind, timed, join), func(t *testing.T) {
			t.Parallel()
			parent := t.TempDir()
			rapid.Check(t, func(t *rapid.T) {
				s := drawScenario(t, kind, timed, join)
				moves := s.plan(rapid.SampledFrom([]time.Time{epoch, epoch.AddDate(-40, 0, 0)}).Draw(t, "first time"))
				dir, err := os.MkdirTemp(parent, "")
				if err != nil {
					t.Fatal(err)
				}
				rapid.SyncTest(t, func(t *rapid.T) {
					tr := &trial{scenario: s, moves: moves, left: newTopic(s.Partitions), right: newTopic(s.Partitions)}
					tr.check(t, tr.play(t, dir))
				})
			})
		})
	}
	for _, kind := range []string{"tumbling", "sliding", "session"} {
		for _, timed := range []bool{true, false} {
			test(kind, timed, false)
			test(kind, timed, true)
		}
	}
	test("tumbling count", false, false)
	test("sliding count", false, false)
}
