package recovery_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/storage/objects"
	"github.com/topo/topo/topology"
)

// numbers gives 1, 2 and so on, up to a limit.
type numbers struct {
	ticks
	limit int64
}

func (s *numbers) Next(ctx context.Context) (int64, topology.Position, error) {
	if s.next >= s.limit {
		<-ctx.Done()
		return 0, topology.Position{}, ctx.Err()
	}
	return s.ticks.Next(ctx)
}

// A submission lists the numbers up to its limit in its state, but for those that it refuses.
type submission struct {
	name, data, store string
	from, deployment  string
	limit             int64
	refuses           []int64
}

type running struct {
	*recovery.Worker
	t       *testing.T
	letters string
	state   atomic.Value
	ended   chan error
}

func (s submission) startPlan(t *testing.T) *running {
	t.Helper()
	dir, quiet := filepath.Join(s.data, s.name), slog.New(slog.DiscardHandler)
	r := &running{t: t, letters: deadletter.Dir(dir), ended: make(chan error, 1)}
	top, taken := topology.New(s.name), topology.NewState[int, []int64]("taken")
	in := topology.AddSpout(top, "in", func(context.Context, topology.Task) (*numbers, error) {
		return &numbers{limit: s.limit}, nil
	})
	topology.AddBolt(top, "list", topology.Fields(in, func(int64) int { return 0 }),
		bolt.Sink(func(c *topology.Context, n int64) error {
			if slices.Contains(s.refuses, n) {
				return topology.Permanent(errors.New("no"))
			}
			list, _ := taken.Get(c, 0)
			list = slices.Sorted(slices.Values(append(list, n)))
			taken.Put(c, 0, list)
			r.state.Store(fmt.Sprint(list))
			return nil
		}), topology.Keep(taken))
	declared, declareErr := engine.Rehearse(top, dir, quiet)
	store, err := objects.Open(s.store)
	if err := errors.Join(declareErr, err); err != nil {
		t.Fatal(err)
	}
	r.Worker, err = recovery.New(recovery.Config{Objects: store, Every: time.Second, Savepoint: s.from, Deployment: s.deployment},
		engine.Config{
			Topology: s.name, Components: declared.Components, Tasks: map[string][]int{"in": {0}, "list": {0}}, Workers: 1,
			Dir: dir, HostID: "host", LetterBackup: store, MaxLetterBytes: 1 << 20, Log: quiet, DrainTimeout: time.Minute,
		})
	if err != nil {
		t.Fatal(err)
	}
	go func() { r.ended <- r.Run(context.Background()) }()
	time.Sleep(10 * time.Second)
	return r
}

func (r *running) stop() {
	r.t.Helper()
	r.Drain(time.Minute)
	if err := <-r.ended; err != nil {
		r.t.Fatal(err)
	}
}

func (r *running) savepoint() string {
	r.t.Helper()
	url, err := r.Savepoint(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return url
}

// replay replays the letters of the given numbers, or all if there are none.
func (r *running) replay(only ...int64) {
	r.t.Helper()
	_, err := deadletter.Enqueue(r.t.Context(), r.letters, func(l deadletter.Letter) bool {
		return only == nil || slices.Contains(only, int64(l.Value[len(l.Value)-1])) // a small number is its last byte
	})
	if err != nil {
		r.t.Fatal(err)
	}
	time.Sleep(10 * time.Second)
}

func (r *running) wantState(want string) {
	r.t.Helper()
	if got := r.state.Load(); got != want {
		r.t.Errorf("the state has %v, want %s", got, want)
	}
}

// saved leaves a savepoint with 1 and 2 in its state, and 3 and 4 in its letters. After it, 3 is replayed and 5 is refused.
func saved(t *testing.T) (s submission) {
	s = submission{name: "t", data: t.TempDir(), store: t.TempDir(), limit: 4, refuses: []int64{2, 3, 4}}
	s.startPlan(t).stop()
	s.refuses = []int64{5}
	r := s.startPlan(t)
	r.replay(2)
	savepoint := r.savepoint()
	r.replay(3)
	r.stop()
	s.limit = 6
	r = s.startPlan(t)
	r.stop()
	r.wantState("[1 2 3 6]")
	s.from, s.deployment, s.refuses = savepoint, "second", nil
	return s
}

func TestEachInputCountsOnceAfterASavepoint(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *submission){
		"in its place":       func(*testing.T, *submission) {},
		"under another name": func(_ *testing.T, s *submission) { s.name = "clone" },
		"on another host":    func(t *testing.T, s *submission) { s.data = t.TempDir() },
		"in another store":   func(t *testing.T, s *submission) { s.store = t.TempDir() },
		"for the second time": func(t *testing.T, s *submission) {
			first := *s
			first.deployment, first.refuses = "first", []int64{4, 6}
			r := first.startPlan(t)
			r.replay()
			r.stop()
		},
		"by way of a later savepoint": func(t *testing.T, s *submission) {
			first := *s
			first.deployment, first.refuses = "first", []int64{6}
			r := first.startPlan(t)
			s.from = r.savepoint()
			r.replay()
			r.stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := saved(t)
				change(t, &s)
				s.startPlan(t).stop()
				r := s.startPlan(t)
				r.replay()
				r.stop()
				r.wantState("[1 2 3 4 5 6]")
			})
		})
	}
}

func TestRunThatASavepointDisplacedKeepsItsNewLettersIfItGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := saved(t)
		elsewhere := s
		elsewhere.store = t.TempDir()
		elsewhere.startPlan(t).stop()

		s.from, s.deployment, s.limit, s.refuses = "", "", 7, []int64{7}
		s.startPlan(t).stop()
		s.refuses = nil
		r := s.startPlan(t)
		r.replay(7)
		r.stop()
		r.wantState("[1 2 3 6 7]")
	})
}

func TestSavepointWithDamagedLettersIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := saved(t)
		parts, _ := filepath.Glob(filepath.Join(s.from, "*.part"))
		for _, part := range parts {
			if data, _ := os.ReadFile(part); strings.Contains(string(data), "in/default") {
				if err := os.Remove(part); err != nil {
					t.Fatal(err)
				}
			}
		}
		if err := <-s.startPlan(t).ended; err == nil || !strings.Contains(err.Error(), "is missing") {
			t.Errorf("got %v", err)
		}
	})
}
