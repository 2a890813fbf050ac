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

// idleAfter is how long a folder's queue must stay unchanged and unclaimed before its topology counts as stopped. A
// worker polls the queue every second.
const idleAfter = 4 * time.Second

// Idle says why no worker will take queued letters for now, or returns "" if one may.
type Idle func(context.Context) (why string, err error)

// Outcome reports how far a replay has got.
type Outcome struct {
	// Queued counts the letters that this replay queued. Replayed and Waiting also count matching letters that earlier
	// replays queued.
	Queued, Replayed, Waiting uint64
	// Succeeded, Late and Failed add up to Replayed. They go by what became of each letter's tuple and of the tuples
	// derived from it.
	Succeeded, Late, Failed uint64
	// New counts the letters that were stored during the replay, beyond one for each that was late or failed again.
	New uint64
	// Idle, if not empty, is why the wait was given up early.
	Idle     string
	Problems Problems
}

// IdleIn returns why the workers of a topology on a cluster will not take letters for now, or "". st is nil if the
// topology is not submitted.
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
	// Progress, if set, is called periodically with the number of letters that are still queued, and the total.
	Progress func(left, all uint64)
}

// Replay queues the letters that match. It then waits until workers have replayed them all, Idle returns a reason to
// stop, or the time-out passes. In every case, and after an error too, queued letters stay queued.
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
		return o, nil // the letters of a host that has become unreachable must not count as replayed
	}
	o.Replayed, o.Waiting = saturatingSub(o.Waiting, after.GetQueued()), after.GetQueued()
	// New comes from counts and not from times, because the hosts' clocks differ, and a letter that no component
	// accepts is stored again with its old time.
	o.New = saturatingSub(after.GetStored()+after.GetOthers()+o.Queued, before.GetStored()+before.GetOthers())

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
	// The outcomes also cover letters that are still queued, and letters of a concurrent replay.
	o.Failed = min(o.Failed, o.Replayed)
	o.Late = min(o.Late, o.Replayed-o.Failed)
	o.Succeeded = o.Replayed - o.Failed - o.Late
	o.New = saturatingSub(o.New, o.Failed+o.Late)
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

func saturatingSub(a, b uint64) uint64 { return a - min(a, b) }

// await returns when no matching letter is queued any more, after the time-out, or with Idle's reason. all is the
// number of letters that were queued at the start.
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
		pause := max(250*time.Millisecond, 4*time.Since(began)) // scanning a long queue must not slow its replay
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

// Idle returns the Idle of a standalone topology. There is no daemon to ask, so it watches the queue.
func (f Folder) Idle() Idle {
	var size int64
	var touched time.Time
	return func(context.Context) (string, error) {
		claimed, claimErr := deadletter.Claimed(f.store())
		now, sizeErr := deadletter.Size(f.queue())
		if claimed || now != size {
			size, touched = now, time.Now()
		}
		if err := errors.Join(claimErr, sizeErr); err != nil || time.Since(touched) < idleAfter {
			return "", err
		}
		return "nothing seems to run on " + f.Dir, nil
	}
}
