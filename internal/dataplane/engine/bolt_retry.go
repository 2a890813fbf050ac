package engine

import (
	"container/heap"
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/stored"
)

const (
	// subjectRetries is the subject of the problem that a task reports while its parked inputs wait out an outage.
	subjectRetries = "retries"
	// parkedOverhead is the memory that a parked input takes beyond a held one.
	parkedOverhead = 384
)

// immediately is the due time of a try that comes before the next input.
const immediately time.Duration = 0

// execution is one try of an input.
type execution struct {
	anchors   []acker.Anchor
	children  uint64
	history   *parked // the record of the input's earlier failures; nil on its first try
	tryNumber uint64  // the outageDetector's number for the try, if the input was held
	interval  *interval
}

// applyOutcome acks an input whose try has succeeded, and decides what becomes of one that has failed: the bolt parks it
// for a retry, fails its trees so that the spout replays the root, or dead-letters it.
//
// An Unavailable error gets here only if the input was held. finishInput handles the others.
func (r *receiverOf[T]) applyOutcome(v *T, e execution, err error) {
	b := r.bolt
	if err == nil {
		b.ack(e.anchors, e.children)
		b.count.acked++
		return
	}
	if b.aborted() { // the abort probably caused the error, and the input will be delivered again
		return
	}
	b.countRepeatedFailure(e.anchors, e.history != nil)
	p, origin := e.history, b.originOf(e.anchors)
	if p != nil {
		origin = p.origin
	}
	switch {
	case b.retriesItself(err, e.anchors):
		if p == nil {
			p = b.newParked(e.anchors)
		}
		lastErr := b.scheduleRetry(p, e.tryNumber, err)
		if lastErr != nil {
			b.deadLetter(b.newLetter(r.from, *v, origin, lastErr), e.anchors, e.children)
			return
		}
		p.watermarkInterval = e.interval
		r.park(p, *v, b.anchorsWhileParked(p, e), origin)
	case !IsPermanent(err) && len(e.anchors) > 0:
		b.countFailures(causeOf(err), 1)
		b.fail(e.anchors, err)
	default: // the error is permanent, or the input is in no tree and cannot be replayed
		b.countFailures(causeOf(err), 1)
		b.deadLetter(b.newLetter(r.from, *v, origin, err), e.anchors, e.children)
	}
}

// retriesItself reports whether the bolt parks an input that has failed with err, and tries it again.
//
// A checkpointed topology parks after any error that is not permanent. A topology without state has the spout replay
// the root instead (spout_retry.go), with two exceptions. It parks after a network error, because only the bolt can see
// whether its other inputs fail in the same way. And it parks in an outage if the input has no root.
func (b *Bolt) retriesItself(err error, anchors []acker.Anchor) bool {
	return !IsPermanent(err) && (b.checkpointed || isNetwork(err) || IsUnavailable(err) && len(anchors) == 0)
}

// parked is an input or a timer that has failed, and waits for its next try while other inputs go on. The bolt's limit
// on held bytes bounds how many are parked.
type parked struct {
	schedule
	retry func() // makes the next try; Bolt.retrying is set meanwhile
	bytes int
	since time.Duration

	maxTries        int
	failures        int // all failures
	countedFailures int // the failures that count towards MaxTries
	// doubted is how many of countedFailures were network errors that may prove to be an outage. If they do, they are
	// subtracted again.
	doubted int
	cause   error // the last failure's error
	outage  bool  // the last failure was an outage
	network networkHistory

	// These fields are set for an input.
	watermarkInterval *interval
	origin            uint64
	save              func() (savedInput, error)
	saved             *savedInput
	timesSaved        int   // the number of checkpoints that have saved the input
	restored          bool  // the input was loaded from a checkpoint
	eventTime         int64 // the bolt's event time when that checkpoint saved the input

	// These fields are set for a timer.
	key     any
	timerAt int64
	isEvent bool
}

// parking has the parked inputs and timers of one bolt task.
type parking struct {
	queue          retryQueue[*parked]
	bytes          int
	serial         uint64
	parkedInOutage int // the number of queue entries whose last failure was an outage

	inputs, timers outageDetector
	down           bool          // one of the two detectors finds that everything fails
	pausedTo       time.Duration // no retry starts before this time, which spaces the retries out while down is set
	maxTries       int           // cached limit for inputs that do not have exactly one root

	// frozen postpones all retries until after a barrier. Slow retries that hold their inputs would otherwise overlap,
	// and the barrier would never find the bolt settled.
	frozen    bool
	unsavable bool // an input cannot be saved in the checkpoint, so the barrier waits for the retries

	reported   bool   // an outage is being reported as a problem
	reportedAt uint64 // the count of successes when it was reported
}

func (ps *parking) len() int { return len(ps.queue) }

// nextAt returns when the next try is due, or zero if there is none.
func (ps *parking) nextAt() time.Duration {
	if len(ps.queue) == 0 || ps.frozen {
		return 0
	}
	return max(ps.queue[0].due, ps.pausedTo, 1)
}

