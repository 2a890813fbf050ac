package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/storage/objects"
)

// The subjects of the leader's problems.
const (
	subjectDamage  = "damaged checkpoint"
	subjectCollect = "old checkpoints"
)

const (
	// slowAfter is how long a checkpoint may take before that is a problem.
	slowAfter = time.Minute
	// slowestEvery is how often the leader updates the component that a slow checkpoint is reported to wait for.
	slowestEvery = 5 * time.Second
	// firstPeriod is the time from a restore to the next checkpoint. It doubles from there, up to Config.Every.
	firstPeriod = 250 * time.Millisecond
	// parkedPeriod is the longest time from a checkpoint that has parked inputs to the next.
	parkedPeriod = 5 * time.Second
)

// leader runs in worker 0. It starts the attempts and commits the checkpoints. Only its own goroutine uses its fields,
// except for the two mailboxes.
type leader struct {
	*Worker
	inbox    mailbox[message]
	requests mailbox[checkpointRequest]

	log            *checkpoint.Log
	backlog        []message
	precautions    map[engine.Precaution]time.Time // when each was last asked for
	failedAttempts int                             // failed attempts since the last commit

	attempt       uint64 // the id of the current attempt
	attempts      int
	checkpointNow bool
	parkedFor     int                 // as of the last checkpoint: see engine.Cut
	timeline      deadletter.Timeline // as of the last barrier
}

// failure is a message that ends the attempt, as an error.
type failure struct{ message }

func (f failure) Error() string { return f.Reason }

// run leads attempts one after another. It returns nil once the last checkpoint of a drain is committed.
func (l *leader) run(ctx context.Context) error {
	if err := l.open(ctx); err != nil {
		return err
	}
	for fellBack := true; ; {
		from, err := l.log.Latest()
		if err != nil {
			return err
		}
		if damage := l.log.Damage(); damage != nil && fellBack {
			l.problems.SetProblem(subjectDamage, fmt.Errorf("%w; checkpoint %d, of %s, was restored instead",
				damage, from.Number, from.Time.Format(time.RFC3339)))
		}
		err = l.lead(ctx, from)
		f, failed := errors.AsType[failure](err)
		if !failed {
			return err
		}
		l.countRestore(f.Reason)
		l.broadcast(message{Kind: msgStop, Reason: f.Reason})
		if fellBack = f.Damaged && from != nil; fellBack {
			l.log.Reject(f.Reason)
		} else if !wait.Sleep(ctx, l.recordFailure(f.message)) {
			return context.Cause(ctx)
		}
	}
}

func (l *leader) open(ctx context.Context) error {
	if l.engine.Standalone {
		if _, err := l.engine.Claim(); err != nil {
			return err
		}
	}
	owner := l.cfg.owner(l.engine.HostID)
	owner.Run = rand.Text()
	err := l.retryStore(ctx, func() (err error) {
		l.log, err = checkpoint.Open(ctx, l.store, owner)
		return err
	})
	if err != nil || l.cfg.Savepoint == "" {
		return err
	}
	savepoint, err := objects.Open(l.cfg.Savepoint)
	if err != nil {
		return err
	}
	var adopted *checkpoint.Checkpoint
	damage := l.log.Damage() // read first, because Adopt clears it
	err = l.retryStore(ctx, func() (err error) {
		adopted, err = l.log.Adopt(ctx, savepoint, l.cfg.lineage(), l.spouts()...)
		return err
	})
	if err != nil || adopted == nil {
		return err
	}
	if _, err := l.fit(ctx, adopted); err != nil { // check before the savepoint replaces the store's checkpoints
		return err
	}
	if err := l.importLetters(ctx, adopted, savepoint); err != nil {
		return err
	}
	if damage != nil {
		l.problems.SetProblem(subjectDamage, fmt.Errorf("%w; the savepoint %s was restored instead", damage, savepoint))
	}
	return l.retryStore(ctx, func() error { return l.log.Commit(ctx, adopted) })
}

// recordFailure counts a failed attempt, and returns the back-off before the next. A failure that brings a new
// precaution needs no back-off, because the next attempt will not fail in the same way.
func (l *leader) recordFailure(msg message) time.Duration {
	l.problems.SetProblem(metrics.SubjectRestore, fmt.Errorf("going back to the last checkpoint, because of %s", msg.Reason))
	known := len(l.precautions)
	for _, p := range msg.Precautions {
		l.precautions[p] = time.Now()
	}
	if len(l.precautions) > known {
		return 0
	}
	l.failedAttempts++
	if l.failedAttempts <= 2 { // one lost worker can end two attempts
		return 0
	}
	return engine.Backoff(l.failedAttempts - 2)
}

