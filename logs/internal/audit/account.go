package audit

import (
	"cmp"
	"context"
	"slices"

	"github.com/topo/topo/logs/internal/spill"
)

// A Fate is what has become of a record. If two fates apply, the lower one
// counts.
type Fate int64

// The fates. Records with Expired or a later fate are reported as gaps.
const (
	Stored Fate = iota
	DeadLettered
	Dropped
	Expired
	Skipped // it comes before the offset at which the pipeline began
	Unread
	Unknown // the store lacks it, and the audit cannot see what might explain that
	Lost
	Missing
	Fates
)

// MaxGaps is how many gaps of each fate an account lists.
const MaxGaps = 1000

// An Account says what has become of one stream's records in one sink.
type Account struct {
	Stream, Sink int
	Counts       [Fates]int64
	// Gaps are in order. MoreGaps is how many are not listed.
	Gaps     []Gap
	MoreGaps int64
}

// A Gap is a run of records with the same fate that are neither in the store
// nor among the dead letters.
type Gap struct {
	Fate Fate
	// First and Last are the offsets of its first record and its last.
	First, Last int64
	// FirstLine and LastLine are the numbers of their first lines in a file.
	FirstLine, LastLine int64
	// Records is the number of records. It excludes offsets that hold no record
	// or a dropped record.
	Records int64
	// Scattered says that the records lie somewhere from the byte First to the byte Last.
	Scattered bool

	doubtful bool // later records may show that these have expired
}

// Accounts calls take with the account of each stream in each of its sinks,
// ordered by stream and then by sink.
func (a *Auditor) Accounts(ctx context.Context, take func(Account) error) error {
	sorter := spill.New(a.budget, 0)
	defer sorter.Close()
	if err := a.join(ctx, sorter); err != nil {
		return err
	}
	verdicts := newCursor(sorter)
	defer verdicts.stop()
	for stream, s := range a.streams {
		for _, sink := range slices.Sorted(slices.Values(s.Sinks)) {
			t := &tally{Account: Account{Stream: stream, Sink: sink}, stream: s, sink: a.sinks[sink], period: a.period}
			for verdicts.ok && verdicts.key[0] == verdictKey(stream, sink, 0)[0] {
				offset := int64(verdicts.key[1])
				t.add(offset, bestVerdict(verdicts))
			}
			if err := cmp.Or(verdicts.err, ctx.Err()); err != nil {
				return err
			}
			if err := take(t.finish()); err != nil {
				return err
			}
		}
	}
	return nil
}

// bestVerdict consumes all the verdicts on the cursor's record, one for each of
// its ids, and returns the verdict with the lowest fate.
func bestVerdict(c *cursor) verdict {
	best := verdict{fate: Fates}
	for key := c.key; c.at(key); c.advance() {
		var v verdict
		readNumbers(c.value, v.numbers())
		if v.fate < best.fate {
			best = v
		}
	}
	return best
}
