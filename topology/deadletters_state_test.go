package topology_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"

	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// site is the folders of a topology that is run several times.
type site struct {
	t           *testing.T
	data, store string
	fixed       atomic.Bool
}

func newSite(t *testing.T) *site { return &site{t: t, data: t.TempDir(), store: t.TempDir()} }

func (s *site) fixture(workers int, settings ...topology.Setting) *fixture {
	settings = append(settings,
		topology.DataDir(s.data), topology.Checkpoints(s.store), topology.Logger(slog.New(slog.DiscardHandler)))
	return &fixture{Topology: topology.New("test", settings...), t: s.t, workers: workers, dir: filepath.Join(s.data, "test")}
}

// refuseTens refuses 0, 10, 20 and so on, until that is fixed.
func (s *site) refuseTens(_ call, v int, _ ints) error {
	if v%10 == 0 && !s.fixed.Load() {
		return topology.Permanent(errors.New("no"))
	}
	return nil
}

// tally declares a run that adds up a journal.
func (s *site) tally(j *journal, workers int, settings ...topology.Setting) (*fixture, *tally) {
	f := s.fixture(workers, settings...)
	k, _ := f.tally(f.read(j), s.refuseTens, topology.Tasks(2))
	return f, k
}

// revision starts a revision as a cluster's only worker.
func (s *site) revision(j *journal, number, accepted uint64) (*fixture, *tally) {
	f, k := s.tally(j, 1, topology.CheckpointEvery(5*time.Millisecond))
	s.startRevision(f, number, accepted)
	return f, k
}

func (s *site) startRevision(f *fixture, number, accepted uint64) {
	dir := f.dir
	f.startRig(rig.Config{Amend: func(o *privatepb.Orders) {
		o.DataDir, o.ClusterId = dir, "cluster"
		o.Checkpoints = &privatepb.CheckpointOrders{Revision: number, Accepted: accepted}
	}})
	f.dir = dir
}

func (f *fixture) letterIDs() (ids []string) {
	all, _ := f.letters()
	for _, l := range all {
		ids = append(ids, l.ID)
	}
	return slices.Sorted(slices.Values(ids))
}

func (f *fixture) wantLetters(want ...int) {
	f.t.Helper()
	_, values := f.letters()
	wantInts(f.t, "dead letters", sorted(values), want)
}

// replay does what the command does, and returns how many letters succeeded, were late and failed again.
func (f *fixture) replay() [3]uint64 {
	f.t.Helper()
	folder, err := admin.OpenFolder(f.dir, "")
	if err != nil {
		f.t.Fatal(err)
	}
	o, err := admin.Replay(f.t.Context(), folder, &topov1.LetterQuery{Topology: "test"},
		admin.Waiting{Idle: folder.Idle(), Timeout: time.Minute})
	if err != nil || o.Waiting > 0 || o.Problems != nil {
		f.t.Fatalf("the replay gave %+v, %v", o, err)
	}
	return [...]uint64{o.Succeeded, o.Late, o.Failed}
}

func TestRepeatIsTheSameLetter(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		s := newSite(t)
		values := func(f *fixture) ints { return topology.AddSpout(f.Topology, "source", spout.Values(upTo(30)...)) }
		f.spout("endless", &source{endless: true})
		passed := f.bolt("pass", values(f).Shuffle(), pass, topology.Tasks(2))
		f.bolt("picky", passed.Shuffle(), s.refuseTens, topology.Tasks(2))
		f.start()
		poll.Until(t, "the acks", func() bool { return f.status("source").Acked == 30 })
		ids := f.letterIDs()
		wantEqual(t, "outcomes", f.replay(), [...]uint64{0, 0, 3})
		f.drain()
		wantEqual(t, "ids after a replay", fmt.Sprint(f.letterIDs()), fmt.Sprint(ids))

		other := s.fixture(0)
		other.bolt("picky", other.bolt("pass", values(other).Shuffle(), pass).Shuffle(), s.refuseTens)
		other.run()
		other.run()
		wantEqual(t, "ids after two other runs", fmt.Sprint(other.letterIDs()), fmt.Sprint(ids))
	})
}

func TestLetterAfterTheRestoredCheckpointIsVoid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, j := newSite(t), newJournal(15, true)
		f, _ := s.tally(j, 0)
		f.run()
		j.growTo(35)
		f, _ = s.tally(j, 0)
		f.run()
		f.wantLetters(0, 10, 20, 30)

		// Every checkpoint of the second run is damaged.
		for _, path := range objectsIn(t, s.store, "*.checkpoint") {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(`"next":9`)) || bytes.Contains(data, []byte(`"next":8`)) {
				if err := os.WriteFile(path, data[:len(data)/2], 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
		s.fixed.Store(true)
		f, _ = s.tally(j, 0)
		f.run()
		f.wantLetters(0, 10)
		f.queueAll()
		f, k := s.tally(j, 0)
		f.run()
		k.want(t, 35)
		f.wantLetters()
	})
}

