package tail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

func (r *rig) spout() *spout {
	f, err := newFollower(r.cfg, r.state, r, time.Now)
	r.must(err)
	return newSpout(f)
}

func TestChangesAreSeenWithoutPolling(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths, r.cfg.Poll = []string{r.path("**/*.log")}, time.Hour
	r.append("a.log", "0\n")
	r.append("empty.log", "")
	r.append("store/target", "")
	r.must(os.Symlink("store/target", r.path("link.log")))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	s := r.spout()
	defer s.Close()
	for i, next := range []string{"a.log", "b.log", "new/deep/c.log", "empty.log", "store/target", "a.log"} {
		line, receipt, err := s.Next(ctx)
		r.must(err)
		if line.Text != fmt.Sprint(i) {
			t.Fatalf("record %d is %+v", i, line)
		}
		s.Ack(receipt)
		r.append(next, fmt.Sprintln(i+1))
	}
}

func TestWhatWasReadAheadAndNotEmittedComesAgain(t *testing.T) {
	r := newRig(t)
	r.cfg.StopAtEnd = true
	var want, got []string
	for i := range 50_000 {
		want = append(want, fmt.Sprint(i))
	}
	r.append("a", strings.Join(want, "\n")+"\n")
	for _, most := range []int{1, 20_000, len(want)} {
		s := r.spout()
		for range most {
			line, receipt, err := s.Next(t.Context())
			if errors.Is(err, io.EOF) {
				break
			}
			r.must(err)
			got = append(got, line.Text)
			s.Ack(receipt)
		}
		r.must(s.Close())
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d records, want each of %d once", len(got), len(want))
	}
}

func TestInATopology(t *testing.T) {
	r := newRig(t)
	r.cfg.StopAtEnd = true
	var got []Record
	for _, text := range []string{"first\n", "second\n"} {
		r.append("a", text)
		topo := topology.New("t", topology.DataDir(r.state), topology.Logger(r.Logger()))
		topology.AddBolt(topo, "take", topology.AddSpout(topo, "tail", Spout(r.cfg)).Shuffle(),
			bolt.Sink(func(_ *topology.Context, line Record) error { got = append(got, line); return nil }))
		r.must(topology.Run(t.Context(), topo))
	}
	r.wantTexts(got, "first", "second")
}

func TestAnEmptyStoreBehindPositionsThatStateHasCountedIsRefused(t *testing.T) {
	r := newRig(t)
	r.cfg.StopAtEnd = true
	run := func(store string, opts ...topology.Option) (got []Record, err error) {
		topo := topology.New("t", topology.DataDir(r.state), topology.Checkpoints(store), topology.Logger(r.Logger()))
		lines := topology.Fields(topology.AddSpout(topo, "tail", Spout(r.cfg)), func(Record) int { return 0 })
		topology.AddBolt(topo, "take", lines,
			bolt.Sink(func(_ *topology.Context, line Record) error { got = append(got, line); return nil }), opts...)
		err = topology.Run(t.Context(), topo)
		return got, err
	}
	keep, store, empty := topology.Keep(topology.NewState[int, int]("n")), t.TempDir(), t.TempDir()
	reads := func(store string, opts []topology.Option, want ...string) {
		t.Helper()
		got, err := run(store, opts...)
		r.must(err)
		r.wantTexts(got, want...)
	}
	stateful := []topology.Option{keep}
	r.append("a", "first\n")
	reads(store, stateful, "first")
	r.append("a", "second\n")
	var refusal error
	for range 2 {
		if _, refusal = run(empty, keep); refusal == nil || !strings.Contains(refusal.Error(), empty+"/t/checkpoints has none") {
			t.Fatalf("a run with an empty store gives %v", refusal)
		}
	}
	reads(store, stateful, "second")

	_, advice, _ := strings.Cut(refusal.Error(), "delete ")
	path, _, _ := strings.Cut(advice, ":")
	r.must(os.Remove(path))
	reads(empty, stateful, "first", "second")

	r.append("a", "third\n") // once a run without state has moved the positions, they seed any store
	reads(empty, nil, "third")
	r.append("a", "fourth\n")
	reads(t.TempDir(), stateful, "fourth")
}
