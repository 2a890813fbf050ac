package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/encoding/codec"
)

// By default the tasks of a spout share these limits, so that more tasks do not take more memory.
const (
	defaultPending      = 32 << 10
	defaultPendingBytes = 16 << 20
	leastPending        = 1 << 10
	leastPendingBytes   = 2 << 20
)

// spoutTask is a spout task. It runs one instance of the spout at a time, and replaces a failed instance only when all
// of that instance's values have been acked.
type spoutTask[T, ID any] struct {
	*Task
	factory func(context.Context, *Task) (SpoutInstance[T, ID], error)
	mailbox *mailbox
	mail    mail
	clock   time.Duration // read once a round

	slab     *acker.Slab
	roots    []root[T, ID] // by slot
	retries  retryQueue[rootRetry]
	expireAt time.Duration

	instance  SpoutInstance[T, ID]
	out       rootRouter[T]
	reader    *reader[T, ID]
	acked     load  // the present instance's values that have been acked
	tookBytes int   // the size of all the values taken from the present instance
	completed []ID  // the ids for the next call of AckBatch
	broken    error // set when Ack, CaughtUp or TaskPartitions has panicked; the instance is then replaced

	locate  func(*T, *ID) Position // nil if the spout's values have no positions
	origins origins
	ledger  *ledger[T, ID] // nil unless the topology is checkpointed
}

func newSpout[T, ID any](t *Task, factory func(context.Context, *Task) (SpoutInstance[T, ID], error)) executor {
	w := t.worker
	number := t.vertex.firstSpout + t.index
	box := &mailbox{wake: t.wake, workers: t.vertex.reach}
	w.mailboxes[number] = box
	s := &spoutTask[T, ID]{Task: t, factory: factory, mailbox: box, slab: acker.New(number, rand.Uint32())}
	s.locate, _ = t.component.locate.(func(*T, *ID) Position)
	if w.checkpointed() {
		s.ledger = newLedger[T, ID](t)
	}
	return s
}

func (s *spoutTask[T, ID]) run() {
	s.out = s.emitters[0].(rootRouter[T])
	for failures := 1; s.runInstance(); failures++ {
		if s.acked.tuples > 0 {
			failures = 1
		}
		again := s.worker.now() + Backoff(failures)
		s.waitUntil(func() bool {
			s.setAlarm(again)
			return s.worker.now() >= again || s.worker.stopping.Load()
		})
		if s.worker.stopping.Load() || s.aborted() {
			break
		}
	}
	if s.aborted() {
		return
	}
	s.announce(draining)
	s.count.finished = true
	s.publish(s.worker.now())
	s.worker.spoutFinished(s.placement)
	if s.waitUntil(s.worker.closing.Load) && s.awaitLastCheckpoint() {
		s.announce(ended)
	}
}

// waitUntil waits until ready returns true, at times when no root is pending. It returns false if the run is cut short.
func (s *spoutTask[T, ID]) waitUntil(ready func() bool) bool {
	for s.takeFlags()&flagAbort == 0 {
		s.mailbox.collect(&s.mail) // no root is pending, so the mail is stale
		s.passBarrier()
		if ready() {
			return true
		}
		s.await(idle)
	}
	return false
}

// runInstance builds an instance and runs it to its end. It reports whether the task should build another.
func (s *spoutTask[T, ID]) runInstance() (again bool) {
	w := s.worker
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	s.acked, s.tookBytes, s.broken = load{}, 0, nil
	err := Protect(func() (err error) {
		s.instance, err = s.factory(ctx, s.Task)
		return err
	})
	if err == nil {
		err = s.resume(ctx)
	}
	if err == nil {
		s.cannotReplay.Store(s.instance.CannotReplay)
	}
	s.noteBuild(err)
	if err != nil {
		return true
	}
	if s.instance.AckBatch != nil {
		s.instance.Ack = func(id ID) { s.completed = append(s.completed, id) }
	}
	defer func() { s.closeInstance(s.instance.Close, !again) }()

	// Wait until every factory has been called, so that no input is read if one of them stops the worker.
	if !s.waitUntil(func() bool { return w.untried.Load() == 0 }) {
		return false
	}
	s.announce(s.usualFlow())
	s.reader = s.newReader()
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	go s.reader.run(reading)
	s.pump(stopReading)

	err = cmp.Or(s.broken, s.reader.err)
	return err != nil && !isEnd(err) && !IsPermanent(err)
}