func TestLettersOfAnotherStoreAreNotVoid(t *testing.T) {
	s := newSite(t)
	f, _ := s.tally(newJournal(15, true), 0)
	f.run()
	if err := os.RemoveAll(s.store); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		f, _ = s.tally(newJournal(0, true), 0)
		f.run()
		f.wantLetters(0, 10)
	}
}

func TestFailedUpgradeUndoesItsLettersAndItsReplays(t *testing.T) {
	s, j := newSite(t), newJournal(15, false)
	f, _ := s.revision(j, 1, 1)
	f.awaitCommit(j)
	f.drain()

	f, _ = s.revision(j, 2, 1)
	s.fixed.Store(true)
	wantEqual(t, "outcomes on trial", f.replay(), [...]uint64{2, 0, 0})
	s.fixed.Store(false)
	for n := 16; n <= 25; n++ { // more checkpoints than are kept
		j.growTo(n)
		f.awaitCommit(j)
	}
	f.drain()
	f.wantLetters(20)

	s.fixed.Store(true)
	f, k := s.revision(j, 1, 1)
	poll.Until(t, "the trial's input and replay", func() bool { return f.status("tally").Acked == 12 })
	f.drain()
	k.want(t, 25)
	f.wantLetters()
	wantEqual(t, "left in the queue", f.queued(), 0)
}

func TestReplayOfManyFilesWaitsForNoPeriodicCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const files = 150 // more than a worker claims at once
		s, j := newSite(t), newJournal(0, false)
		for v := range files {
			w := deadletter.NewWriter(deadletter.Dir(filepath.Join(s.data, "test")), 1<<30)
			value, err := stored.Marshal(v)
			l := deadletter.Letter{Component: "tally", Input: "source/default", Type: "int", Value: value}
			if err := errors.Join(err, w.Append([]deadletter.Letter{l}), w.Close()); err != nil {
				t.Fatal(err)
			}
		}
		s.fixed.Store(true)
		s.store = s.data
		f, k := s.tally(j, 0, topology.CheckpointEvery(time.Hour))
		f.start()
		wantEqual(t, "outcomes", f.replay(), [...]uint64{files, 0, 0})
		f.drain()
		k.want(t, files)
		if _, err := os.Stat(filepath.Join(f.dir, deadletter.BackupFolder)); err == nil {
			t.Error("the data folder has a copy of its own letters")
		}
	})
}

func TestReplaySaysWhatBecameOfItsLetters(t *testing.T) {
	for _, lateValues := range []string{"are dead letters", "are read"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t)
			f, j := s.fixture(0), newJournal(45, false)
			timeOf := func(v int) time.Time { return time.Unix(int64(v)+1e8, 0) }
			known := f.bolt("lookup", f.read(j, topology.Watermarks(timeOf, 0)).Shuffle(), func(c call, v int, out ints) error {
				if v == 20 && s.fixed.Load() || v == 45 {
					return errors.New("it is tried for 3 s")
				}
				out.Emit(c, v)
				return s.refuseTens(c, v, out)
			})
			w := window.Count(f.Topology, "count", window.Timed(known, keyOf, timeOf), window.Tumbling(20*time.Second))
			if lateValues == "are read" {
				f.collect("late", w.Late.Shuffle())
			}
			f.start()
			time.Sleep(10 * time.Second)
			s.fixed.Store(true)
			j.growTo(46) // a new letter, which is none of the replay's
			wantEqual(t, "outcomes", f.replay(), [...]uint64{1, 3, 1})
			f.drain()
			if lateValues == "are read" {
				f.wantLetters(20, 45)
			} else {
				f.wantLetters(0, 10, 20, 30, 45)
			}
		})
	}
}

func TestLettersOutliveTheDataFolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		start := func(n int) *fixture {
			s.data = t.TempDir()
			f := s.fixture(0)
			f.bolt("picky", f.spout("source", &source{n: n, endless: true}).Shuffle(), s.refuseTens)
			f.start()
			time.Sleep(time.Second)
			return f
		}
		start(25).drain()

		s.data = t.TempDir()
		folder, err := admin.OpenFolder(filepath.Join(s.data, "test"), s.store)
		if err != nil {
			t.Fatal(err)
		}
		q := &topov1.LetterQuery{Topology: "test"}
		_, err = admin.Each(t.Context(), folder, q, func(l *topov1.Letter, _ []byte) bool {
			if l.GetPreview() == "10" {
				q = &topov1.LetterQuery{Topology: "test", Ids: []string{l.GetId()}}
			}
			return true
		})
		if tally, purgeErr := folder.Purge(t.Context(), q); err != nil || tally.GetStored() != 1 {
			t.Fatalf("purged %v: %v, %v", tally, err, purgeErr)
		}

		f := start(0)
		f.wantLetters(0, 20)
		s.fixed.Store(true)
		wantEqual(t, "outcomes", f.replay(), [...]uint64{2, 0, 0})
		f.drain()

		f = start(0)
		f.drain()
		f.wantLetters()
		wantEqual(t, "replayed again", f.status("picky").Acked, 0)
	})
}

