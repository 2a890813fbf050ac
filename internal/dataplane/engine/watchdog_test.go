package engine

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A bolt that waits for work has left its task to a chained sender, so its own stack would point at the wrong call.
func TestTheWatchdogShowsTheCallOfAStuckTaskAndSkipsAnIdleBolt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _, bolts := wideWorker(t, 2, shuffled)
		exits := make(chan *Task, len(bolts))
		bolts[0].factory = func(context.Context, *Bolt) (*BoltInstance, error) {
			time.Sleep(time.Hour)
			return new(BoltInstance), nil
		}
		bolts[1].factory = func(context.Context, *Bolt) (*BoltInstance, error) { return new(BoltInstance), nil }
		for _, b := range bolts {
			go w.runTask(b.Task, exits)
		}
		synctest.Wait()
		stacks := goroutinesByTask()
		// This test is in the engine's package, so the stack is cut off at the factory.
		if calls := callsOf(stacks[strconv.Quote(bolts[0].label())]); !strings.HasPrefix(calls, "time.Sleep at ") || strings.Contains(calls, "\n") {
			t.Errorf("the stuck task is in:\n%s", calls)
		}
		if stack, ok := stacks[strconv.Quote(bolts[1].label())]; ok {
			t.Errorf("the idle bolt has a stack:\n%s", stack)
		}
		for _, b := range bolts {
			b.raise(flagAbort)
			<-exits
		}
	})
}
