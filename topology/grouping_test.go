package topology_test

import (
	"context"
	"slices"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/encoding/keygroup"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/topology"
)

const leafTasks = 3

// byTask adds a bolt, and returns what each of its tasks gets.
func (f *fixture) byTask(name string, in topology.Input[int]) *[leafTasks][]int {
	got := new([leafTasks][]int)
	f.bolt(name, in, func(c call, v int, _ ints) error {
		i := c.Task().Index()
		got[i] = append(got[i], v)
		return nil
	}, topology.Tasks(leafTasks))
	return got
}

func those(n int, keep func(int) bool) []int {
	return slices.DeleteFunc(upTo(n), func(v int) bool { return !keep(v) })
}

func TestGroupings(t *testing.T) {
	type key struct {
		Kind string
		N    int
	}
	keyOf := func(v int) key { return key{"k", v % 50} }
	hash, err := keygroup.Hasher[key]()
	if err != nil {
		t.Fatal(err)
	}
	everywhere(t, func(t *testing.T, f *fixture) {
		const n = 3000
		src := &source{n: n}
		s := f.bolt("sender", f.spout("source", src).Shuffle(), func(c call, v int, out ints) error {
			out.EmitDirect(c, v/10%c.Task().CountOf("direct"), v)
			return nil
		})
		shuffle, all, global := f.byTask("shuffle", s.Shuffle()), f.byTask("all", s.All()), f.byTask("global", s.Global())
		direct, fields := f.byTask("direct", s.Direct()), f.byTask("fields", topology.Fields(s, keyOf))
		partial := f.byTask("partial", topology.PartialKey(s, func(int) string { return "hot" }))
		custom := f.byTask("custom", s.Custom(func(v, tasks int, to []int) []int {
			for task := range min(v%4, tasks) {
				to = append(to, task)
			}
			return to
		}))
		f.run(src)

		var shares []int
		for i := range leafTasks { // the wanted lists are in order, so this checks the order too
			wantEqual(t, "shuffle's share", len(shuffle[i]), n/leafTasks)
			wantInts(t, "all", all[i], upTo(n))
			wantInts(t, "global", global[i], those(n, func(int) bool { return i == 0 }))
			wantInts(t, "direct", direct[i], those(n, func(v int) bool { return v/10%leafTasks == i }))
			wantInts(t, "custom", custom[i], those(n, func(v int) bool { return v%4 > i }))
			wantInts(t, "fields", fields[i], those(n, func(v int) bool {
				k := keyOf(v)
				return keygroup.Owner(keygroup.Of(hash(&k)), leafTasks) == i
			}))
			shares = append(shares, len(partial[i]))
		}
		wantInts(t, "shuffle", sorted(slices.Concat(shuffle[:]...)), upTo(n))
		wantInts(t, "partial key's shares", sorted(shares), []int{0, n / 2, n / 2})
	})
}

func TestLocalOrShuffleLeavesTheWorkerOnlyIfItMust(t *testing.T) {
	f, src := newFixture(t, 2), &source{n: 300}
	s := f.spout("source", src)
	near, far := f.byTask("near", s.LocalOrShuffle()), f.byTask("far", s.LocalOrShuffle())
	f.startRig(rig.Config{Place: func(component string, index int) int {
		if component == "far" || component == "near" && index == 1 {
			return 1
		}
		return 0
	}})
	poll.Until(t, "the acks", func() bool { return src.acked.len() == src.n })
	f.drain()
	wantInts(t, "near", []int{len(near[0]), len(near[1]), len(near[2])}, []int{150, 0, 150})
	wantInts(t, "far", []int{len(far[0]), len(far[1]), len(far[2])}, []int{100, 100, 100})
}

func TestWrongEmitsAreNamed(t *testing.T) {
	wrong := map[string]func(c call, out, foreign ints){
		"emit with EmitDirect":                   func(c call, out, _ ints) { out.Emit(c, 1) },
		`task 1 of "leaf", whose tasks are 0 to`: func(c call, out, _ ints) { out.EmitDirect(c, 1, 1) },
		"a stream that is not its own":           func(c call, _, foreign ints) { foreign.Emit(c, 1) },
	}
	for want, emit := range wrong {
		inBubble(t, func(t *testing.T, f *fixture) {
			s := f.spout("source", &source{n: 1})
			out := f.bolt("sender", s.Shuffle(), func(c call, _ int, out ints) error { emit(c, out, s); return nil })
			f.collect("leaf", out.Direct())
			f.run()
			letters, _ := f.letters()
			wantText(t, letters[0].Error, want)
		})
	}
}

type (
	label struct {
		Text string
		Tags map[string][]byte
	}
	sides struct {
		Numbers ints
		Labels  topology.Stream[label]
	}
	// recombine takes two streams of different types.
	recombine struct{ sum *int }
)

func (r recombine) Execute(_ call, v int, _ none) error { *r.sum += v; return nil }

func (r recombine) Label(_ call, l label, _ none) error {
	*r.sum += 1000 * (len(l.Text) + len(l.Tags["t"]))
	return nil
}

func TestNamedStreamsAndFurtherInputs(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		src, sum := &source{n: 10}, 0
		out := topology.AddBolt(f.Topology, "split", f.spout("source", src).Shuffle(), bolt.Func(func(c call, v int, out sides) error {
			if v%2 == 0 {
				out.Numbers.Emit(c, v)
			} else {
				out.Labels.Emit(c, label{"odd", map[string][]byte{"t": {1}}})
			}
			return nil
		}))
		topology.AddBolt(f.Topology, "recombine", out.Numbers.Shuffle(),
			func(context.Context, topology.Task) (recombine, error) { return recombine{&sum}, nil },
			topology.AlsoInput(topology.Merge(out.Labels.Shuffle(), out.Labels.All()), recombine.Label))
		f.run(src)
		wantEqual(t, "sum", sum, 2+4+6+8+2*5*4000)
	})
}
