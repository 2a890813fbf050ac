package topology_test

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

type plain struct{}

func (plain) Execute(call, int, none) error { return nil }

type wrongTick struct{ plain }

func (wrongTick) Tick(call) {}

type pointerClose struct{ plain }

func (*pointerClose) Close() error { return nil }

type wrongClose struct{ *sourceInstance }

func (wrongClose) Close() {}

func zero[B any](context.Context, topology.Task) (b B, _ error) { return b, nil }

func emits[Out any]() topology.BoltFactory[int, Out] {
	return bolt.Func(func(call, int, Out) error { return nil })
}

func TestMistakesAreNamedWithTheirFix(t *testing.T) {
	type topo = *topology.Topology
	option := func(o ...topology.Option) func(topo, ints) {
		return func(t topo, s ints) { topology.AddBolt(t, "b", s.Shuffle(), zero[plain], o...) }
	}
	input := func(of func(ints) topology.Input[int]) func(topo, ints) {
		return func(t topo, s ints) { topology.AddBolt(t, "b", of(s), zero[plain]) }
	}
	cases := []struct {
		add  func(topo, ints)
		want []string
	}{
		{func(t topo, s ints) { topology.AddBolt(t, "../x", s.Shuffle(), zero[plain]) }, []string{`"../x" is not allowed`}},
		{func(t topo, s ints) { topology.AddBolt(t, "S", s.Shuffle(), zero[plain]) }, []string{`bolt "S"`, "another component"}},
		{func(t topo, s ints) { topology.AddBolt(t, "b", s.Shuffle(), zero[wrongTick]) }, []string{"Tick", "make it a func(*topology.Context"}},
		{func(t topo, s ints) { topology.AddBolt(t, "b", s.Shuffle(), zero[pointerClose]) }, []string{"Close", "pointer receiver"}},
		{func(t topo, _ ints) { topology.AddSpout(t, "x", zero[wrongClose]) }, []string{`spout "x"`, "make it a func() error"}},
		{func(t topo, _ ints) { topology.AddSpout(t, "x", topology.SpoutFactory[int, int](nil)) }, []string{"factory is nil"}},
		{func(t topo, _ ints) { topology.AddSpout(t, "x", spout.Values(struct{ Done chan int }{})) }, []string{`spout "x"`, "Done"}},
		{func(t topo, _ ints) { topology.AddSpout(t, "x", spout.Values(struct{ secret int }{})) }, []string{"secret", "export"}},
		{func(t topo, _ ints) { topology.AddSpout(t, "x", spout.Values(1), topology.TickEvery(time.Second)) }, []string{"is for bolts"}},
		{func(t topo, s ints) { topology.AddBolt(t, "b", s.Shuffle(), emits[string]()) }, []string{"struct of streams"}},
		{func(t topo, s ints) { topology.AddBolt(t, "b", s.Shuffle(), emits[*ints]()) }, []string{"struct of streams"}},
		{func(t topo, s ints) { topology.AddBolt(t, "b", s.Shuffle(), emits[struct{ hidden ints }]()) }, []string{"field hidden"}},
		{option(topology.Tasks(0)), []string{`bolt "b"`, "Tasks(0)", "use 1 to"}},
		{option(topology.TickEvery(5)), []string{"5ns", "too short"}},
		{option(topology.TickEvery(time.Second)), []string{"TickEvery needs a method Tick"}},
		{option(topology.MaxPending(5)), []string{"is for spouts"}},
		{option(topology.OnHost(nil), topology.OnEachHost(nil)), []string{"placed twice"}},
		{option(topology.AlsoInput(topology.Input[label]{}, recombine.Label)), []string{"method of topology_test.recombine"}},
		{input(func(ints) topology.Input[int] { return topology.Merge[int]() }), []string{"input is empty"}},
		{input(func(ints) topology.Input[int] { return ints{}.All() }), []string{"did not return"}},
		{input(func(ints) topology.Input[int] {
			return topology.AddSpout(topology.New("other"), "s", spout.Values(1)).All()
		}), []string{"for this topology"}},
		{func(t topo, s ints) {
			topology.AddBolt(t, "b", s.Shuffle(), zero[plain], topology.AlsoInput(s.All(), plain.Execute))
		}, []string{"read the stream once"}},
		{input(ints.Direct), []string{"use Custom"}},
		{input(func(s ints) topology.Input[int] { return s.Custom(nil) }), []string{"no function"}},
		{input(func(s ints) topology.Input[int] { return topology.Fields(s, func(int) float64 { return 0 }) }), []string{"key", "float64"}},
	}
	for _, tc := range cases {
		t.Run(tc.want[len(tc.want)-1], func(t *testing.T) {
			topo := topology.New("t")
			tc.add(topo, topology.AddSpout(topo, "s", spout.Values(1)))
			_, err := topo.Graph()
			wantError(t, err, tc.want...)
			wantError(t, topology.Run(t.Context(), topo), tc.want...)
		})
	}
	wantError(t, topology.Run(t.Context(), topology.New("empty")), "no spout")
}

