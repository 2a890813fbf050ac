package topology_test

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/topology"
)

// tallyUpTo runs a tally standalone until it has the values below n, and returns its log.
func tallyUpTo(t *testing.T, store string, n int) (*tally, string, error) {
	var log bytes.Buffer
	f := &fixture{t: t, Topology: topology.New("test", topology.DataDir(store), topology.CheckpointEvery(time.Hour),
		topology.Logger(slog.New(slog.NewTextHandler(&log, nil))))}
	k, _ := f.tally(f.read(newJournal(n, true)), nil)
	err := topology.Run(t.Context(), f.Topology)
	return k, log.String(), err
}

func objectsIn(t *testing.T, store, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(store, "test", "checkpoints", pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("the store has no %s: %v", pattern, err)
	}
	return paths
}

func TestADamagedCheckpointIsNamedAndTheOneBeforeIsUsed(t *testing.T) {
	cut := func(data []byte) []byte { return data[:len(data)/2] }
	flip := func(data []byte) []byte { data[len(data)-3] ^= 1; return data }
	for _, tc := range []struct {
		objects, want string
		damage        func([]byte) []byte
	}{
		{"*.part", "fails its checksum", flip},
		{"*.part", "bytes, and should have", cut},
		{"*.part", "is missing", nil},
		{"*.checkpoint", "cut short or fails its checksum", flip},
		{"*.checkpoint", "cut short or fails its checksum", cut},
		{"*.checkpoint", "does not start as", func(data []byte) []byte { return make([]byte, len(data)) }},
	} {
		store := t.TempDir()
		for _, n := range []int{200, 400} {
			if _, _, err := tallyUpTo(t, store, n); err != nil {
				t.Fatal(err)
			}
		}
		paths := objectsIn(t, store, tc.objects)
		latest := paths[len(paths)-1]
		data, err := os.ReadFile(latest)
		if err == nil && tc.damage == nil {
			err = os.Remove(latest)
		} else if err == nil {
			err = os.WriteFile(latest, tc.damage(data), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		k, log, err := tallyUpTo(t, store, 600)
		if err != nil {
			t.Fatal(err)
		}
		k.want(t, 600)
		wantText(t, log, "damaged checkpoint", tc.want, "was restored instead")
	}
}

func TestATopologyWithOnlyDamagedCheckpointsDoesNotStart(t *testing.T) {
	store := t.TempDir()
	if _, _, err := tallyUpTo(t, store, 200); err != nil {
		t.Fatal(err)
	}
	for _, path := range objectsIn(t, store, "*.checkpoint") {
		if err := os.Truncate(path, 30); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 { // the first refusal must not make the second a first run
		k, _, err := tallyUpTo(t, store, 400)
		wantError(t, err, "no checkpoint can be restored", "damaged", filepath.Join(store, "test", "checkpoints"))
		wantEqual(t, "keys", len(k.seen), 0)
	}
}

func TestStateSurvivesAChangeOfItsFields(t *testing.T) {
	store := t.TempDir()
	if _, _, err := tallyUpTo(t, store, 97*3); err != nil {
		t.Fatal(err)
	}
	type later struct {
		Note string
		N    int64
	}
	changed := topology.NewState[int, later]("totals")
	f := newStateful(t, 0, store, topology.Forget("tally/totals/Sum"))
	var got later
	f.bolt("tally", byKey(f.read(newJournal(97*3+1, true))), func(c call, v int, _ ints) error {
		got, _ = changed.Get(c, keyOf(v))
		return nil
	}, topology.Keep(changed))
	f.run()
	wantEqual(t, "the value", got, later{N: 3})
}

func TestAProgramThatDoesNotFitItsCheckpointIsRefused(t *testing.T) {
	store := t.TempDir()
	if _, _, err := tallyUpTo(t, store, 10); err != nil {
		t.Fatal(err)
	}
	run := func(declare func(*fixture, ints), settings ...topology.Setting) error {
		f := newStateful(t, 0, store, settings...)
		declare(f, f.read(newJournal(20, true)))
		return topology.Run(t.Context(), f.Topology)
	}
	renamed := func(f *fixture, in ints) { f.bolt("sum", byKey(in), pass, topology.Keep(totals)) }
	wantError(t, run(renamed), `has the state "tally/totals"`, `and not the state "sum/totals"`, `Forget("tally/totals")`)
	wantError(t, run(func(f *fixture, in ints) {
		f.bolt("tally", byKey(in), pass, topology.Keep(topology.NewState[int, string]("totals")))
	}), `state "totals" of tally cannot be restored`, "does not fit string")
	wantError(t, run(func(f *fixture, in ints) {
		f.bolt("tally", topology.Fields(in, func(int) string { return "" }), pass,
			topology.Keep(topology.NewState[string, total]("totals")))
	}), "as values by integer, and the program declares values by string")

	k, _, err := tallyUpTo(t, store, 200)
	k.want(t, 200)
	if err != nil {
		t.Fatal(err)
	}
	if err := run(renamed, topology.Forget("tally")); err != nil {
		t.Fatal(err)
	}
}

func TestASupersededWorkerCannotCommit(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	start := func(epoch uint64, j *journal) (*fixture, *tally) {
		f := newStateful(t, 1, store)
		k, _ := f.tally(f.read(j), nil)
		f.startRig(rig.Config{Amend: func(o *privatepb.Orders) { o.Epoch, o.ClusterId = epoch, "one" }})
		return f, k
	}
	oldJournal, newJournal := newJournal(100, false), newJournal(200, false)
	old, _ := start(1, oldJournal)
	old.awaitCommit(oldJournal)
	successor, k := start(2, newJournal)
	poll.Until(t, "the successor's checkpoint", func() bool { return newJournal.committed() == 200 })

	oldJournal.growTo(150)
	wantError(t, old.rig.Wait(0), "another run has taken the checkpoints over")
	wantEqual(t, "values that the old worker acked", oldJournal.committed(), 100)
	old.rig.Restart(0)
	wantError(t, old.rig.Wait(0), "epoch 2 has the checkpoints")

	newJournal.growTo(300)
	successor.awaitCommit(newJournal)
	successor.drain()
	k.want(t, 300)
}

// point sets a link in one step, or a checkpoint could make a folder in its place meanwhile.
func point(t *testing.T, link, to string) {
	t.Helper()
	if err := errors.Join(os.Symlink(to, link+".new"), os.Rename(link+".new", link)); err != nil {
		t.Fatal(err)
	}
}

func TestAnOutageOfTheStoreIsShownAndHoldsOnlyTheAcks(t *testing.T) {
	t.Parallel()
	folder, store := t.TempDir(), filepath.Join(t.TempDir(), "store")
	point(t, store, folder)
	f, j := newStateful(t, 2, store), newJournal(100, false)
	k, out := f.tally(f.read(j), pass, topology.Tasks(2))
	got := f.collect("sink", out.Shuffle())
	f.start()
	f.awaitCommit(j)

	file := store + ".file"
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	point(t, store, file)
	j.growTo(200)
	poll.Until(t, "the problem", func() bool {
		return got.len() == 200 && strings.Contains(f.workerProblems(), "checkpoint store: ")
	})
	wantEqual(t, "values acked", j.committed(), 100)
	point(t, store, folder)
	f.awaitCommit(j)
	f.drain()
	k.want(t, 200)
}

func TestAWorkerThatLosesTheStoresMountSpoilsNoCheckpoint(t *testing.T) {
	t.Parallel()
	shared, local, links := t.TempDir(), t.TempDir(), t.TempDir()
	mount := filepath.Join(links, "mount") // worker 1 reaches the store through it
	point(t, mount, shared)
	f, j := newFixture(t, 2, topology.CheckpointEvery(5*time.Millisecond)), newJournal(100, false)
	k, _ := f.tally(f.read(j), nil, topology.Tasks(2))
	f.startRig(rig.Config{Amend: func(o *privatepb.Orders) {
		o.Checkpoints = &privatepb.CheckpointOrders{Store: []string{shared, mount}[o.GetWorker()]}
	}})
	f.awaitCommit(j)

	point(t, mount, local)
	j.growTo(200)
	poll.Until(t, "the problem", func() bool { return strings.Contains(f.workerProblems(), "Mount the store again") })
	if j.committed() == 200 {
		t.Error("values were acked whose state is not in the store")
	}
	point(t, mount, shared)
	f.awaitCommit(j)
	f.drain()
	k.want(t, 200)
}

func (f *fixture) workerProblems() string {
	var text strings.Builder
	for _, r := range f.rig.Reports() {
		for _, p := range r.Problems {
			text.WriteString(p.Subject + ": " + p.Error + "\n")
		}
	}
	return text.String()
}
