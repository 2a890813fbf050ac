package recovery_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/storage/objects"
	"github.com/topo/topo/topology"
)

// gatedStore lets a savepoint write its first part, and has each later one wait for its outcome from the test.
type gatedStore struct {
	objects.Store
	*gate
}

type gate struct {
	outcomes chan error
	copied   atomic.Int64
	failNext atomic.Bool // has a call fail after it has changed a slice, which forces a restore
}

func (s gatedStore) Below(folders ...string) objects.Store {
	return gatedStore{s.Store.Below(folders...), s.gate}
}

func (s gatedStore) Put(ctx context.Context, name string, data []byte) error {
	if filepath.Base(filepath.Dir(s.String())) == "savepoints" && s.copied.Add(1) > 1 {
		select {
		case err := <-s.outcomes:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.Store.Put(ctx, name, data)
}

// ticks gives a number every 100 ms.
type ticks struct{ next int64 }

func (s *ticks) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	s.next = saved["all"]
	return map[string]int64{"all": s.next}, nil
}

func (s *ticks) Next(ctx context.Context) (int64, topology.Position, error) {
	select {
	case <-time.After(100 * time.Millisecond):
		s.next++
		return s.next, topology.Position{Partition: "all", Next: s.next}, nil
	case <-ctx.Done():
		return 0, topology.Position{}, ctx.Err()
	}
}

func (*ticks) Ack(topology.Position) {}

// startTicking runs a worker with three states, each of which is written again for every checkpoint.
func startTicking(t *testing.T, dir string, g *gate) *recovery.Worker {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	top, tasks := topology.New("t"), map[string][]int{"in": {0}}
	in := topology.AddSpout(top, "in", func(context.Context, topology.Task) (*ticks, error) { return new(ticks), nil })
	last := topology.NewState[int, []int64]("last")
	for _, name := range []string{"a", "b", "c"} {
		tasks[name] = []int{0}
		topology.AddBolt(top, name, topology.Fields(in, func(int64) int { return 0 }),
			bolt.Sink(func(c *topology.Context, n int64) error {
				*last.Update(c, 0) = []int64{n}
				if g.failNext.Swap(false) {
					return errors.New("failed once")
				}
				return nil
			}), topology.Keep(last))
	}
	declared, declareErr := engine.Rehearse(top, dir, quiet)
	store, openErr := objects.Open(dir)
	w, err := recovery.New(recovery.Config{Objects: gatedStore{store, g}, Every: time.Second}, engine.Config{
		Topology: "t", Components: declared.Components, Tasks: tasks, Workers: 1, Dir: declared.Dir, Log: quiet,
		DrainTimeout: time.Minute, Claim: func() (string, error) { return "", nil },
	})
	if err := errors.Join(declareErr, openErr, err); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- w.Run(context.Background()) }()
	t.Cleanup(func() {
		w.Drain(time.Minute)
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	time.Sleep(3 * time.Second)
	return w
}

func TestASlowSavepointHoldsUpNothingAndEndsWholeOrLeavesNothing(t *testing.T) {
	for ending, wantErr := range map[string]string{"finished": "", "cancelled": "context canceled", "failed": "disk is full"} {
		synctest.Test(t, func(t *testing.T) {
			dir, g := t.TempDir(), &gate{outcomes: make(chan error)}
			w := startTicking(t, dir, g)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			saved := make(chan error)
			go func() {
				_, err := w.Savepoint(ctx)
				saved <- err
			}()
			synctest.Wait()
			before := w.Checkpoints()
			g.failNext.Store(true)
			time.Sleep(20 * time.Second)
			if now := w.Checkpoints(); now.GetCompleted() < before.GetCompleted()+10 || now.GetRestores() == before.GetRestores() {
				t.Errorf("during the copy, the checkpoints went from %v to %v", before, now)
			}

			switch ending {
			case "finished":
				close(g.outcomes)
			case "cancelled":
				cancel()
			case "failed":
				g.outcomes <- errors.New("the disk is full")
			}
			if err := <-saved; (err != nil) != (wantErr != "") || err != nil && !strings.Contains(err.Error(), wantErr) {
				t.Errorf("the %s savepoint gives %v", ending, err)
			}
			left, _ := os.ReadDir(filepath.Join(dir, "t", "savepoints"))
			files, _ := filepath.Glob(filepath.Join(dir, "t", "savepoints", "*", "*"))
			if wantErr == "" && (len(left) != 1 || len(files) != 4) || wantErr != "" && len(left) > 0 {
				t.Errorf("the %s savepoint has left %v, with %q", ending, left, files)
			}

			time.Sleep(5 * time.Second)
			synctest.Wait()
			if parts, _ := filepath.Glob(filepath.Join(dir, "t", "checkpoints", "*.part")); len(parts) != 3*3 {
				t.Errorf("after the %s savepoint the store has %d parts, want those of the last three checkpoints", ending, len(parts))
			}
		})
	}
}
