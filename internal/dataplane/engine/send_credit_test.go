package engine

import (
	"testing"
	"time"
)

func TestGate(t *testing.T) {
	g, sender := newGate(), &Task{wake: make(chan struct{}, 1)}
	charge := func(tuples, bytes int) func() { return func() { g.charge(sender, load{tuples, bytes}) } }
	refund := func(tuples, bytes, window int) func() { return func() { g.refund(load{tuples, bytes}, window) } }
	wasBlocked := false
	for _, step := range []struct {
		name    string
		do      func()
		blocked bool
		batch   int
	}{
		{"within the first window", charge(firstWindow-1, 0), false, 4},
		{"the window is used up", charge(1, 0), true, 4},
		{"a batch past the credit", charge(10, 0), true, 4},
		{"too small a refund", refund(10, 0, firstWindow), true, 4},
		{"a larger window", refund(0, 0, 400), false, 100},
		{"one huge tuple", charge(1, windowBytes), true, 100},
		{"its refund", refund(1, windowBytes, maxWindow), false, maxBatch},
		{"a window below the minimum", refund(firstWindow, 0, 0), false, 1},
		{"that window is used up", charge(minWindow, 0), true, 1},
		{"the stream breaks", g.reset, false, 4},
	} {
		step.do()
		if sender.blocked() != step.blocked || g.nextBatchSize() != step.batch {
			t.Fatalf("%s: blocked is %t, and the batch size %d", step.name, sender.blocked(), g.nextBatchSize())
		}
		if woken := len(sender.wake) > 0; woken != (wasBlocked && !step.blocked) {
			t.Fatalf("%s: woken is %t", step.name, woken)
		} else if woken {
			<-sender.wake
		}
		wasBlocked = step.blocked
	}
}

func TestTheWindowFollowsTheSpeedOfTheReceiver(t *testing.T) {
	var speed throughput
	for _, tc := range []struct {
		perTuple  time.Duration
		low, high int
	}{{time.Microsecond, maxWindow, maxWindow}, {time.Millisecond, 45, 55}, {time.Second, minWindow, minWindow}} {
		for range 100 {
			speed.observe(50, 50*tc.perTuple)
		}
		if speed.window < tc.low || speed.window > tc.high {
			t.Errorf("at %s for each tuple, the window is %d", tc.perTuple, speed.window)
		}
	}
}