func (b *Bolt) retryDue() bool {
	at := b.parking.nextAt()
	return at != 0 && at <= b.clock
}

// successes counts the inputs and the timers that have succeeded.
func (b *Bolt) successes() uint64 { return b.count.acked + b.timersFired }

// updateDetectors passes the task's counts of successes to both outage detectors.
func (b *Bolt) updateDetectors() {
	b.parking.inputs.syncSuccesses(b.count.acked)
	b.parking.timers.syncSuccesses(b.timersFired)
}

// detectorOf returns the outage detector for p. Timers and inputs have one each, because often only one of the two kinds
// needs a server, and successes of the other kind do not prove that the server is up.
func (b *Bolt) detectorOf(p *parked) *outageDetector {
	if p.key != nil {
		return &b.parking.timers
	}
	return &b.parking.inputs
}

// newParked starts the record of an input or timer that has failed for the first time.
func (b *Bolt) newParked(anchors []acker.Anchor) *parked {
	b.parking.serial++
	return &parked{schedule: schedule{order: b.parking.serial}, maxTries: b.maxTriesOf(anchors)}
}

// scheduleRetry counts a failure and sets the time of the next try. If no try is left, it returns the error for the
// dead letter. tryNumber is the outageDetector's number for a try that was held, and otherwise zero.
func (b *Bolt) scheduleRetry(p *parked, tryNumber uint64, err error) error {
	b.countFailures(causeOf(err), 1)
	if IsPermanent(err) {
		return err
	}
	ps, now := &b.parking, b.worker.now()
	b.reviewOutage(now)
	b.updateDetectors()
	detector, class := b.detectorOf(p), ownFault
	if IsUnavailable(err) {
		class = outage
	} else if isNetwork(err) {
		if tryNumber == 0 {
			tryNumber = detector.start(detector.successes)
		}
		class = detector.classify(&p.network, tryNumber, isUnreachable(err), now)
	}
	switch {
	case class == inDoubt:
		p.doubted++
	case !isNetwork(err): // the input got past the network this time, so the doubtful errors were an outage
		p.countedFailures, p.doubted = p.countedFailures-p.doubted, 0
	case class == outage:
		p.countedFailures, p.doubted = 0, 0
	}
	p.cause, p.failures, p.outage = err, p.failures+1, class == outage
	if !p.outage {
		p.countedFailures++
	}
	if class == ownFault && p.countedFailures >= p.maxTries {
		return fmt.Errorf("try %d, the last, failed in %s: %w", p.countedFailures, b, err)
	}
	b.count.failed++
	b.noteError(err)

	// The second try is immediate, so that a transient error does not reorder a key's inputs. The third waits for both
	// back-offs, so five tries still take 3 s, as those of a replayed root do.
	switch {
	case p.outage || p.maxTries <= 2 || p.failures > 2:
		p.due = now + Backoff(p.failures)
	case p.failures == 1:
		p.due = immediately
	default:
		p.due = now + Backoff(1) + Backoff(2)
	}
	if p.outage && (p.failures > 1 || !IsUnavailable(err)) {
		ps.reported, ps.reportedAt = true, b.successes()
		b.SetProblem(subjectRetries, Unavailable(err))
	}
	if p.outage && detector.down(now) && !IsUnavailable(err) {
		ps.down = true
		b.slowDown(p, now)
	}
	return nil
}

// slowDown spares a server that is down. After each back-off the bolt tries one parked input and then one new input,
// because the parked inputs might all be bad records.
func (b *Bolt) slowDown(p *parked, now time.Duration) {
	p.due = now
	freshWorkIsNext := p.failures > 1 && b.hasFreshWork()
	if b.retryAt == 0 && !freshWorkIsNext && isUnreachable(p.cause) {
		b.backOff(now)
		b.parking.pausedTo = b.retryAt
		b.raise(flagAlarm)
	}
}

// hasFreshWork reports whether the bolt has something other than a retry to run: an input that it has room for, or a timer.
func (b *Bolt) hasFreshWork() bool {
	inputWaits := b.batchLeft > 0 || !b.inbox.empty()
	timer, _ := b.state.due(keyed.ProcessingTimers)
	return inputWaits && !b.full() || timer != nil || b.state.eventsDue()
}

// reviewOutage detects the end of an outage. Everything that was parked with a network error is then due at once, in
// its original order.
func (b *Bolt) reviewOutage(now time.Duration) {
	ps := &b.parking
	if !ps.down {
		return
	}
	b.updateDetectors()
	if ps.inputs.down(now) || ps.timers.down(now) {
		return
	}
	ps.down, ps.pausedTo, b.backOffs = false, 0, 0
	for _, p := range ps.queue {
		if p.network.number != 0 {
			p.due = immediately
		}
	}
	heap.Init(&ps.queue)
}