// isEnd reports whether Next has ended the spout. An error that only wraps io.EOF is a dropped connection.
func isEnd(err error) bool { return err == io.EOF } //nolint:errorlint // as for an io.Reader

// noteStop reports why the reader stopped. It is called at once, because the last ack may take a long time.
func (s *spoutTask[T, ID]) noteStop(err error) {
	if err == nil || isEnd(err) {
		return
	}
	s.noteError(err)
	if w := s.worker; IsPermanent(err) {
		w.keepError(fmt.Errorf("%s: %w", s, err))
		w.Leave(w.cfg.DrainTimeout)
	}
}

func (s *spoutTask[T, ID]) newReader() *reader[T, ID] {
	c, tasks := s.component, s.CountOf(s.component.Name)
	r := &reader[T, ID]{
		task: s.Task, codec: c.Streams[0].codec.(*codec.Codec[T]),
		ring: make([]readResult[T, ID], ringSize(tasks)), room: make(chan struct{}, 1), spout: s.instance,
		limit: load{
			tuples: cmp.Or(c.MaxPending, max(defaultPending/tasks, leastPending)),
			bytes:  cmp.Or(c.MaxPendingBytes, max(defaultPendingBytes/tasks, leastPendingBytes)),
		},
	}
	r.ahead.Store(firstAhead)
	return r
}

// pump moves values from the reader into the graph, and acks back, until the reader has stopped and either nothing
// is pending or the run is cut short.
func (s *spoutTask[T, ID]) pump(stopReading func()) {
	w, r := s.worker, s.reader
	for readerDone := false; s.takeFlags()&flagAbort == 0; {
		stopping := w.stopping.Load() || s.broken != nil
		if stopping {
			stopReading()
		}
		if !readerDone && r.done.Load() { // checked before the ring, which the reader fills until it is done
			readerDone = true
			s.noteStop(r.err)
		}
		s.clock = w.now()
		s.setActivity(busy, s.clock)
		s.readMail()
		s.expire()
		s.replayDue()
		// A spout that reads groups of values finishes the present group even when paused, because the group's sender is
		// waiting.
		finishing := stopping || s.instance.Partway != nil
		s.startRound()
		if s.mayEmit() && (finishing || !w.paused.Load()) {
			s.takeReadings()
		}
		s.ackDeadLettered()
		s.ackCompleted()
		s.endRound(readerDone)
		taking := s.mayEmit() && (finishing || !w.paused.Load())
		s.count.pending = uint64(s.slab.Len())
		if stopping { // values in the ring stay unacked too if the drain is cut short
			s.count.unemitted = uint64(r.waiting())
			s.count.pending += s.count.unemitted
		}
		s.count.pendingFill = max(float64(s.slab.Len())/float64(r.limit.tuples),
			float64(s.tookBytes-s.acked.bytes)/float64(r.limit.bytes))
		s.publish(s.clock)
		r.acked.Store(int64(s.acked.tuples))
		r.ackedBytes.Store(int64(s.acked.bytes))
		wait.Wake(r.room)

		if (stopping || readerDone) && r.waiting() == 0 {
			s.announce(draining)
			if readerDone && s.slab.Len() == 0 && !s.awaitingCommit() {
				return
			}
		}
		wantsMore := taking && !s.blocked()
		if wantsMore && r.waiting() > 0 {
			if s.clock-s.flushedAt >= lingerLimit {
				s.flushEmitters(s.clock)
			}
			continue
		}
		s.flushEmitters(s.clock)
		s.setAlarms()
		r.asleep.Store(wantsMore)
		if (!wantsMore || r.waiting() == 0) && (s.broken == nil || stopping) {
			s.await(s.waitActivity(taking))
		}
	}
	for !r.done.Load() { // Close must not run concurrently with Next
		<-s.wake
	}
}

// waitActivity returns the activity that the coming wait counts as.
func (s *spoutTask[T, ID]) waitActivity(taking bool) activity {
	switch {
	case s.blocked() || !taking && !s.worker.paused.Load():
		return blocked
	case s.count.pendingFill >= 1:
		return full
	}
	return idle
}

func (s *spoutTask[T, ID]) setAlarms() {
	if len(s.retries) > 0 && (s.retries[0].due > s.clock || !s.blocked()) {
		s.setAlarm(s.retries[0].due)
	}
	s.setAlarm(s.expireAt)
}
