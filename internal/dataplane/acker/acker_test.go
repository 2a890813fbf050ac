package acker

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// attempt is the naive twin of a tree: it lists its tuples whose acks have not arrived.
type attempt struct {
	open map[*modelTuple]bool
	live bool
}

type modelTuple struct {
	anchors  []Anchor
	children uint64
}

type modelAck struct {
	Anchor
	of *modelTuple
}

// Whatever the shapes of the trees, the joins between them, the failures and the order in which acks arrive, a tree
// completes exactly when the last of its tuples' acks has arrived.
func TestSlabAgreesWithNaiveTrees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spout := rapid.IntRange(0, MaxSpouts-1).Draw(t, "spout")
		slab := New(spout, rapid.Uint32().Draw(t, "incarnation"))
		edges := Edges(rapid.Uint64().Draw(t, "seed"))
		attempts := map[Root]*attempt{}
		var inFlight []*modelTuple
		var acks []modelAck
		var failed []int

		deliver := func(anchors []Anchor) {
			tuple := &modelTuple{anchors: anchors}
			inFlight = append(inFlight, tuple)
			for _, a := range anchors {
				attempts[a.Root].open[tuple] = true
			}
		}
		apply := func(a Anchor) {
			model := attempts[a.Root]
			want := model.live && len(model.open) == 0
			if got := slab.Ack(a.Root, a.Edges); got != want {
				t.Fatalf("complete = %v, with %d tuples open and live = %v", got, len(model.open), model.live)
			}
			if want {
				model.live = false
				slab.Release(a.Root.Slot())
			}
		}
		begin := func(slot int) {
			root := slab.Begin(slot)
			if root == 0 || root.Spout() != spout || root.Slot() != slot || attempts[root] != nil {
				t.Fatalf("root %x for slot %d of spout %d is wrong, or used before", root, slot, spout)
			}
			attempts[root] = &attempt{open: map[*modelTuple]bool{}, live: true}
			var sum uint64
			for range rapid.IntRange(0, 3).Draw(t, "deliveries") {
				edge := edges.Next()
				sum ^= edge
				deliver([]Anchor{{root, edge}})
			}
			apply(Anchor{root, sum})
		}
		finish := func(i int) {
			tuple := inFlight[i]
			inFlight = slices.Delete(inFlight, i, i+1)
			for _, a := range tuple.anchors {
				acks = append(acks, modelAck{Anchor{a.Root, a.Edges ^ tuple.children}, tuple})
			}
		}
		arrive := func(i int) {
			ack := acks[i]
			acks = slices.Delete(acks, i, i+1)
			delete(attempts[ack.Root].open, ack.of)
			apply(ack.Anchor)
		}
		pick := func(t *rapid.T, n int) int {
			if n == 0 {
				t.Skip("nothing to pick")
			}
			return rapid.IntRange(0, n-1).Draw(t, "which")
		}

		t.Repeat(map[string]func(*rapid.T){
			"root":   func(*rapid.T) { begin(slab.Reserve()) },
			"finish": func(t *rapid.T) { finish(pick(t, len(inFlight))) },
			"arrive": func(t *rapid.T) { arrive(pick(t, len(acks))) },
			"emit": func(t *rapid.T) {
				var parents []Parent
				for range rapid.IntRange(1, 4).Draw(t, "anchors") { // the same one may come twice
					p := inFlight[pick(t, len(inFlight))]
					parents = append(parents, Parent{p.anchors, &p.children})
				}
				for range rapid.IntRange(1, 3).Draw(t, "deliveries") {
					deliver(edges.Join(nil, parents))
				}
			},
			"fail": func(t *rapid.T) {
				root := slices.Sorted(maps.Keys(attempts))[pick(t, len(attempts))]
				if got := slab.Fail(root); got != attempts[root].live {
					t.Fatalf("Fail = %v", got)
				} else if got {
					attempts[root].live = false
					failed = append(failed, root.Slot())
				}
			},
			"replay": func(t *rapid.T) {
				i := pick(t, len(failed))
				begin(failed[i])
				failed = slices.Delete(failed, i, i+1)
			},
			"": func(t *rapid.T) {
				live := maps.Clone(attempts)
				maps.DeleteFunc(live, func(_ Root, a *attempt) bool { return !a.live })
				if got, want := slices.Sorted(slab.Live()), slices.Sorted(maps.Keys(live)); !slices.Equal(got, want) {
					t.Fatalf("live = %x, want %x", got, want)
				}
			},
		})

		for len(inFlight) > 0 {
			finish(0)
		}
		for len(acks) > 0 {
			arrive(pick(t, len(acks)))
		}
		if slab.Len() != len(failed) {
			t.Fatalf("%d slots are reserved, and only %d roots await a replay", slab.Len(), len(failed))
		}
	})
}

func TestAckForAnEarlierProcessIsIgnored(t *testing.T) {
	before, after := New(3, 100), New(3, 2_000_000)
	old := before.Begin(before.Reserve())
	beyond := before.Begin(before.Reserve())
	root := after.Begin(after.Reserve())
	after.Ack(root, 7)
	if after.Ack(old, 7) || after.Fail(old) || after.Ack(beyond, 7) {
		t.Error("the old process's root was taken for the new one's")
	}
	if !after.Ack(root, 7) {
		t.Error("the stale ack changed the tree")
	}
}

func TestEdgeIsNeverZero(t *testing.T) {
	var e Edges
	e -= 0x9e3779b97f4a7c15 // the one state whose next output is zero
	if e.Next() == 0 {
		t.Error("got a zero edge id")
	}
}
