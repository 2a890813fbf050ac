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

// Union is the Store of several hosts, which it asks all at once. What one of them fails at is a problem that names it.
type Union struct {
	// Hosts is keyed by the supervisors' ids.
	Hosts map[string]Store
	// Absent says which other hosts may have letters, and why they cannot be asked.
	Absent Problems
	// Lost says the same, by id, of the hosts whose letters one of Hosts may have taken from the checkpoint store.
	Lost map[string]string
	// Deployment is that of the topology's present submission, if it has one.
	Deployment string
}

func onHost(host, problem string) string { return fmt.Sprintf("supervisor %s: %s", host, problem) }

func unanswered(host string, err error) string {
	return fmt.Sprintf("supervisor %s does not answer: %s", host, status.Convert(err).Message())
}

// Read implements Store.
func (u Union) Read(ctx context.Context, q *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error] {
	return func(yield func(*topov1.LetterPart, error) bool) {
		// Every host has said whose letters it has recovered before the first letter comes.
		lost, told := maps.Clone(u.Lost), false
		tell := func() bool {
			told = true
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
			if !told && part.GetLetter() != nil && !tell() {
				return
			}
			if len(part.GetRecovered()) == 0 && !yield(part, err) || err != nil {
				return
			}
		}
		if !told {
			tell()
		}
	}
}

// records is Read of each of Hosts, merged. A letter that several have comes once for each.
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

// operation is a method of Store that gives a tally.
type operation = func(Store, context.Context, *topov1.LetterQuery) (*topov1.LetterTally, error)

func (u Union) sum(ctx context.Context, q *topov1.LetterQuery, do operation) (*topov1.LetterTally, error) {
	// A read has the letters of lost hosts recovered, and tells which are still missing.
	problems, err := Each(ctx, u, &topov1.LetterQuery{Topology: q.GetTopology(), QueuedOnly: true, Brief: true},
		func(*topov1.Letter, []byte) bool { return false })
	if err != nil {
		return nil, err
	}
	if err := u.checkCounted(ctx, q); err != nil {
		return nil, err
	}
	u.dropRepeats(ctx, q)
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
