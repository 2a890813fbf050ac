package admin

// An input that fails twice leaves two records with the same id, perhaps on different hosts. They count as one letter.

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/deadletter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// identity returns a key that all records of one letter share. The id alone is not enough, because a user's replay
// spout may give one id to several different letters.
func identity(l *topov1.Letter) string {
	return strings.Join([]string{l.GetId(), l.GetComponent(), l.GetInput(), l.GetType(), strconv.FormatUint(l.GetSize(), 10)}, " ")
}

func storedIdentity(l deadletter.Letter) string {
	return identity(&topov1.Letter{Id: l.ID, Component: l.Component, Input: l.Input, Type: l.Type, Size: uint64(len(l.Value))})
}

// distinct leaves out each letter that it has yielded before, and the parts of its value. It yields all outcomes.
func distinct(parts iter.Seq2[*topov1.LetterPart, error]) iter.Seq2[*topov1.LetterPart, error] {
	return func(yield func(*topov1.LetterPart, error) bool) {
		seen, repeat := deadletter.IDSet{}, false
		for part, err := range parts {
			if l := part.GetLetter(); l != nil {
				repeat = !l.GetOutcome() && !seen.Add(identity(l))
			}
			ofLetter := part.GetLetter() != nil || len(part.GetValue()) > 0
			if (!repeat || !ofLetter) && !yield(part, err) {
				return
			}
		}
	}
}

// dropDuplicates leaves each matching stored letter on one host only, so that the hosts can then purge or replay
// independently. It does nothing while any host has a problem, since that host's answer may be out of date.
func (u Union) dropDuplicates(ctx context.Context, q *topov1.LetterQuery) {
	if len(u.Hosts) < 2 {
		return
	}
	// The records of one letter differ in their times and errors.
	anyRecord := &topov1.LetterQuery{Topology: q.GetTopology(), Component: q.GetComponent(), Ids: q.GetIds()}
	var repeated []string
	seen := deadletter.IDSet{}
	ok := u.eachRecord(ctx, anyRecord, func(l *topov1.Letter) {
		if !seen.Add(identity(l)) {
			repeated = append(repeated, l.GetId())
		}
	})
	for ids := range slices.Chunk(repeated, maxIDs) {
		matching := proto.CloneOf(q)
		matching.Ids, anyRecord.Ids, anyRecord.Repeats = ids, ids, true
		ok = ok && u.keepFirst(ctx, matching, anyRecord)
	}
}

// keepFirst keeps each letter's first matching record, and purges its stored records on other hosts. It reports
// whether all hosts answered.
func (u Union) keepFirst(ctx context.Context, matching, anyRecord *topov1.LetterQuery) bool {
	first := map[string]*topov1.Letter{}
	ok := u.eachRecord(ctx, matching, func(l *topov1.Letter) {
		if first[identity(l)] == nil {
			first[identity(l)] = l
		}
	})
	purges := map[string]*topov1.LetterQuery{}
	ok = ok && u.eachRecord(ctx, anyRecord, func(l *topov1.Letter) {
		kept, at := first[identity(l)], l.GetTime().AsTime()
		// A stored record beside a queued one may be a new failure of the replay. Two records with the same time are
		// copies of a record that is being moved. Both cases are left alone.
		if kept == nil || kept.GetQueued() || l.GetQueued() || l.GetHost() == kept.GetHost() || at.Equal(kept.GetTime().AsTime()) {
			return
		}
		purge := purges[l.GetHost()]
		if purge == nil {
			purge = &topov1.LetterQuery{Topology: matching.GetTopology(), Repeats: true}
			purges[l.GetHost()] = purge
		}
		purge.Ids = append(purge.Ids, l.GetId())
		if !at.Before(purge.GetTo().AsTime()) {
			purge.To = timestamppb.New(at.Add(time.Nanosecond))
		}
	})
	for host, purge := range purges {
		if ok {
			_, err := u.Hosts[host].Purge(ctx, purge)
			ok = err == nil // the call that follows meets the same error, and reports it
		}
	}
	return ok
}

// eachRecord calls f with each host's record of each letter that matches, and reports whether all hosts answered in full.
func (u Union) eachRecord(ctx context.Context, q *topov1.LetterQuery, f func(*topov1.Letter)) bool {
	q = proto.CloneOf(q)
	q.Brief, q.Values = true, false
	for part, err := range u.records(ctx, q) {
		if err != nil || part.GetProblem() != "" {
			return false
		}
		if l := part.GetLetter(); l != nil {
			f(l)
		}
	}
	return true
}
