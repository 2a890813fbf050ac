package topology_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

const partitions = 4

// journal is a source like a Kafka topic. Value v lies in partition v%4, and values below its length can be read.
type journal struct {
	length atomic.Int64
	ends   bool // its spouts end at its length, and do not wait

	mu    sync.Mutex
	grown chan struct{}
	acked [partitions]int64
}

func newJournal(length int, ends bool) *journal {
	j := &journal{ends: ends, grown: make(chan struct{})}
	j.length.Store(int64(length))
	return j
}

func (j *journal) growTo(length int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.length.Store(int64(length))
	close(j.grown)
	j.grown = make(chan struct{})
}

// committed is the number of values that acks have covered.
func (j *journal) committed() (n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, next := range j.acked {
		n += int(next)
	}
	return n
}

type journalReader struct {
	*journal
	task topology.Task
	next map[int]int64
}

func (f *fixture) read(j *journal, opts ...topology.Option) ints {
	return topology.AddSpout(f.Topology, "source", func(_ context.Context, task topology.Task) (*journalReader, error) {
		return &journalReader{j, task, map[int]int64{}}, nil
	}, opts...)
}

func (r *journalReader) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	own := map[string]int64{}
	for p := r.task.Index(); p < partitions; p += r.task.Count() {
		r.next[p] = saved[strconv.Itoa(p)]
		own[strconv.Itoa(p)] = r.next[p]
	}
	return own, nil
}

func (r *journalReader) Next(ctx context.Context) (int, topology.Position, error) {
	for {
		r.mu.Lock()
		v, grown := int(r.length.Load()), r.grown
		r.mu.Unlock()
		length := v
		for p, next := range r.next {
			v = min(v, int(next)*partitions+p)
		}
		if p := v % partitions; v < length {
			r.next[p]++
			return v, topology.Position{Partition: strconv.Itoa(p), Next: r.next[p]}, nil
		}
		if r.ends {
			return 0, topology.Position{}, io.EOF
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return 0, topology.Position{}, ctx.Err()
		}
	}
}

func (r *journalReader) Ack(at topology.Position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, _ := strconv.Atoi(at.Partition)
	r.acked[p] = max(r.acked[p], at.Next)
}

// total is the state of a key: how many values it has had, and their sum.
type total struct{ N, Sum int }

var totals = topology.NewState[int, total]("totals")

func keyOf(v int) int { return v % 97 }

func byKey(s ints) topology.Input[int] { return topology.Fields(s, keyOf) }

// tally adds up values by key, and shows its state to the test whenever it is flushed.
type tally struct {
	after func(call, int, ints) error // runs after the write; may be nil

	mu   sync.Mutex
	seen map[int]total
}

func (f *fixture) tally(in ints, after func(call, int, ints) error, opts ...topology.Option) (*tally, ints) {
	k := &tally{after: after, seen: map[int]total{}}
	build := func(context.Context, topology.Task) (*tally, error) { return k, nil }
	return k, topology.AddBolt(f.Topology, "tally", byKey(in), build, append(opts, topology.Keep(totals))...)
}

func (k *tally) Execute(c call, v int, out ints) error {
	old, _ := totals.Get(c, keyOf(v))
	totals.Put(c, keyOf(v), total{old.N + 1, old.Sum + v})
	if k.after == nil {
		return nil
	}
	return k.after(c, v, out)
}

func (k *tally) Flush(c call, _ ints) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.Insert(k.seen, totals.All(c))
	return nil
}

// want checks that the state is that of the values below n, each once, but for those left out.
func (k *tally) want(t *testing.T, n int, without ...int) {
	t.Helper()
	want := map[int]total{}
	for v := range n {
		want[keyOf(v)] = total{want[keyOf(v)].N + 1, want[keyOf(v)].Sum + v}
	}
	for _, v := range without {
		want[keyOf(v)] = total{want[keyOf(v)].N - 1, want[keyOf(v)].Sum - v}
	}
	for key, w := range want {
		if k.seen[key] != w {
			t.Fatalf("key %d has %+v, want %+v", key, k.seen[key], w)
		}
	}
}

func newStateful(t *testing.T, workers int, store string, settings ...topology.Setting) *fixture {
	often := []topology.Setting{topology.Checkpoints(store), topology.CheckpointEvery(5 * time.Millisecond)}
	return newFixture(t, workers, append(often, settings...)...)
}

func everywhereStateful(t *testing.T, body func(*testing.T, *fixture)) {
	for workers, name := range map[int]string{0: "standalone", 3: "three workers"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t, newStateful(t, workers, t.TempDir()))
		})
	}
}

