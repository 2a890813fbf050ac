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
	// laggardEvery is how often a checkpoint that takes long looks for the component that it waits for.
	laggardEvery = 5 * time.Second
	// firstPeriod is the time from a restore to the next checkpoint. It doubles from there, up to Config.Every.
	firstPeriod = 250 * time.Millisecond
	// parkedPeriod is the longest time from a checkpoint that has parked inputs to the next.
	parkedPeriod = 5 * time.Second
)

// leader starts the attempts and commits the checkpoints. But for its two mailboxes, it belongs to one goroutine.
type leader struct {
	*Worker
	news     mailbox[note]
	requests mailbox[request]

	log         *checkpoint.Log
	backlog     []note
	precautions map[engine.Precaution]time.Time // when each was last asked for
	setbacks    int                             // since the last commit

	attempt   uint64 // the id of the present one
	attempts  int
	hurried   bool
	parkedFor int                 // as of the last checkpoint: see engine.Cut
	timeline  deadletter.Timeline // as of the last barrier
}

func newLeader(w *Worker) *leader {
	return &leader{
		Worker: w, news: newMailbox[note](), requests: newMailbox[request](),
		precautions: map[engine.Precaution]time.Time{},
	}
}

// failure is a note that ends the attempt.
type failure struct{ note }

func (f failure) Error() string { return f.Reason }