func TestMethodsBehindAnInterfaceAreCheckedAtTheStart(t *testing.T) {
	f := newFixture(t, 0)
	f.bolt("b", f.spout("source", &source{}).Shuffle(), pass, topology.TickEvery(time.Second))
	wantError(t, topology.Run(t.Context(), f.Topology), "b[0] cannot start", "TickEvery needs a method Tick")
}

func TestFingerprintCoversTheWiringAndNotTheTaskCounts(t *testing.T) {
	fingerprint := func(group func(ints) topology.Input[int], add func(*topology.Topology, topology.Input[int])) string {
		topo := topology.New("t")
		add(topo, group(topology.AddSpout(topo, "s", spout.Values(1))))
		g, err := topo.Graph()
		if err != nil {
			t.Fatal(err)
		}
		return g.Fingerprint
	}
	withTasks := func(n int) func(*topology.Topology, topology.Input[int]) {
		return func(t *topology.Topology, in topology.Input[int]) {
			topology.AddBolt(t, "b", in, emits[ints](), topology.Tasks(n))
		}
	}
	base := fingerprint(ints.Shuffle, withTasks(1))
	wantEqual(t, "same with more tasks", fingerprint(ints.Shuffle, withTasks(9)) == base, true)
	wantEqual(t, "same with another grouping", fingerprint(ints.All, withTasks(1)) == base, false)
	wantEqual(t, "same with another type", fingerprint(ints.Shuffle, func(t *topology.Topology, in topology.Input[int]) {
		topology.AddBolt(t, "b", in, emits[topology.Stream[string]]())
	}) == base, false)
}

func TestTaskKeepsItsIDAndFolderAndTwoRunsDoNotShareThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids, dirs list[string]
		run := func(ctx context.Context, dataDir string) error {
			topo := topology.New("t", topology.DataDir(dataDir), topology.Logger(slog.New(slog.DiscardHandler)))
			topology.AddSpout(topo, "s", func(_ context.Context, task topology.Task) (*sourceInstance, error) {
				id, idErr := task.ID()
				dir, dirErr := task.Dir()
				ids.add(id)
				dirs.add(dir)
				return &sourceInstance{source: &source{endless: true}}, errors.Join(idErr, dirErr)
			})
			return topology.Run(ctx, topo)
		}
		here, there := t.TempDir(), t.TempDir()
		ctx, cancel := context.WithCancel(t.Context())
		first := make(chan error)
		go func() { first <- run(ctx, here) }()
		synctest.Wait()
		wantError(t, run(ctx, here), "another run is using")
		cancel()
		if err := errors.Join(<-first, run(ctx, here), run(ctx, there)); err != nil {
			t.Fatal(err)
		}
		wantEqual(t, "id after a restart", ids.all()[2], ids.all()[0])
		wantEqual(t, "same id in another folder", ids.all()[3] == ids.all()[0], false)
		wantEqual(t, "folder", dirs.all()[2], filepath.Join(here, "t", "components", "s"))
	})
}

func TestRunThatStoresNothingLeavesNothing(t *testing.T) {
	f := newFixture(t, 0)
	f.collect("leaf", f.spout("source", &source{n: 3}).Shuffle())
	f.run()
	if _, err := os.Stat(f.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is there: %v", err)
	}
}