func (f *fixture) awaitCommit(j *journal) {
	f.t.Helper()
	poll.Until(f.t, "a checkpoint of every value", func() bool { return j.committed() == int(j.length.Load()) })
}

func (f *fixture) runThrough(j *journal) {
	f.t.Helper()
	f.start()
	f.awaitCommit(j)
	f.drain()
}

// once reports whether this is the first call for a value.
func once() func(int) bool {
	var seen sync.Map
	return func(v int) bool {
		_, again := seen.LoadOrStore(v, true)
		return !again
	}
}

func TestEachValueCountsOnceThroughFailures(t *testing.T) {
	everywhereStateful(t, func(t *testing.T, f *fixture) {
		const n = 20_000
		j, first := newJournal(n, false), once()
		k, out := f.tally(f.bolt("pass", f.read(j, topology.MaxPending(500)).Shuffle(), pass, topology.Tasks(2)),
			func(c call, v int, out ints) error {
				out.Emit(c, v)
				switch {
				case v == 3000 && first(v):
					return errors.New("a passing error")
				case v == 6000 && first(v):
					panic("a passing panic")
				case v == 9000 && first(v):
					return topology.Unavailable(errors.New("an outage after an emit"))
				}
				return nil
			}, topology.Tasks(3))
		got := new(list[int])
		f.bolt("sink", out.Shuffle(), func(c call, v int, _ ints) error {
			if held := c.Hold(); v == 12_000 && first(v) {
				go held.Done(errors.New("a late failure below the state"))
			} else {
				got.add(v)
				go held.Done(nil)
			}
			return nil
		}, topology.Tasks(2))
		f.runThrough(j)
		k.want(t, n)
		wantInts(t, "the output", distinct(got.all()), upTo(n))
		if f.status("tally").LastError+f.status("sink").LastError == "" {
			t.Error("no task reports an error")
		}
		wantEqual(t, "values emitted", f.status("source").Emitted, n)
	})
}

func TestEachValueCountsOnceThroughKillsAndBrokenStreams(t *testing.T) {
	t.Parallel()
	f, j := newStateful(t, 3, t.TempDir()), newJournal(0, false)
	var executed atomic.Int64
	k, _ := f.tally(f.bolt("pass", f.read(j, topology.Tasks(3)).Shuffle(), pass, topology.Tasks(2)),
		func(call, int, ints) error { executed.Add(1); return nil }, topology.Tasks(4))
	f.startRig(rig.Config{Proxied: true})
	const step, rounds = 20_000, 9
	for round := range rounds {
		before := executed.Load()
		j.growTo((round + 1) * step)
		poll.Until(t, "progress", func() bool { return executed.Load() > before+step/4 })
		if worker := round % 3; round%4 == 3 {
			f.rig.Cut(2)
		} else {
			f.rig.Kill(worker)
			f.rig.Restart(worker)
		}
	}
	// A kill just after the last commit loses its acks, and only a new value of each partition brings others.
	j.growTo(step*rounds + partitions)
	f.awaitCommit(j)
	f.drain()
	k.want(t, step*rounds+partitions)
}

func TestStateFollowsItsKeysToAnyNumberOfTasks(t *testing.T) {
	t.Parallel()
	store, j := t.TempDir(), newJournal(0, false)
	for round, tasks := range []int{2, 5, 3, 1, 7} {
		f := newStateful(t, round%3, store, topology.CheckpointEvery(time.Hour)) // so only a clean stop saves it
		var executed atomic.Int64
		k, _ := f.tally(f.read(j, topology.Tasks(tasks)),
			func(call, int, ints) error { executed.Add(1); return nil }, topology.Tasks(tasks))
		j.growTo((round + 1) * 1000)
		f.start()
		poll.Until(t, "the new values", func() bool { return executed.Load() >= 1000 })
		f.drain()
		k.want(t, (round+1)*1000)
		wantEqual(t, "values executed", executed.Load(), 1000)
		wantEqual(t, "values acked", j.committed(), (round+1)*1000)
	}
}

func TestPermanentAndUnavailableUndoTheCallWithoutARestore(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		first := once()
		k, _ := f.tally(f.read(newJournal(500, true)), func(_ call, v int, _ ints) error {
			if v == 5 || v == 300 { // a new key, and one that has a value
				return topology.Permanent(errors.New("bad"))
			}
			if v == 400 && first(v) {
				return topology.Unavailable(errors.New("down"))
			}
			return nil
		})
		f.run()
		k.want(t, 500, 5, 300)
		_, values := f.letters()
		wantInts(t, "dead letters", values, []int{5, 300})
		wantEqual(t, "values emitted", f.status("source").Emitted, 500)
	})
}

