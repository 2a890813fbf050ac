package topotest

import (
	"context"
	"io"

	"github.com/topo/topo/internal/dataplane/engine"
)

// partition is the name of a feed's values in a checkpoint.
const partition = "feed"

// Source is a source that the test writes to. Like a log, it keeps its values for a spout that must read them again.
type Source[T any] struct {
	tt   *Tester
	name string
	more chan struct{}

	// The Tester's mutex guards these fields.
	values []T
	acked  []bool
	ended  bool
}

// Feed replaces a spout whose values are of type T. The spout keeps its options, such as Watermarks and MaxTries. The
// values form one partition, which the first task reads.
func Feed[T any](tt *Tester, spout string) *Source[T] {
	tt.t.Helper()
	c := tt.component(spout)
	if !c.IsSpout() || c.Replays {
		tt.t.Fatalf("topotest: Feed takes the place of a spout from AddSpout, which %q is not", spout)
	}
	mustCarry[T](tt, c.Streams[0])
	tt.replace(c, "Feed")
	in := &Source[T]{tt: tt, name: spout, more: make(chan struct{})}
	engine.SetFeed(c, func(_ context.Context, task *engine.Task) (engine.SpoutInstance[T, engine.Position], error) {
		s := &feedSpout[T]{Source: in, reads: task.Index() == 0}
		caughtUp := func(string) bool { return true } // Send returns only once its value has been read
		return engine.SpoutInstance[T, engine.Position]{Next: s.next, Ack: s.ack, Resume: s.resume, CaughtUp: caughtUp}, nil
	})
	return in
}

// Send emits the values, and lets the work settle after each. The spout's watermark follows each value at once, even
// if that is far ahead of the clock.
func (in *Source[T]) Send(values ...T) {
	in.tt.t.Helper()
	if in.ended {
		in.tt.t.Fatalf("topotest: Send after the End of %q", in.name)
	}
	for _, v := range values {
		in.change(func() { in.values, in.acked = append(in.values, v), append(in.acked, false) })
	}
}

// End ends the spout. Once all spouts upstream of a bolt have ended, the bolt is flushed and all its event-time timers
// fire.
func (in *Source[T]) End() {
	in.tt.t.Helper()
	in.change(func() { in.ended = true })
}

func (in *Source[T]) change(do func()) {
	in.tt.t.Helper()
	in.tt.Settle() // keeps the new value out of the first checkpoint
	in.tt.mu.Lock()
	do()
	close(in.more)
	in.more = make(chan struct{})
	in.tt.mu.Unlock()
	in.tt.Settle()
}

// Unacked returns the values that the source must still keep. In a topology with state, acks come with a checkpoint.
func (in *Source[T]) Unacked() []T {
	in.tt.mu.Lock()
	defer in.tt.mu.Unlock()
	var values []T
	for i, v := range in.values {
		if !in.acked[i] {
			values = append(values, v)
		}
	}
	return values
}

// A feedSpout is the spout through which one task reads a Source.
type feedSpout[T any] struct {
	*Source[T]
	reads   bool
	resumed bool
	at      int // the index of the next value
}

func (s *feedSpout[T]) resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	if !s.reads {
		return nil, nil
	}
	s.resumed, s.at = true, int(saved[partition])
	return map[string]int64{partition: saved[partition]}, nil
}

func (s *feedSpout[T]) next(ctx context.Context) (v T, at engine.Position, err error) {
	for {
		s.tt.mu.Lock()
		values, ended, more := s.values, s.ended, s.more
		for s.at < len(values) && (!s.reads || !s.resumed && s.acked[s.at]) {
			s.at++
		}
		s.tt.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return v, at, ctx.Err()
		case s.at < len(values):
			s.at++
			return values[s.at-1], engine.Position{Partition: partition, Next: int64(s.at)}, nil
		case ended:
			return v, at, io.EOF
		}
		select {
		case <-more:
		case <-ctx.Done():
		}
	}
}

func (s *feedSpout[T]) ack(at engine.Position) {
	s.tt.mu.Lock()
	defer s.tt.mu.Unlock()
	s.acked[at.Next-1] = true
	for i := at.Next - 2; s.resumed && i >= 0 && !s.acked[i]; i-- { // a checkpoint's ack stands for all before it
		s.acked[i] = true
	}
}