// anchorsWhileParked returns the anchors for the next try of an input.
//
// With state, tuple trees serve only to limit the pending roots. An input that must sit out a back-off therefore leaves
// its trees, or that limit would cap the stream's rate. There are two exceptions. During an outage the input stays, to
// apply back-pressure to the spout. And it stays in the tree of a replayed dead letter, because that tree reports the
// replay's outcome.
func (b *Bolt) anchorsWhileParked(p *parked, e execution) []acker.Anchor {
	if b.checkpointed && p.due != immediately && !p.outage && p.doubted == 0 && !slices.ContainsFunc(e.anchors, b.isReplayed) {
		b.ack(e.anchors, e.children)
		return nil
	}
	anchors := slices.Clone(e.anchors)
	b.renewEdges(anchors, e.children)
	return anchors
}

// renewEdges replaces the edge ids of an input that will be executed again while its earlier children stay in its
// trees. With the old ids, the next try would give its children the same ids again, and the two sets would cancel out.
func (b *Bolt) renewEdges(anchors []acker.Anchor, children uint64) {
	if children == 0 {
		return
	}
	mixer := acker.Edges(children)
	change := mixer.Next()
	for i, a := range anchors {
		b.outbox.ack(a.Root, children^change)
		anchors[i].Edges ^= change
	}
}

func (b *Bolt) park(p *parked) {
	ps := &b.parking
	heap.Push(&ps.queue, p)
	ps.bytes += p.bytes
	if p.outage {
		ps.parkedInOutage++
	}
	p.watermarkInterval.enter()
	p.since, p.saved = b.clock, nil
	b.ages.enter(b.clock, 1)
	if p.due == immediately {
		b.raise(flagAlarm) // to leave the hot loop
	}
}

// retryParked runs up to maxBatch of the retries that are due.
func (b *Bolt) retryParked() {
	ps := &b.parking
	defer b.noteRecovery()
	for range maxBatch {
		b.reviewOutage(b.clock)
		if !b.retryDue() || !b.canExecute() || b.restoreCause != nil {
			return
		}
		p := heap.Pop(&ps.queue).(*parked)
		ps.bytes -= p.bytes
		if p.outage {
			ps.parkedInOutage--
		}
		if ps.down && p.network.number != 0 {
			ps.pausedTo = b.clock + Backoff(b.backOffs+1)
		}
		b.ages.leave(p.since, b.clock)
		b.ages.endRun(b.clock)
		b.retrying = p
		p.retry()
		b.retrying = nil
		b.leaveInterval(p.watermarkInterval)
		b.clock = b.worker.now()
	}
	wait.Wake(b.wake)
}

// noteRecovery clears the outage problem once no parked entry waits for the outage to end, and either a try has
// succeeded or no try is still held.
func (b *Bolt) noteRecovery() {
	if ps := &b.parking; ps.reported && ps.parkedInOutage == 0 && (b.successes() != ps.reportedAt || b.holds.len() == 0) {
		ps.reported = false
		b.SetProblem(subjectRetries, nil)
	}
}

// maxTriesOf returns how often an input with these anchors may fail. That is its spout's limit if it has exactly one root,
// and otherwise the highest limit of any spout upstream.
func (b *Bolt) maxTriesOf(anchors []acker.Anchor) int {
	if len(anchors) == 1 {
		if c := b.spoutOf(anchors[0]); !c.Replays || c.MaxTries > 0 {
			return c.maxTries()
		}
	}
	if b.parking.maxTries == 0 {
		for _, c := range componentsAbove(b.component.Inputs) {
			if c.IsSpout() {
				b.parking.maxTries = max(b.parking.maxTries, c.maxTries())
			}
		}
	}
	return b.parking.maxTries
}

// fail tells the spouts that an input's trees have failed, so that they replay the roots. Only a topology without state
// uses it.
func (b *Bolt) fail(anchors []acker.Anchor, err error) {
	b.count.failed++
	b.noteError(err)
	f := failure{counted: !IsUnavailable(err), reason: fmt.Sprintf("%s: %s", b, errorText(err))}
	for _, a := range anchors {
		f.root = a.Root
		b.outbox.fail(f)
	}
}

// park keeps an input for its next try.
func (r *receiverOf[T]) park(p *parked, v T, anchors []acker.Anchor, origin uint64) {
	b := r.bolt
	p.bytes, p.origin = r.sizeOf(&v, anchors)+parkedOverhead, origin
	p.save = func() (savedInput, error) {
		value, err := stored.Marshal(v)
		return savedInput{Input: r.from.path(), Type: r.from.Type, Value: value, Origin: origin}, err
	}
	p.retry = func() {
		in := r.newBatch()
		in.tuples = append(in.tuples, tuple[T]{v, in.keep(anchors)})
		if r.executeFrom(in, 0, 1) == 0 { // Execute reported an outage, which the whole task now waits out
			anchors = slices.Clone(b.inputAnchors())
			p.due = immediately
			b.park(p)
		}
		in.reset()
		r.batches.Put(in)
	}
	b.park(p)
}
