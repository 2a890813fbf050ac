package admin

// This file counts letters, and ties a purge or a replay to the letters that were counted.
//
// A count records the time of the newest record on each host, separately because the hosts' clocks differ. A query
// that carries those times matches no letter that has failed since, and no letter on a host that was not counted.

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/deadletter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// tally counts the letters that match in one scan, and returns their identities too.
func tally(ctx context.Context, s Store, q *topov1.LetterQuery) (*topov1.LetterTally, deadletter.IDSet, error) {
	q = proto.CloneOf(q)
	q.Brief, q.Values, q.QueuedOnly, q.Repeats = true, false, false, true
	newest, matching := map[string]*timestamppb.Timestamp{}, deadletter.IDSet{}
	t := &topov1.LetterTally{Counted: &topov1.Counted{Newest: newest}}
	problems, err := Each(ctx, s, q, func(l *topov1.Letter, _ []byte) bool {
		if last := newest[l.GetHost()]; last == nil || l.GetTime().AsTime().After(last.AsTime()) {
			newest[l.GetHost()] = l.GetTime()
		}
		switch {
		case !matching.Add(identity(l)):
		case l.GetQueued():
			t.Queued++
		default:
			t.Stored++
		}
		return true
	})
	t.Problems = problems
	return t, matching, err
}

// count implements Store's Count for a store that can Read.
func count(ctx context.Context, s Store, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	t, matching, err := tally(ctx, s, q)
	if err != nil || !Filters(q) {
		return t, err
	}
	more, err := Each(ctx, s, &topov1.LetterQuery{Topology: q.GetTopology(), Brief: true}, func(l *topov1.Letter, _ []byte) bool {
		if !l.GetQueued() && !matching.Has(identity(l)) {
			t.Others++
		}
		return true
	})
	t.Problems = Problems(t.GetProblems()).With(more...)
	return t, err
}

// Select counts the letters that match, for a user who is to confirm that number.
func Select(ctx context.Context, s Store, q *topov1.LetterQuery) (*topov1.LetterSelection, error) {
	first, err := s.Count(ctx, withCounted(q, nil))
	if err != nil {
		return nil, err
	}
	// While letters arrive, a scan can end one worker's file early and another's late. A second scan, limited to
	// the first scan's times, sees all files up to the same point.
	q = withCounted(q, first.GetCounted())
	t, _, err := tally(ctx, s, q)
	q.Counted.Letters = t.GetStored() + t.GetQueued()
	if q.GetCounted().GetLetters() == 0 {
		q.Counted.Newest = nil
	}
	return &topov1.LetterSelection{
		Query: q, Stored: t.GetStored(), Queued: t.GetQueued(), Problems: Problems(first.GetProblems()).With(t.GetProblems()...),
	}, err
}

// Purge deletes the letters that were counted for q. If q carries no count, it deletes the letters that match when it
// begins.
func Purge(ctx context.Context, s Store, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	if q.GetCounted() != nil {
		return s.Purge(ctx, q)
	}
	before, err := s.Count(ctx, q)
	if err != nil {
		return nil, err
	}
	t, err := s.Purge(ctx, withCounted(q, before.GetCounted()))
	if err != nil {
		return nil, err
	}
	t.Problems = Problems(before.GetProblems()).With(t.GetProblems()...)
	return t, nil
}

func withCounted(q *topov1.LetterQuery, counted *topov1.Counted) *topov1.LetterQuery {
	q = proto.CloneOf(q)
	q.Counted = counted
	return q
}

// forHost returns q for one host, with that host's newest counted time turned into q.To.
func forHost(q *topov1.LetterQuery, host string) *topov1.LetterQuery {
	if q.GetCounted() == nil {
		return q
	}
	newest := q.GetCounted().GetNewest()[host]
	q = withCounted(q, nil)
	end := newest.AsTime().Add(time.Nanosecond)
	switch {
	case newest == nil || q.GetFrom() != nil && !q.GetFrom().AsTime().Before(end):
		q.From, q.To = nil, timestamppb.New(time.Time{}) // no letter is older
	case q.GetTo() == nil || end.Before(q.GetTo().AsTime()):
		q.To = timestamppb.New(end)
	}
	return q
}

// checkCounted refuses a change that would touch more letters than were counted for q. Letters with older times can
// appear after a count, for example when a host adopts those of a lost host.
func (u Union) checkCounted(ctx context.Context, q *topov1.LetterQuery) error {
	counted := q.GetCounted()
	if counted != nil && u.Deployment != "" && u.Deployment != counted.GetDeployment() {
		return status.Errorf(codes.Aborted,
			"%s has been submitted again since its dead letters were counted, so none was touched", q.GetTopology())
	}
	if counted.GetLetters() == 0 {
		return nil
	}
	t, _, err := tally(ctx, u, q)
	if now := t.GetStored() + t.GetQueued(); err == nil && now > counted.GetLetters() {
		return status.Errorf(codes.Aborted,
			"%d dead letters match now, and only %d were counted, so none was touched: try again", now, counted.GetLetters())
	}
	return err
}