// run returns nil once the last checkpoint is committed.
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
		l.broadcast(note{Kind: noteStop, Reason: f.Reason})
		if fellBack = f.Damaged && from != nil; fellBack {
			l.log.Reject(f.Reason)
		} else if !wait.Sleep(ctx, l.noteSetback(f.note)) {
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
	err := l.persist(ctx, func() (err error) {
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
	damage := l.log.Damage() // which Adopt forgets
	err = l.persist(ctx, func() (err error) {
		adopted, err = l.log.Adopt(ctx, savepoint, l.cfg.lineage(), l.spouts()...)
		return err
	})
	if err != nil || adopted == nil {
		return err
	}
	if _, err := l.fit(ctx, adopted); err != nil { // before it displaces what the store had
		return err
	}
	if err := l.importLetters(ctx, adopted, savepoint); err != nil {
		return err
	}
	if damage != nil {
		l.problems.SetProblem(subjectDamage, fmt.Errorf("%w; the savepoint %s was restored instead", damage, savepoint))
	}
	return l.persist(ctx, func() error { return l.log.Commit(ctx, adopted) })
}

// noteSetback counts a failed attempt, and returns how long to wait before the next.
func (l *leader) noteSetback(n note) time.Duration {
	l.problems.SetProblem(metrics.SubjectRestore, fmt.Errorf("going back to the last checkpoint, because of %s", n.Reason))
	known := len(l.precautions)
	for _, p := range n.Precautions {
		l.precautions[p] = time.Now()
	}
	if len(l.precautions) > known {
		return 0
	}
	l.setbacks++
	if l.setbacks <= 2 { // one lost worker can end two
		return 0
	}
	return engine.Backoff(l.setbacks - 2)
}

func (l *leader) broadcast(n note) {
	n.Attempt = l.attempt
	for worker := range l.links {
		l.tell(worker, n)
	}
}

// lead runs one attempt, to its failure or its last checkpoint.
func (l *leader) lead(ctx context.Context, from *checkpoint.Checkpoint) error {
	// Sound checkpoints must not be rejected as damaged while the store's mount is missing.
	if err := l.persist(ctx, func() error { return l.log.Witness().CheckPresent(ctx, l.store) }); err != nil {
		return err
	}
	content, err := l.fit(ctx, from)
	if err != nil {
		return err
	}
	if err := l.awaitLinks(ctx); err != nil {
		return err
	}
	plan := &start{From: content, Claim: l.log.Claim(), Witness: l.log.Witness()}
	plan.Precautions = slices.Collect(maps.Keys(l.precautions))
	if from == nil {
		l.engine.Log.Info("starting with no state, since the store has no checkpoint", "store", l.store.String())
	} else {
		l.engine.Log.Info("restoring", "checkpoint", from.Number, "taken", from.Time, "store", l.store.String())
	}
	l.attempt, l.attempts = mathrand.Uint64()|1, l.attempts+1
	l.timeline = l.log.Timeline(from, l.attempts, l.spouts())
	plan.Timeline = l.timeline // each worker undoes the dead letters that came after the checkpoint
	l.broadcast(note{Kind: noteStart, Start: plan, Reason: "worker 0 has started anew"})
	if _, err := l.gather(ctx, notePrepared, len(l.links)); err != nil {
		return err
	}
	l.broadcast(note{Kind: noteGo})

	l.hurried = from == nil // to record where the sources start
	// Checkpoints come early at first, so that there is progress even if something ends each attempt within a period.
	period := l.cfg.Every
	if from != nil || l.attempts > 1 {
		period = min(period, firstPeriod)
	}
	for due := time.Now().Add(period); ; {
		if err := l.pause(ctx, due); err != nil {
			return err
		}
		period = min(2*period, l.cfg.Every)
		due = time.Now().Add(period)
		if last, err := l.checkpoint(ctx); last || err != nil {
			return err
		}
		if l.parkedFor > 0 { // the sources' acks wait for a checkpoint without those inputs
			due = time.Now().Add(min(time.Until(due), parkedPeriod))
		}
	}
}

// awaitLinks returns when the leader has a stream to every worker. It discards the news of the attempt before.
func (l *leader) awaitLinks(ctx context.Context) error {
	for {
		l.news.take()
		l.backlog = nil
		if !slices.ContainsFunc(l.links[1:], func(link *link) bool { return !link.isOpen() }) {
			return nil
		}
		select {
		case <-l.news.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// sift takes the news, and keeps in the backlog what gather waits for.
func (l *leader) sift() error {
	for _, n := range l.news.take() {
		switch {
		case n.Kind == noteLost, n.Kind == noteFailed && n.Attempt == l.attempt:
			return failure{n}
		case n.Attempt != l.attempt:
		case n.Kind == noteHurry:
			l.hurried = true
		default:
			l.backlog = append(l.backlog, n)
		}
	}
	return nil
}

// gather waits for so many notes of a kind.
func (l *leader) gather(ctx context.Context, kind noteKind, count int) ([]note, error) {
	defer l.problems.SetProblem(metrics.SubjectCheckpoint, nil)
	defer l.noteWaitsFor("")
	slow, look := time.After(slowAfter), time.Tick(laggardEvery)
	for {
		if err := l.sift(); err != nil {
			return nil, err
		}
		if notes := l.backlog; len(notes) >= count {
			l.backlog = nil
			return notes, nil
		}
		select {
		case <-l.news.ready:
		case <-look:
			if kind == noteCut {
				l.noteWaitsFor(l.laggard())
			}
		case <-slow:
			if kind == noteCut {
				l.problems.SetProblem(metrics.SubjectCheckpoint, fmt.Errorf("it has waited %s, first for %s", slowAfter, l.laggard()))
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// laggard names the first component that has not passed the barrier.
func (l *leader) laggard() string {
	passed := map[string]int{}
	for _, n := range l.backlog {
		passed[n.Cut.Component]++
	}
	for _, c := range l.engine.Components {
		if passed[c.Name] < len(l.engine.Tasks[c.Name]) {
			return c.Name
		}
	}
	return deadletter.QueueSpout
}

// pause waits until a checkpoint is due or is asked for.
func (l *leader) pause(ctx context.Context, due time.Time) error {
	timer := time.After(time.Until(due))
	for {
		if err := l.sift(); err != nil || l.hurried {
			return err
		}
		select {
		case <-l.news.ready:
		case <-l.requests.ready:
			l.hurried = true
		case <-timer:
			l.hurried = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// checkpoint takes one, and reports whether it was the last.
func (l *leader) checkpoint(ctx context.Context) (last bool, err error) {
	requests := l.requests.take()
	defer func() { l.answer(requests, err) }()
	l.hurried = false
	began := time.Now()
	l.noteRunning(began)
	defer l.noteRunning(time.Time{})
	notes, content, err := l.cutAndCommit(ctx, false)
	for failures := 1; errors.Is(err, checkpoint.ErrDamaged); failures++ {
		if err := l.askForRewrite(ctx, err, failures); err != nil {
			return false, err
		}
		notes, content, err = l.cutAndCommit(ctx, true)
	}
	if err != nil {
		return false, err
	}
	l.problems.SetProblem(metrics.SubjectParts, nil)
	l.countCheckpoint(content, began)
	l.setbacks = 0
	l.problems.SetProblem(metrics.SubjectRestore, nil)
	maps.DeleteFunc(l.precautions, func(p engine.Precaution, at time.Time) bool { return time.Since(at) > p.Lasts() })
	last = !slices.ContainsFunc(notes, func(n note) bool { return !n.Cut.Done })
	l.parkedFor = 0
	for _, n := range notes {
		l.parkedFor = max(l.parkedFor, n.Cut.ParkedFor)
	}
	l.broadcast(note{
		Kind: noteCommitted, Last: last, ParkedFor: l.parkedFor, Oldest: l.log.Oldest(l.timeline.ID), Witness: l.log.Witness(),
	})
	return last, nil
}

// cutAndCommit sends a barrier, and commits the tasks' cuts unless the store has the same already. The error is
// checkpoint.ErrDamaged if the store lacks a part. The cuts that replace those are always committed.
func (l *leader) cutAndCommit(ctx context.Context, replacing bool) (notes []note, content checkpoint.Content, err error) {
	l.broadcast(note{Kind: noteBarrier})
	tasks := len(l.links) // each has a replay spout
	for _, workers := range l.engine.Tasks {
		tasks += len(workers)
	}
	notes, err = l.gather(ctx, noteCut, tasks)
	if err != nil {
		return nil, content, err
	}

	before, _ := l.log.Latest() // it had no error when the attempt began
	content, err = l.merge(before, notes)
	if err != nil {
		return nil, content, err
	}
	l.timeline.Now.Barriers++
	// A dead letter that was written or replayed needs a commit, even if nothing else has changed.
	lettered := slices.ContainsFunc(notes, func(n note) bool { return n.Cut.Letters })
	if before == nil || replacing || lettered || !reflect.DeepEqual(content, before.Content) || !l.log.Intact(ctx) {
		err = l.commit(ctx, content)
	}
	return notes, content, err
}

func (l *leader) commit(ctx context.Context, content checkpoint.Content) error {
	c := &checkpoint.Checkpoint{Time: time.Now().UTC(), Letters: new(l.timeline), Content: content}
	err := l.persist(ctx, func() error { return l.log.Commit(ctx, c) })
	if err == nil {
		l.problems.SetProblem(subjectCollect, l.log.Collect(ctx))
	} else if errors.Is(err, checkpoint.ErrDamaged) {
		l.problems.SetProblem(subjectCollect, l.log.Abandon(ctx, c))
	}
	return err
}

// askForRewrite returns once every worker will make its next snapshots whole. A restore would be no cure for a missing
// part, since the state in memory may be the only copy.
func (l *leader) askForRewrite(ctx context.Context, damage error, failures int) error {
	l.problems.SetProblem(metrics.SubjectParts, fmt.Errorf("%w, so the whole state is written again; "+
		"check that every host has %s, and that nothing else deletes from it", damage, l.store))
	if failures > 1 && !wait.Sleep(ctx, engine.Backoff(failures)) {
		return context.Cause(ctx)
	}
	l.broadcast(note{Kind: noteRewrite})
	_, err := l.gather(ctx, notePrepared, len(l.links))
	return err
}
