package bolt_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
)

func TestAnOutageCostsTheSameForAnyNumberOfDestinations(t *testing.T) {
	for _, maxWrites := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			var back atomic.Bool
			cfg := bolt.BatchConfig[int]{MaxWrites: maxWrites, Destination: func(v int) string { return fmt.Sprint(v) }}
			before := runtime.NumGoroutine()
			s := start(t, setup{cfg: cfg}, func(context.Context, []int) error {
				time.Sleep(time.Millisecond)
				if back.Load() {
					return nil
				}
				return bolt.StoreDown(errors.New("nobody answers"))
			})
			s.send(0, 900)
			time.Sleep(2 * time.Minute)
			synctest.Wait()
			want(t, "problems", strings.Count(s.problems(), "nobody answers"), 1)
			s.mu.Lock()
			if writes, goroutines := len(s.writes), runtime.NumGoroutine()-before; writes > 100 || goroutines > 100 {
				t.Errorf("%d writes, and %d goroutines", writes, goroutines)
			}
			s.mu.Unlock()
			back.Store(true)
			s.finish()
			want(t, "stored", len(s.stored), 900)
		})
	}
}

func TestManyFailingDestinationsAreAFewProblemsAndHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var back atomic.Bool
		cfg := bolt.BatchConfig[int]{Destination: func(v int) string { return fmt.Sprint(v) }}
		s := start(t, setup{cfg: cfg}, func(_ context.Context, items []int) error {
			if back.Load() || items[0] == 300 {
				return nil
			}
			return errDown
		})
		s.send(0, 301)
		want(t, "problems", len(s.topology.Status()[1].GetProblems()), 32)
		want(t, "stored", len(s.stored), 1)
		back.Store(true)
		time.Sleep(10 * time.Second)
		synctest.Wait()
		want(t, "stored", len(s.stored), 301)
		s.finish()
	})
}
