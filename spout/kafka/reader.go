package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
)

// A reader makes a fetcher follow the member's plan, and puts the fetched records in flight. It runs inside Next.
type reader struct {
	member  *member
	fetcher fetcher
	plan    *plan
	unread  map[*lease]bool // the plan's leases that have not reached their stop

	idResolver  idResolver
	confirmedAt time.Time
}

// read waits for records, and returns how many it has written, with their receipts.
func (r *reader) read(ctx context.Context, records []Record, receipts []Receipt) (int, error) {
	for ctx.Err() == nil {
		if p := r.member.plan.Load(); p != r.plan {
			if p.err != nil {
				return 0, p.err
			}
			r.adopt(p)
		}
		if r.plan.final && len(r.unread) == 0 {
			return 0, io.EOF
		}
		b, err := r.fetcher.fetch(ctx, r.plan.replaced, records)
		switch {
		case errors.Is(err, errOnlyLibrdkafka):
			r.fetcher.close()
			r.fetcher = r.member.useLibrdkafka(err)
			r.follow(nil)
		case err != nil:
			return 0, err
		default:
			if n := r.deliver(b, receipts); n > 0 {
				return n, nil
			}
		}
	}
	return 0, ctx.Err()
}

func (r *reader) adopt(p *plan) {
	r.plan, r.unread, r.confirmedAt = p, make(map[*lease]bool, len(p.leases)), time.Time{}
	for _, l := range p.leases {
		if l.fault.Load() != nil || !l.progress().finished {
			r.unread[l] = true
		}
	}
	r.follow(nil)
}

// follow makes the fetcher read the unread leases that have no fault and are not in except.
func (r *reader) follow(except []*lease) {
	r.fetcher.follow(slices.DeleteFunc(slices.Clone(r.plan.leases), func(l *lease) bool {
		return !r.unread[l] || l.fault.Load() != nil || slices.Contains(except, l)
	}))
}

// deliver returns how many of the batch's records are now in flight.
func (r *reader) deliver(b batch, receipts []Receipt) int {
	l := b.lease
	switch {
	case b.fault != nil:
		r.halt(l, *b.fault)
		return 0
	case !r.unread[l]:
		return 0
	case r.member.resumed() && b.confirmAfter.After(r.confirmedAt) && !r.confirmed():
		r.halt(nil, fault{})
		return 0
	}
	if f := checkContinuity(b, l.progress().position); f != nil {
		r.halt(l, *f)
		return 0
	}
	n := l.deliver(b, receipts)
	if l.progress().finished {
		delete(r.unread, l)
	}
	return n
}

// checkContinuity returns a fault if a batch cannot follow the records that have been read up to from.
func checkContinuity(b batch, from position) *fault {
	if len(b.records) == 0 {
		return nil
	}
	first := b.records[0].Offset
	switch anchor, epoch := from.anchor(); {
	case first < anchor:
		return &fault{err: fmt.Errorf("cannot fetch %v: the broker gave offset %d, and not %d", b.lease, first, anchor)}
	case first < from.offset: // the log now has a record where it had none before
		return &fault{truncation: &truncation{at: first}}
	case b.epoch != noEpoch && b.epoch < epoch: // this log never had the leader that wrote the last record
		return &fault{truncation: &truncation{at: from.epochs.divergence(b.epoch, anchor)}}
	}
	return nil
}

// halt sets a fault on a lease, or on all leases if l is nil. They are not fetched until the member has cleared the
// fault and published a new plan.
func (r *reader) halt(l *lease, f fault) {
	faulty := []*lease{l}
	if l == nil {
		faulty = slices.Collect(maps.Keys(r.unread))
	}
	r.follow(faulty) // first, since the member may move a lease as soon as it has a fault
	f.at = time.Now()
	for _, l := range faulty {
		l.fault.CompareAndSwap(nil, &f)
	}
	r.member.hasNewFault.Store(true)
}

// confirmed reports whether a resumed reader's topics are still the incarnations that its leases were opened for.
//
// A fetch by name continues into a re-created topic, at the old offsets. The member would notice seconds later and read
// the new topic from its beginning, so the records delivered meanwhile would count twice. If the request for the ids
// goes unanswered, reading continues: no topic can be re-created while the controller is down.
func (r *reader) confirmed() bool {
	askedAt := time.Now()
	want := map[string]string{}
	for l := range r.unread {
		if id := l.progress().topicID; id != noTopicID {
			want[l.topic] = id
		}
	}
	if len(want) > 0 {
		names := slices.Collect(maps.Keys(want))
		now, answered := r.idResolver.identify(r.member.client, names)
		if answered && now.askedAt.Before(askedAt) { // a late reply to an earlier request says nothing of the newest records
			now, answered = r.idResolver.identify(r.member.client, names)
		}
		for topic, id := range want {
			if got, exists := now.ids[topic]; answered && (!exists || !sameTopic(got, id)) {
				return false
			}
		}
	}
	r.confirmedAt = askedAt
	return true
}