func TestOutageOfTheBackupHoldsOnlyTheLettersAcks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, src := newSite(t), &source{n: 15}
		mount := s.store
		s.store = filepath.Join(t.TempDir(), "link")
		point(t, s.store, os.DevNull)
		f := s.fixture(0)
		f.bolt("picky", f.spout("source", src).Shuffle(), s.refuseTens)
		f.start()
		time.Sleep(time.Minute)
		wantEqual(t, "acks", src.acked.len(), 13)
		wantText(t, f.problems("picky"), "the copy of the dead letters in "+s.store)
		point(t, s.store, mount)
		f.finish()
		wantEqual(t, "acks", src.acked.len(), 15)
		f.wantLetters(0, 10)
	})
}

// The test holds the backup's lock, which blocks a copy just as a store that does not answer would.
func TestStatusNamesAStoreThatHoldsUpDeadLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, b := newStateful(t, 0, t.TempDir(), topology.CheckpointEvery(time.Second)), newBroker(map[string][]int{"a": {1}})
		source := f.timed("source", b, true)
		f.alarms(source, topology.EventTime, nil)
		f.bolt("picky", source.Shuffle(), func(_ call, v int, _ ints) error {
			if v < 10 {
				return nil
			}
			return topology.Permanent(errors.New("no"))
		}, topology.Tasks(2))
		f.start()
		defer f.drain()
		after(15 * time.Second)
		lock := flock.New(filepath.Join(deadletter.Dir(f.dir), "backup"), flock.SetFlag(os.O_RDONLY))
		if err := lock.Lock(); err != nil {
			t.Fatal(err)
		}
		defer lock.Close()
		b.add("a", 10, 11, 12)
		for _, wait := range []time.Duration{5 * time.Second, 20 * time.Second} {
			after(wait)
			var text string
			for _, finding := range f.Diagnosis() {
				text += finding.Text + ". " + finding.Advice + "\n"
			}
			wantText(t, text, "for the checkpoint store to copy its dead letters. Fix the checkpoint store")
			if strings.Contains(text, "bottleneck") || strings.Contains(text, "for picky") || strings.Contains(text, "disk") {
				t.Errorf("the bolt or the disk is blamed:\n%s", text)
			}
		}
		wantEqual(t, "the error of unlocking", lock.Unlock(), nil)
		after(5 * time.Second)
		wantEqual(t, "problems", f.problems("picky"), "")
	})
}

func TestLettersThatWaitForTheStoreHoldUpOnlyTheCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, j := newSite(t), newJournal(5, false)
		f, _ := s.tally(j, 0, topology.CheckpointEvery(time.Second))
		f.start()
		defer f.drain()
		after(5 * time.Second)
		lock := flock.New(filepath.Join(deadletter.Dir(f.dir), "backup"), flock.SetFlag(os.O_RDONLY))
		if err := lock.Lock(); err != nil {
			t.Fatal(err)
		}
		defer lock.Close()
		// At the first barrier, one group of dead letters is being written and the next is being filled.
		for length := 25; length <= 105; length += 20 {
			j.growTo(length)
			after(400 * time.Millisecond)
		}
		after(5 * time.Second)
		wantEqual(t, "values processed", f.status("tally").Acked, 94)
		wantEqual(t, "values acked to the source", j.committed(), 5)

		wantEqual(t, "the error of unlocking", lock.Unlock(), nil)
		after(5 * time.Second)
		wantEqual(t, "values acked to the source at last", j.committed(), 105)
		f.wantLetters(0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100)
	})
}

func TestLettersThatWaitForTheStoreAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var calls atomic.Int64
		f.bolt("picky", f.spout("source", &source{n: 30_000}).Shuffle(), func(call, int, ints) error {
			calls.Add(1)
			return topology.Permanent(errors.New(strings.Repeat("x", 4000)))
		})
		f.start()
		time.Sleep(time.Minute)
		if n := calls.Load(); n > 5000 {
			t.Errorf("%d inputs were taken while the store was full", n)
		}
		f.cancel()
		wantError(t, <-f.result, "the store is full")
	}, topology.MaxDeadLetterBytes(10))
}

