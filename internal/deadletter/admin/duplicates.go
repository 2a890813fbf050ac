package admin

// A failure that is repeated leaves a second record with the same id, perhaps on another host. They are one letter.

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

// identity is what the records of one letter have in common. It is more than the id, which a replay spout may give to
// several different letters.
func identity(l *topov1.Letter) string {
	return strings.Join([]string{l.GetId(), l.GetComponent(), l.GetInput(), l.GetType(), strconv.FormatUint(l.GetSize(), 10)}, " ")
}

func storedIdentity(l deadletter.Letter) string {
	return identity(&topov1.Letter{Id: l.ID, Component: l.Component, Input: l.Input, Type: l.Type, Size: uint64(len(l.Value))})
}

// distinct leaves out each letter that has come before, with its value. Notes on outcomes all pass.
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

// dropRepeats leaves each stored letter that matches on one host, so that each host can then act on its own. It does
// nothing while some host has a problem, since what that host shows may be out of date.
func (u Union) dropRepeats(ctx context.Context, q *topov1.LetterQuery) {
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

// keepFirst keeps of each letter the first record that matches, and purges the stored ones on other hosts.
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
		// Beside a queued record, a stored one may be its next failure. Two of one time are a record that is being moved.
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