func (l *leader) broadcast(msg message) {
	msg.Attempt = l.attempt
	for worker := range l.peers {
		l.sendTo(worker, msg)
	}
}

// lead runs one attempt, until it fails or has committed its last checkpoint.
func (l *leader) lead(ctx context.Context, from *checkpoint.Checkpoint) error {
	// Wait for the store first. While its mount is missing, intact checkpoints would be rejected as damaged.
	if err := l.retryStore(ctx, func() error { return l.log.LastRecord().CheckPresent(ctx, l.store) }); err != nil {
		return err
	}
	content, err := l.fit(ctx, from)
	if err != nil {
		return err
	}
	if err := l.awaitPeers(ctx); err != nil {
		return err
	}
	plan := &startPlan{From: content, Claim: l.log.Claim(), LastRecord: l.log.LastRecord()}
	plan.Precautions = slices.Collect(maps.Keys(l.precautions))
	if from == nil {
		l.engine.Log.Info("starting with no state, since the store has no checkpoint", "store", l.store.String())
	} else {
		l.engine.Log.Info("restoring", "checkpoint", from.Number, "taken", from.Time, "store", l.store.String())
	}
	l.attempt, l.attempts = mathrand.Uint64()|1, l.attempts+1
	l.timeline = l.log.Timeline(from, l.attempts, l.spouts())
	plan.Timeline = l.timeline // each worker undoes the dead letters that came after the checkpoint
	l.broadcast(message{Kind: msgStart, Start: plan, Reason: "worker 0 has restarted"})
	if _, err := l.gather(ctx, msgPrepared, len(l.peers)); err != nil {
		return err
	}
	l.broadcast(message{Kind: msgGo})

	l.checkpointNow = from == nil // a first checkpoint records where the sources start
	// The first checkpoints come early, so that the topology makes progress even if every attempt fails within one
	// period.
	period := l.cfg.Every
	if from != nil || l.attempts > 1 {
		period = min(period, firstPeriod)
	}
	for due := time.Now().Add(period); ; {
		if err := l.awaitDue(ctx, due); err != nil {
			return err
		}
		period = min(2*period, l.cfg.Every)
		due = time.Now().Add(period)
		if last, err := l.checkpoint(ctx); last || err != nil {
			return err
		}
		if l.parkedFor > 0 { // the sources get no acks until a checkpoint has no parked inputs
			due = time.Now().Add(min(time.Until(due), parkedPeriod))
		}
	}
}

