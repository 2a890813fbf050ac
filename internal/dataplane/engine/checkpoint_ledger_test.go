package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLedgerAcksOnlyWhatACommittedCheckpointCovers(t *testing.T) {
	w, spouts, _ := wideWorker(t, 1, shuffled)
	l := newLedger[int, string](spouts[0])
	var acked []string
	instance := SpoutInstance[int, string]{
		Ack:    func(id string) { acked = append(acked, id) },
		Resume: func(context.Context, map[string]int64) (map[string]int64, error) { return nil, nil },
	}
	if err := l.resume(t.Context(), &instance); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		name      string
		emit      string // each word is a partition's letter and a position
		positions string // at the barrier
		abandoned bool   // the checkpoint is not committed
		parkedFor int64
		acked     string
	}{
		{name: "the last id of each partition", emit: "a1 a2 b1", positions: "a2 b1", acked: "a2 b1"},
		{name: "nothing new", positions: "a2 b1"},
		{name: "an abandoned checkpoint", emit: "a3", positions: "a3 b1", abandoned: true},
		{name: "its successor", emit: "b2", positions: "a3 b2", acked: "a3 b2"},
		{name: "an input is parked", emit: "a4", positions: "a4 b2", parkedFor: 1},
		{name: "it is still parked", emit: "a5", positions: "a5 b2", parkedFor: 2},
		{name: "only a later input is parked", emit: "a6", positions: "a6 b2", parkedFor: 1, acked: "a4 a5"},
		{name: "none is parked", positions: "a6 b2", acked: "a6"},
	} {
		acked = nil
		for id := range strings.FieldsSeq(step.emit) {
			if err := l.advance(Position{id[:1], int64(id[1] - '0')}, id); err != nil {
				t.Fatal(err)
			}
			instance.Ack(id) // the tree is complete, which must not reach the source
		}
		p := l.cut().Positions
		if !step.abandoned {
			w.parkedFor.Store(step.parkedFor)
			l.commit()
		}
		slices.Sort(acked)
		if got := fmt.Sprintf("a%d b%d", p["a"].Next, p["b"].Next); got != step.positions || strings.Join(acked, " ") != step.acked {
			t.Fatalf("%s: the checkpoint has %s, and the source got acks for %v", step.name, got, acked)
		}
	}
	if l.advance(Position{"a", 6}, "again") == nil {
		t.Error("a position that does not grow was accepted")
	}
	instance.Resume = func(context.Context, map[string]int64) (map[string]int64, error) {
		return map[string]int64{"a": 5}, nil
	}
	if err := l.resume(t.Context(), &instance); !IsPermanent(err) {
		t.Errorf("resuming before the checkpoint returned %v", err)
	}
}