func TestAValueThatAlwaysFailsIsADeadLetterOfItsBolt(t *testing.T) {
	everywhereStateful(t, func(t *testing.T, f *fixture) {
		j := newJournal(1000, false)
		var tries atomic.Int64
		k, out := f.tally(f.read(j, topology.MaxTries(2)), pass, topology.Tasks(2))
		f.bolt("sink", out.Shuffle(), func(_ call, v int, _ ints) error {
			if v == 700 || v == 701 {
				tries.Add(1)
				return errors.New("poison")
			}
			return nil
		})
		f.runThrough(j)
		k.want(t, 1000)
		letters, values := f.letters()
		wantInts(t, "dead letters", distinct(values), []int{700, 701})
		wantText(t, letters[0].Component+": "+letters[0].Error, "sink: try 2, the last, failed in sink[0]: poison")
		wantEqual(t, "tries", tries.Load(), 4)
	})
}

func TestAChangeInPlaceIsUndoneByARestore(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		sets := topology.NewState[int, map[int]bool]("sets")
		var members []int
		f.script("set", topology.Fields(f.read(newJournal(5, true)), func(int) int { return 0 }), func() scripted {
			return scripted{execute: func(c call, v int, _ ints) error {
				set := sets.Update(c, 0)
				if *set == nil {
					*set = map[int]bool{}
				}
				(*set)[v] = true
				if v == 3 {
					return topology.Permanent(errors.New("too late"))
				}
				members = sorted(keysOf(*set))
				return nil
			}}
		}, topology.Keep(sets))
		f.run()
		wantInts(t, "members", members, []int{0, 1, 2, 4})
		letters, _ := f.letters()
		wantText(t, letters[0].Error, "too late")
		wantEqual(t, "dead letters", len(letters), 1)
	})
}

func keysOf(m map[int]bool) (keys []int) {
	for k := range m {
		keys = append(keys, k)
	}
	return keys
}

func TestACheckpointWaitsForHeldInputsAndFlushesWhatIsGathered(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(0, false)
		_, out := f.tally(f.read(j), pass)
		held := f.holdAll("sink", f.script("gather", out.Shuffle(), gather).Shuffle())
		f.start()
		synctest.Wait()
		j.growTo(10)
		time.Sleep(2 * time.Minute)
		wantEqual(t, "sums flushed", held.len(), 1)
		wantEqual(t, "values acked while the sum is held", j.committed(), 0)
		held.all()[0].Done(nil)
		time.Sleep(time.Second)
		wantEqual(t, "values acked", j.committed(), 10)
		f.drain()
	})
}

func TestAnIdleTopologyWritesNothingAndKeepsFewCheckpoints(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(0, false)
		f.tally(f.read(j), nil)
		f.start()
		for i := range 200 {
			j.growTo(1000 + i)
			time.Sleep(5 * time.Second)
		}
		time.Sleep(time.Minute)
		records := func() []string {
			names, _ := filepath.Glob(filepath.Join(f.dir, "checkpoints", "*.checkpoint"))
			return names
		}
		before := records()
		time.Sleep(time.Hour)
		wantEqual(t, "the records after an idle hour", fmt.Sprint(records()), fmt.Sprint(before))
		if all, _ := os.ReadDir(filepath.Join(f.dir, "checkpoints")); len(before) > 5 || len(all) > 140 {
			t.Errorf("the store has %d records, and %d objects", len(before), len(all))
		}
		f.drain()
	})
}

func TestValuesExpireAfterTheirLastWrite(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j, counts := newJournal(0, false), topology.NewExpiringState[int, int]("counts", time.Minute)
		var seen []int
		f.bolt("count", topology.Fields(f.read(j), func(int) int { return 0 }), func(c call, _ int, _ ints) error {
			n := counts.Update(c, 0)
			*n++
			seen = append(seen, *n)
			return nil
		}, topology.Keep(counts))
		f.start()
		for i, pause := range []time.Duration{50 * time.Second, 50 * time.Second, 61 * time.Second, 2 * time.Minute} {
			j.growTo(i + 1)
			time.Sleep(pause)
		}
		wantEqual(t, "keys", f.Status()[1].Gauges["keys in counts"], 0)
		f.drain()
		wantInts(t, "counts", seen, []int{1, 2, 3, 1})
	})
}

func TestValuesGoesOnBehindWhatItHasEmitted(t *testing.T) {
	store := t.TempDir()
	for round, tasks := range []int{3, 2, 2} {
		f := newStateful(t, 0, store)
		n := 100*round + 200
		k, _ := f.tally(topology.AddSpout(f.Topology, "source", spout.Values(upTo(n)...), topology.Tasks(tasks)), nil)
		f.run()
		k.want(t, n)
	}
}

