package admin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/deadletter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// untouchedFor is how long a folder's queue must lie still for its topology to count as stopped. A worker looks into
// it every second.
const untouchedFor = 4 * time.Second

// Idle says why no worker will take queued letters for now, or returns "" if one may.
type Idle func(context.Context) (why string, err error)

// Outcome is how far a replay has got.
type Outcome struct {
	// Queued counts the letters that this replay queued. Replayed and Waiting include those of earlier ones that match.
	Queued, Replayed, Waiting uint64
	// Succeeded, Late and Failed divide Replayed by what became of each letter's value, and of all that followed from it.
	Succeeded, Late, Failed uint64
	// New counts the letters that were stored meanwhile, whether replayed ones or not.
	New uint64
	// Idle, if not empty, is why the wait was given up early.
	Idle     string
	Problems Problems
}

// IdleIn is why the workers of a topology on a cluster will not take letters for now, or "". Its status is nil if it is not
// submitted.
func IdleIn(name string, st *topov1.TopologyStatus) string {
	switch {
	case st == nil:
		return name + " is not submitted"
	case st.GetKilling():
		return name + " is being killed"
	case st.GetInactive():
		return name + " is inactive"
	default:
		return ""
	}
}

// Waiting says how a replay waits for the workers.
type Waiting struct {
	Idle Idle
	// Timeout is 0 for no wait at all.
	Timeout time.Duration
	// Progress, if set, is told from time to time how many of all the queued letters are left.
	Progress func(left, all uint64)
}

// Replay queues the letters that match, and waits until workers have settled them all, Idle gives a reason not to, or
// the timeout passes. Whichever it is, and after an error too, what has been queued stays so.
func Replay(ctx context.Context, s Store, q *topov1.LetterQuery, w Waiting) (Outcome, error) {
	// Only the queueing is tied to a count, since queued letters move to whichever host has a worker.
	counted := q.GetCounted()
	q = withCounted(q, nil)
	before, err := s.Count(ctx, q)
	if err != nil {
		return Outcome{}, err
	}
	earlier, err := outcomes(ctx, s, q)
	if err != nil {
		return Outcome{}, err
	}
	moved, err := s.Replay(ctx, withCounted(q, cmp.Or(counted, before.GetCounted())))
	if err != nil {
		return Outcome{}, err
	}
	o := Outcome{Queued: moved.GetQueued(), Waiting: before.GetQueued() + moved.GetQueued()}
	o.Problems = o.Problems.With(before.GetProblems()...).With(moved.GetProblems()...)
	if o.Waiting == 0 || w.Timeout <= 0 {
		return o, nil
	}
	if o.Idle, err = w.await(ctx, s, q, o.Waiting); err != nil {
		return o, err
	}

	after, err := s.Count(ctx, q)
	if err != nil {
		return o, err
	}
	known := len(o.Problems)
	if o.Problems = o.Problems.With(after.GetProblems()...); len(o.Problems) > known {
		return o, nil // what can no longer be seen has not been replayed for that
	}
	o.Replayed, o.Waiting = less(o.Waiting, after.GetQueued()), after.GetQueued()
	// Counts tell what is new, where times cannot: hosts' clocks differ, and a letter that fits nowhere keeps its time.
	o.New = less(after.GetStored()+after.GetOthers()+o.Queued, before.GetStored()+before.GetOthers())

	all, err := outcomes(ctx, s, q)
	for id, late := range all {
		switch _, old := earlier[id]; {
		case old:
		case late:
			o.Late++
		default:
			o.Failed++
		}
	}
	// There are also notes on letters that are still queued, and on those of another replay at the same time.
	o.Failed = min(o.Failed, o.Replayed)
	o.Late = min(o.Late, o.Replayed-o.Failed)
	o.Succeeded = o.Replayed - o.Failed - o.Late
	return o, err
}

// outcomes returns the replayed letters that did not succeed, and for each whether it was only late.
func outcomes(ctx context.Context, s Store, q *topov1.LetterQuery) (map[string]bool, error) {
	late := map[string]bool{}
	q = &topov1.LetterQuery{Topology: q.GetTopology(), Outcomes: true}
	_, err := Each(ctx, s, q, func(l *topov1.Letter, _ []byte) bool { // Count meets the same problems
		if was, seen := late[l.GetId()]; l.GetOutcome() {
			late[l.GetId()] = l.GetLate() && (was || !seen)
		}
		return true
	})
	return late, err
}

func less(a, b uint64) uint64 { return a - min(a, b) }

// await returns when none of all the letters that match is queued, after the timeout, or with Idle's reason.
func (w Waiting) await(ctx context.Context, s Store, q *topov1.LetterQuery, all uint64) (string, error) {
	deadline := time.Now().Add(w.Timeout)
	q = proto.CloneOf(q)
	q.QueuedOnly, q.Brief, q.Values = true, true, false
	// One scan can miss letters that pass from one host to another meanwhile. Two in a row cannot.
	for emptyScans := 0; emptyScans < 2; {
		began, left := time.Now(), uint64(0)
		_, err := Each(ctx, s, q, func(*topov1.Letter, []byte) bool {
			left++
			return w.Progress != nil // otherwise one is enough to know
		})
		if err != nil {
			return "", err
		}
		if left == 0 {
			emptyScans++
			continue
		}
		emptyScans = 0
		pause := max(250*time.Millisecond, 4*time.Since(began)) // to count a long queue must not slow its replay
		if w.Progress != nil {
			w.Progress(left, max(left, all))
		}
		if why, err := w.Idle(ctx); why != "" || err != nil || time.Now().After(deadline) {
			return why, err
		}
		if !wait.Sleep(ctx, pause) {
			return "", ctx.Err()
		}
	}
	return "", nil
}

// Idle returns the Idle of a topology that runs alone. There is nobody to ask, so it watches the queue.
func (f Folder) Idle() Idle {
	var size int64
	var touched time.Time
	return func(context.Context) (string, error) {
		claimed, claimErr := deadletter.Claimed(f.store())
		now, sizeErr := deadletter.Size(f.queue())
		if claimed || now != size {
			size, touched = now, time.Now()
		}
		if err := errors.Join(claimErr, sizeErr); err != nil || time.Since(touched) < untouchedFor {
			return "", err
		}
		return "nothing seems to run on " + f.Dir, nil
	}
}