// stateless starts, on trial, a revision that has the same components and no state.
func (s *site) stateless(j *journal, number, accepted uint64) *fixture {
	f := s.fixture(1)
	source := topology.AddSpout(f.Topology, "source", func(_ context.Context, task topology.Task) (*journalReader, error) {
		j.mu.Lock()
		defer j.mu.Unlock()
		return &journalReader{j, task, maps.Collect(slices.All(j.acked[:]))}, nil
	})
	f.bolt("tally", source.Shuffle(), s.refuseTens)
	s.startRevision(f, number, accepted)
	return f
}

func TestFailedUpgradeWithoutStateUndoesItsLettersAndItsReplays(t *testing.T) {
	s, j := newSite(t), newJournal(15, false)
	f, _ := s.revision(j, 1, 1)
	f.awaitCommit(j)
	f.drain()

	j.growTo(35)
	f = s.stateless(j, 2, 1)
	poll.Until(t, "the trial's letters", func() bool { return len(f.letterIDs()) == 4 })
	wantEqual(t, "outcomes of a replay that fails", f.replay(), [...]uint64{0, 0, 4})
	s.fixed.Store(true)
	wantEqual(t, "outcomes of one that succeeds", f.replay(), [...]uint64{4, 0, 0})
	f.drain()

	f, k := s.revision(j, 1, 1)
	poll.Until(t, "the trial's input and replay", func() bool { return f.status("tally").Acked >= 22 })
	f.drain()
	k.want(t, 35)
	f.wantLetters()
	wantEqual(t, "left in the queue", f.queued(), 0)
}

func TestFailuresOfReplaysAndOfRetriesAreReportedApart(t *testing.T) {
	s, j := newSite(t), newJournal(4, false)
	f := s.fixture(1, topology.CheckpointEvery(5*time.Millisecond))
	f.tally(f.read(j, topology.MaxTries(2)), func(call, int, ints) error { return errors.New("no") })
	s.startRevision(f, 1, 1)
	f.awaitCommit(j)
	wantEqual(t, "outcomes", f.replay(), [...]uint64{0, 0, 4})
	f.drain()
	var tries, retries, replays uint64
	for _, r := range f.rig.Tasks() {
		if r.GetComponent() == "tally" {
			tries += r.GetFailed() + r.GetDeadLettered()
			retries, replays = retries+r.GetRetryFailures(), replays+r.GetReplayFailures()
		}
	}
	wantEqual(t, "tries, retries and replays", [...]uint64{tries, retries, replays}, [...]uint64{16, 4, 8})
}

// aliased is a position whose partition has another name in each run.
type aliased struct {
	run  string
	next int64
}

func (a aliased) Position() topology.Position {
	return topology.Position{Partition: a.run, Next: a.next}
}
func (aliased) StableName() string { return "all" }

type aliasedSpout struct{ at aliased }

func (s *aliasedSpout) Next(context.Context) (int, aliased, error) {
	if s.at.next == 2 {
		return 0, aliased{}, io.EOF
	}
	s.at.next++
	return 10, s.at, nil
}

func (*aliasedSpout) Ack(aliased) {}

func TestLetterKeepsItsIDUnderAnotherNameOfItsPartition(t *testing.T) {
	s := newSite(t)
	for _, run := range []string{"first", "second"} {
		f := s.fixture(0)
		source := topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (*aliasedSpout, error) {
			return &aliasedSpout{aliased{run: run}}, nil
		})
		f.bolt("picky", source.Shuffle(), s.refuseTens)
		f.run()
		f.wantLetters(10, 10)
	}
}

func TestReplayThatFailsOrIsLateLeavesTheTopologyHealthy(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var fixed atomic.Bool
		at := func(v int) time.Time { return time.Unix(int64(v)*60, 0) }
		source := topology.AddSpout(f.Topology, "values", spout.Values(upTo(100)...), topology.Watermarks(at, 0))
		checked := f.bolt("check", source.Shuffle(), func(c call, v int, out ints) error {
			if v < 25 || v < 50 && !fixed.Load() {
				return topology.Permanent(errors.New("no"))
			}
			return pass(c, v, out)
		})
		window.Count(f.Topology, "count", window.Timed(checked, func(int) int { return 0 }, at), window.Tumbling(time.Minute))
		f.read(newJournal(0, false)) // keeps the topology running
		f.start()
		after(10 * time.Minute)
		fixed.Store(true)
		wantEqual(t, "outcomes", f.replay(), [...]uint64{0, 25, 25})
		for range 3 {
			after(4 * time.Second)
			for _, finding := range f.Diagnosis() {
				if finding.GetState() >= topov1.HealthState_HEALTH_STATE_DEGRADED {
					t.Error(finding)
				}
			}
		}
		f.drain()
	})
}
