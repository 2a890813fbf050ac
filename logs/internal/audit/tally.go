package audit

import (
	"slices"
	"time"
)

// A tally builds an account from the verdicts on one stream's records, which
// arrive in the order of their offsets.
//
// An expired row leaves no trace, and a record's time shows only that its row
// may have expired: an old log can have been loaded yesterday. But rows expire
// roughly in the order of their offsets, so an absent record that follows rows
// far from expiry is missing, not expired. A replayed dead letter, however,
// leaves a fresh row among expired ones. So each lasting row is evidence for
// only one absent record, and if more records than that are absent, all of them
// count as expired.
type tally struct {
	Account
	stream *Stream
	sink   *Sink
	period Period

	next     int64     // the first offset that has not been accounted for
	lastTime time.Time // of the last record
	begun    bool      // some record has reached the sink or the dead letters
	passed   int64     // how many of the records so far the stream's Count includes

	credit   int64        // lasting rows, minus the absent records since
	doubtful [Fates]int64 // counted records that become Expired if credit runs out
	settled  int          // no gap before this index is doubtful

	open   Gap // the last gap, if the next record may extend it
	listed [Fates]int
}

func (t *tally) add(offset int64, v verdict) {
	at := timeOf(v.millis)
	t.addRemoved(min(offset, t.stream.Held), at)
	t.next, t.lastTime = offset+1, at
	if offset >= t.stream.First && offset < t.stream.Acked {
		t.passed++
	}
	gap := Gap{Fate: v.fate, First: offset, Last: offset, FirstLine: v.line, LastLine: v.line, Records: 1}
	switch {
	case v.fate <= DeadLettered:
		t.begun = true
		t.closeGap()
		if v.flags&isLasting != 0 {
			t.credit++
		} else if v.flags&isStored != 0 { // rows are expiring at this very offset
			t.expireDoubtful()
		}
		if t.period.overlaps(at, at) {
			t.Counts[v.fate]++
		}
	case v.fate != Unread && t.skips(offset):
		gap.Fate = Skipped
		t.addGap(gap)
	case v.fate == Dropped:
		t.Counts[Dropped]++
		if t.open.Fate == Missing { // so that each offset of such a gap is missing
			t.closeGap()
		}
	default:
		t.addAbsent(gap, v.flags&mayHaveExpired != 0)
	}
}

func (t *tally) skips(offset int64) bool { return !t.begun && offset < t.stream.First }

// addRemoved accounts for the offsets from t.next up to end, which the source
// no longer has and for which nothing was found. nextTime is the time of the
// record after them.
func (t *tally) addRemoved(end int64, nextTime time.Time) {
	s := t.stream
	if t.next >= end || !s.Numbered {
		return
	}
	if !t.period.overlaps(t.lastTime, nextTime) {
		t.next = end
		return
	}
	for t.next < end {
		fate, to := t.fateOfRemoved(end)
		gap := Gap{Fate: fate, First: t.next, Last: to - 1, Records: to - t.next}
		explained := fate == Lost || fate == Skipped
		t.addAbsent(gap, !explained && t.sink.MayHaveExpired != nil && t.sink.MayHaveExpired(t.lastTime, s.Since))
		t.next = to
	}
}

// fateOfRemoved returns the fate of the offset t.next, ignoring retention, and
// the end of the offsets that share that fate.
func (t *tally) fateOfRemoved(end int64) (Fate, int64) {
	s := t.stream
	for _, lost := range s.Lost {
		if lost.From > t.next {
			end = min(end, lost.From)
		} else if lost.To > t.next {
			return Lost, min(end, lost.To)
		}
	}
	switch {
	case t.skips(t.next):
		return Skipped, min(end, s.First)
	case s.Excusable || s.sparse || t.sink.Unreadable != nil || !t.begun && (s.First < 0 || s.records == 0):
		return Unknown, end
	}
	return Missing, end
}

func (t *tally) addAbsent(gap Gap, mayHaveExpired bool) {
	switch {
	case !mayHaveExpired:
	case t.sink.ExpiresInOrder && t.credit >= gap.Records:
		t.credit -= gap.Records
		t.doubtful[gap.Fate] += gap.Records
		gap.doubtful = true
	default:
		t.expireDoubtful()
		gap.Fate = Expired
	}
	t.addGap(gap)
}

func (t *tally) expireDoubtful() {
	t.credit = 0
	for fate, n := range t.doubtful {
		t.Counts[fate] -= n
		t.Counts[Expired] += n
	}
	t.doubtful = [Fates]int64{}
	if t.open.doubtful {
		t.open.Fate, t.open.doubtful = Expired, false
	}
	gaps := slices.Clone(t.Gaps[t.settled:])
	t.Gaps = t.Gaps[:t.settled]
	for _, gap := range gaps {
		t.listed[gap.Fate]--
		if gap.doubtful {
			gap.Fate, gap.doubtful = Expired, false
		}
		t.list(gap)
	}
	t.settled = len(t.Gaps)
}

func (t *tally) addGap(gap Gap) {
	t.Counts[gap.Fate] += gap.Records
	if t.open.Records == 0 || t.open.Fate != gap.Fate || t.open.doubtful != gap.doubtful {
		t.closeGap()
		t.open = gap
		return
	}
	t.open.Last, t.open.LastLine = gap.Last, gap.LastLine
	t.open.Records += gap.Records
}

func (t *tally) closeGap() {
	if t.open.Records > 0 {
		t.list(t.open)
		t.open = Gap{}
	}
}

func (t *tally) list(gap Gap) {
	if t.listed[gap.Fate] == MaxGaps {
		t.MoreGaps++
		return
	}
	t.listed[gap.Fate]++
	t.Gaps = append(t.Gaps, gap)
}

// addScattered accounts for the records that the pipeline has counted, but that
// neither the source nor the sink shows.
func (t *tally) addScattered() {
	s := t.stream
	if t.passed >= s.Count || s.selective {
		return
	}
	gap := Gap{Fate: Missing, First: s.First, Last: s.Acked - 1, Records: s.Count - t.passed, Scattered: true}
	switch {
	case t.sink.MayHaveExpired != nil && t.sink.MayHaveExpired(time.Time{}, s.Since), t.Counts[Expired] > 0:
		gap.Fate = Expired
	case t.Counts[Dropped] > 0: // a part is dropped with its record
		gap.Fate = Dropped
	case s.Excusable || t.sink.Unreadable != nil:
		gap.Fate = Unknown
	}
	t.Counts[gap.Fate] += gap.Records
	if gap.Fate != Dropped {
		t.list(gap)
	}
}

func (t *tally) finish() Account {
	t.addRemoved(t.stream.Held, t.stream.oldest)
	t.closeGap()
	t.addScattered()
	return t.Account
}
