package admin

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/status"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Union is the Store of several hosts, which it asks concurrently. A failure of one host is reported as a problem that
// names the host.
type Union struct {
	// Hosts is keyed by the supervisors' ids.
	Hosts map[string]Store
	// Absent says which other hosts may have letters, and why they cannot be asked.
	Absent Problems
	// Lost is like Absent, but keyed by id, for the hosts whose letters one of Hosts may have adopted from the
	// checkpoint store. A host whose letters were adopted is not reported.
	Lost map[string]string
	// Deployment identifies the topology's current submission, if it has one.
	Deployment string
}

func onHost(host, problem string) string { return fmt.Sprintf("supervisor %s: %s", host, problem) }

func unanswered(host string, err error) string {
	return fmt.Sprintf("supervisor %s does not answer: %s", host, status.Convert(err).Message())
}

// Read implements Store.
func (u Union) Read(ctx context.Context, q *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error] {
	return func(yield func(*topov1.LetterPart, error) bool) {
		// Each host names the lost hosts that it has recovered before it sends any letter. So at the first merged
		// letter, lost holds exactly the hosts that are still missing.
		lost, reported := maps.Clone(u.Lost), false
		reportMissing := func() bool {
			reported = true
			for _, problem := range slices.Clone(u.Absent).With(slices.Sorted(maps.Values(lost))...) {
				if !yield(&topov1.LetterPart{Problem: problem}, nil) {
					return false
				}
			}
			return true
		}
		parts := u.records(ctx, q)
		if !q.GetRepeats() {
			parts = distinct(parts)
		}
		for part, err := range parts {
			for _, host := range part.GetRecovered() {
				delete(lost, host)
			}
			if !reported && part.GetLetter() != nil && !reportMissing() {
				return
			}
			if len(part.GetRecovered()) == 0 && !yield(part, err) || err != nil {
				return
			}
		}
		if !reported {
			reportMissing()
		}
	}
}

// records merges the Read of each host. A letter that several hosts have is yielded once for each of them.
func (u Union) records(ctx context.Context, q *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error] {
	var sources []source
	for _, host := range slices.Sorted(maps.Keys(u.Hosts)) {
		sources = append(sources, func(ctx context.Context, send func(*topov1.LetterPart)) {
			for part, err := range u.Hosts[host].Read(ctx, forHost(q, host)) {
				switch {
				case err != nil:
					part = &topov1.LetterPart{Problem: unanswered(host, err)}
				case part.GetProblem() != "":
					part.Problem = onHost(host, part.GetProblem())
				case part.GetLetter() != nil:
					part.Letter.Host = host
				}
				send(part)
			}
		})
	}
	return merge(ctx, sources)
}

// Count implements Store.
func (u Union) Count(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	t, err := count(ctx, u, q)
	t.Counted.Deployment = u.Deployment
	return t, err
}

// Purge implements Store.
func (u Union) Purge(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return u.sum(ctx, q, Store.Purge)
}

// Replay implements Store.
func (u Union) Replay(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return u.sum(ctx, q, Store.Replay)
}

// An operation is a method of Store that returns a tally.
type operation = func(Store, context.Context, *topov1.LetterQuery) (*topov1.LetterTally, error)

// sum runs a purge or a replay on every host, and adds up the tallies.
func (u Union) sum(ctx context.Context, q *topov1.LetterQuery, do operation) (*topov1.LetterTally, error) {
	// This read makes the hosts adopt the letters of lost hosts, and reports the hosts that are still missing.
	problems, err := Each(ctx, u, &topov1.LetterQuery{Topology: q.GetTopology(), QueuedOnly: true, Brief: true},
		func(*topov1.Letter, []byte) bool { return false })
	if err != nil {
		return nil, err
	}
	if err := u.checkCounted(ctx, q); err != nil {
		return nil, err
	}
	u.dropDuplicates(ctx, q)
	sum := &topov1.LetterTally{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for host, store := range u.Hosts {
		asking.Go(func() {
			t, err := do(store, ctx, forHost(q, host))
			mu.Lock()
			defer mu.Unlock()
			sum.Stored += t.GetStored()
			sum.Queued += t.GetQueued()
			sum.Claimed += t.GetClaimed()
			if err != nil {
				problems = problems.With(unanswered(host, err))
			}
			for _, problem := range t.GetProblems() {
				problems = problems.With(onHost(host, problem))
			}
		})
	}
	asking.Wait()
	sum.Problems = problems
	return sum, ctx.Err()
}