func TestValuesRefusesACheckpointOfOtherValues(t *testing.T) {
	store := t.TempDir()
	run := func(values ...int) error {
		f := newStateful(t, 0, store)
		f.tally(topology.AddSpout(f.Topology, "source", spout.Values(values...), topology.Tasks(2)), nil)
		return topology.Run(t.Context(), f.Topology)
	}
	if err := run(1, 2, 3); err != nil {
		t.Fatal(err)
	}
	for _, other := range [][]int{{9}, {9, 2, 3}, {1, 2, 9, 4}} {
		if err := run(other...); err == nil || !strings.Contains(err.Error(), "made with other values") {
			t.Errorf("with %v: got %v", other, err)
		}
	}
	if err := run(1, 2, 3, 4); err != nil {
		t.Errorf("with a value appended: %v", err)
	}
}

func TestMistakesWithStateAreRefused(t *testing.T) {
	byText := topology.NewState[string, int]("s")
	stateful := func(f *fixture, in topology.Input[int], opts ...topology.Option) { f.bolt("b", in, pass, opts...) }
	for want, declare := range map[string]func(f *fixture, in ints){
		"group its inputs with topology.Fields": func(f *fixture, in ints) { stateful(f, in.Shuffle(), topology.Keep(totals)) },
		`keys of state "s" are string, and an input is grouped by int`: func(f *fixture, in ints) {
			stateful(f, byKey(in), topology.Keep(byText))
		},
		"two states or timers named": func(f *fixture, in ints) {
			stateful(f, byKey(in), topology.Keep(totals), topology.Keep(totals))
		},
		"chan int": func(f *fixture, in ints) {
			stateful(f, byKey(in), topology.Keep(topology.NewState[int, chan int]("s")))
		},
		`spout "plain": it cannot take part in checkpoints`: func(f *fixture, in ints) {
			f.spout("plain", &source{})
			f.tally(in, nil)
		},
		"have no position": func(f *fixture, _ ints) {
			f.tally(topology.AddSpout(f.Topology, "chan", spout.Chan(make(chan int))), nil)
		},
		"MessageTimeout replays single values": func(f *fixture, _ ints) {
			f.tally(topology.AddSpout(f.Topology, "v", spout.Values(1), topology.MessageTimeout(time.Second)), nil)
		},
		"needs topology.Watermarks": func(f *fixture, in ints) { f.alarms(in, topology.EventTime, nil) },
		"Watermarks has a func(string) time.Time": func(f *fixture, _ ints) {
			topology.AddSpout(f.Topology, "v", spout.Values(1), topology.Watermarks(func(string) time.Time { return epoch }, 0))
		},
	} {
		f := newFixture(t, 0)
		declare(f, f.read(newJournal(0, true)))
		_, err := f.Graph()
		wantError(t, err, want)
	}
}

func TestAWriteUnderAnotherTasksKeyIsNamed(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.tally(f.read(newJournal(5, true), topology.MaxTries(1)),
			func(c call, v int, _ ints) error { totals.Put(c, v+1000, total{}); return nil }, topology.Tasks(4))
		f.run()
		letters, _ := f.letters()
		wantText(t, letters[0].Error, "a key that another task owns")
	})
}

// stuttering gives one position twice.
type stuttering struct{ journalReader }

func (*stuttering) Next(context.Context) (int, topology.Position, error) {
	return 0, topology.Position{Partition: "0", Next: 1}, nil
}

func TestASpoutWhosePositionsDoNotGrowStopsTheRun(t *testing.T) {
	f := newFixture(t, 0)
	f.tally(topology.AddSpout(f.Topology, "source", func(_ context.Context, task topology.Task) (*stuttering, error) {
		return &stuttering{journalReader{newJournal(0, false), task, map[int]int64{}}}, nil
	}), nil)
	wantError(t, topology.Run(t.Context(), f.Topology), `source[0]: it gave position 1 of partition "0" after 1`)
}

func TestCheckpointsCompleteUnderBackPressure(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j := newJournal(1<<30, false)
		_, out := f.tally(f.read(j, topology.Tasks(2)), pass, topology.Tasks(2))
		topology.AddBolt(f.Topology, "slow", out.Shuffle(),
			bolt.Sink(func(call, int) error { time.Sleep(10 * time.Millisecond); return nil }))
		f.start()
		for range 5 {
			before := j.committed()
			time.Sleep(8 * time.Second)
			if j.committed() == before {
				t.Fatalf("no checkpoint has got past value %d", before)
			}
		}
		f.drain()
	})
}