// awaitPeers returns once the leader has a stream to every worker. It discards the messages of the previous attempt.
func (l *leader) awaitPeers(ctx context.Context) error {
	for {
		l.inbox.take()
		l.backlog = nil
		if !slices.ContainsFunc(l.peers[1:], func(e *peerEndpoint) bool { return !e.isOpen() }) {
			return nil
		}
		select {
		case <-l.inbox.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// readInbox empties the inbox, and moves the replies that gather waits for to the backlog. It returns a failure if a
// message ends the attempt.
func (l *leader) readInbox() error {
	for _, msg := range l.inbox.take() {
		switch {
		case msg.Kind == msgLost, msg.Kind == msgFailed && msg.Attempt == l.attempt:
			return failure{msg}
		case msg.Attempt != l.attempt:
		case msg.Kind == msgCheckpointNow:
			l.checkpointNow = true
		default:
			l.backlog = append(l.backlog, msg)
		}
	}
	return nil
}

// gather waits until count replies have arrived, and returns them. kind is the kind of reply that the protocol expects
// next.
func (l *leader) gather(ctx context.Context, kind messageKind, count int) ([]message, error) {
	defer l.problems.SetProblem(metrics.SubjectCheckpoint, nil)
	defer l.noteWaitsFor("")
	slow, poll := time.After(slowAfter), time.Tick(slowestEvery)
	if kind != msgCut { // only cuts tell which component is slow
		slow, poll = nil, nil
	}
	for {
		if err := l.readInbox(); err != nil {
			return nil, err
		}
		if messages := l.backlog; len(messages) >= count {
			l.backlog = nil
			return messages, nil
		}
		select {
		case <-l.inbox.ready:
		case <-poll:
			l.noteWaitsFor(l.slowestComponent())
		case <-slow:
			l.problems.SetProblem(metrics.SubjectCheckpoint, fmt.Errorf("it has waited %s, first for %s", slowAfter, l.slowestComponent()))
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// slowestComponent returns the first component that has a task which has not passed the barrier.
func (l *leader) slowestComponent() string {
	passed := map[string]int{}
	for _, msg := range l.backlog {
		passed[msg.Cut.Component]++
	}
	for _, c := range l.engine.Components {
		if passed[c.Name] < len(l.engine.Tasks[c.Name]) {
			return c.Name
		}
	}
	return deadletter.QueueSpout
}

// awaitDue waits until a checkpoint is due or is requested.
func (l *leader) awaitDue(ctx context.Context, due time.Time) error {
	timer := time.After(time.Until(due))
	for {
		if err := l.readInbox(); err != nil || l.checkpointNow {
			return err
		}
		select {
		case <-l.inbox.ready:
		case <-l.requests.ready:
			l.checkpointNow = true
		case <-timer:
			l.checkpointNow = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// checkpoint takes one checkpoint, and reports whether it was the last of a drain.
func (l *leader) checkpoint(ctx context.Context) (last bool, err error) {
	requests := l.requests.take()
	defer func() { l.answer(requests, err) }()
	l.checkpointNow = false
	began := time.Now()
	l.noteRunning(began)
	defer l.noteRunning(time.Time{})
	messages, content, err := l.cutAndCommit(ctx, false)
	for failures := 1; errors.Is(err, checkpoint.ErrDamaged); failures++ {
		if err := l.askForRewrite(ctx, err, failures); err != nil {
			return false, err
		}
		messages, content, err = l.cutAndCommit(ctx, true)
	}
	if err != nil {
		return false, err
	}
	l.problems.SetProblem(metrics.SubjectParts, nil)
	l.countCheckpoint(content, began)
	l.failedAttempts = 0
	l.problems.SetProblem(metrics.SubjectRestore, nil)
	maps.DeleteFunc(l.precautions, func(p engine.Precaution, at time.Time) bool { return time.Since(at) > p.Lasts() })
	last = !slices.ContainsFunc(messages, func(msg message) bool { return !msg.Cut.Done })
	l.parkedFor = 0
	for _, msg := range messages {
		l.parkedFor = max(l.parkedFor, msg.Cut.ParkedFor)
	}
	l.broadcast(message{
		Kind: msgCommitted, Last: last, ParkedFor: l.parkedFor, Oldest: l.log.Oldest(l.timeline.ID), LastRecord: l.log.LastRecord(),
	})
	return last, nil
}

// cutAndCommit sends a barrier, and commits the tasks' cuts unless the store already has the same content. The error is
// checkpoint.ErrDamaged if the store lacks a part. replacing says that the cuts are the rewrite after such an error,
// which is always committed.
func (l *leader) cutAndCommit(ctx context.Context, replacing bool) (messages []message, content checkpoint.Content, err error) {
	l.broadcast(message{Kind: msgBarrier})
	tasks := len(l.peers) // each worker has one replay spout
	for _, workers := range l.engine.Tasks {
		tasks += len(workers)
	}
	messages, err = l.gather(ctx, msgCut, tasks)
	if err != nil {
		return nil, content, err
	}

	before, _ := l.log.Latest() // Latest succeeded when the attempt began
	content, err = l.merge(before, messages)
	if err != nil {
		return nil, content, err
	}
	l.timeline.Now.Barriers++
	// A dead letter that was written or replayed needs a commit, even if nothing else has changed.
	lettersChanged := slices.ContainsFunc(messages, func(msg message) bool { return msg.Cut.Letters })
	if before == nil || replacing || lettersChanged || !reflect.DeepEqual(content, before.Content) || !l.log.Intact(ctx) {
		err = l.commit(ctx, content)
	}
	return messages, content, err
}

func (l *leader) commit(ctx context.Context, content checkpoint.Content) error {
	c := &checkpoint.Checkpoint{Time: time.Now().UTC(), Letters: new(l.timeline), Content: content}
	err := l.retryStore(ctx, func() error { return l.log.Commit(ctx, c) })
	if err == nil {
		l.problems.SetProblem(subjectCollect, l.log.Collect(ctx))
	} else if errors.Is(err, checkpoint.ErrDamaged) {
		l.problems.SetProblem(subjectCollect, l.log.Abandon(ctx, c))
	}
	return err
}

// askForRewrite returns once every worker has agreed to write full snapshots next. A restore cannot repair a missing
// part, because the state in memory may be the only copy.
func (l *leader) askForRewrite(ctx context.Context, damage error, failures int) error {
	l.problems.SetProblem(metrics.SubjectParts, fmt.Errorf("%w, so the whole state is written again; "+
		"check that every host has %s, and that nothing else deletes from it", damage, l.store))
	if failures > 1 && !wait.Sleep(ctx, engine.Backoff(failures)) {
		return context.Cause(ctx)
	}
	l.broadcast(message{Kind: msgRewrite})
	_, err := l.gather(ctx, msgPrepared, len(l.peers))
	return err
}
