// Package audit judges the history of a run under faults: what was sent, what was stored and when, and what was broken.
// It also compares counts in keyed state with a plain count, and a reader of Kafka with the log. It does no I/O.
//
// A history passes if all of these hold:
//
//   - Each part of each record is in exactly one row, and no row holds anything else.
//   - No record's offset was committed before all its parts were written.
//   - A part was written again only during a fault that may cause repeats, no more often than that fault allows, and
//     only if its record was uncommitted when the fault began and had been sent by the time it ended.
package audit

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// The ways in which a history fails. The error of [History.Check] wraps each that it found.
var (
	ErrMissing        = errors.New("missing from the store")
	ErrDoubled        = errors.New("in more than one row")
	ErrForeign        = errors.New("stored, but never sent or in another's row")
	ErrCommittedEarly = errors.New("committed before it was written")
	ErrRepeated       = errors.New("written again beyond the bound")
)

var errNothingSent = errors.New("nothing was sent, so nothing is shown")

// History is all that is known of a run. Its times are of one clock.
type History struct {
	Records []Record
	// Parts is the number of rows that each record should become.
	Parts  int
	Writes []Write
	// Faults are in order, and do not overlap.
	Faults []Fault
}

// Record is an input that the source confirmed.
type Record struct {
	// Value is unlike any other record's.
	Value string
	Sent  time.Time
	// Committed is when its offset was first seen to be committed, which is no earlier than when it was.
	Committed time.Time
}

// Write is one delivery to the store of one part of a record.
type Write struct {
	Row   string
	Value string
	Part  int
	// At is when the sink took it, which is no later than when it was stored.
	At time.Time
}

// Fault lasts from when something is broken until the cluster is whole and has caught up.
type Fault struct {
	Name       string
	Begin, End time.Time
	// Repeats is how many more times than once it may cause a part to be written.
	Repeats int
}

// Effect is what a fault did to the stream.
type Effect struct {
	Fault
	// Exposed counts the records that were uncommitted at some time during the fault.
	Exposed int
	// Stall is the longest that one of those waited, from its sending or the fault's beginning, to be wholly written.
	// Under a steady load, that is how long it took for every partition to flow again.
	Stall time.Duration
	// Repeated counts the records that it caused to be written again, and MostRepeats is the most for one part.
	Repeated, MostRepeats int
}

type part struct {
	value string
	index int
}

func (p part) String() string { return fmt.Sprintf("part %d of %.60q", p.index, p.value) }

// checker holds the state of one Check.
type checker struct {
	effects  []Effect
	failures failures
}

// failures has, for each way in which a check has failed, the count and the first case.
type failures map[error]*failure

type failure struct {
	count int
	first string
}

// Check returns the effect of each fault, and an error unless the history passes.
func (h History) Check() ([]Effect, error) {
	if len(h.Records) == 0 || h.Parts == 0 {
		return nil, errNothingSent
	}
	c := checker{failures: failures{}}
	for _, f := range h.Faults {
		c.effects = append(c.effects, Effect{Fault: f})
	}

	byPart, owners := map[part][]Write{}, map[string]part{}
	for _, w := range slices.SortedFunc(slices.Values(h.Writes), func(a, b Write) int { return a.At.Compare(b.At) }) {
		p := part{w.Value, w.Part}
		if owner, taken := owners[w.Row]; taken && owner != p {
			c.failures.add(ErrForeign, "%v, in row %q with %v", p, w.Row, owner)
		}
		byPart[p], owners[w.Row] = append(byPart[p], w), p
	}
	for _, r := range h.Records {
		parts := make([][]Write, h.Parts)
		for i := range parts {
			parts[i] = byPart[part{r.Value, i}]
			delete(byPart, part{r.Value, i})
		}
		c.checkRecord(r, parts)
	}
	for p, writes := range byPart {
		c.failures.add(ErrForeign, "%v, in row %q", p, writes[0].Row)
	}
	return c.effects, c.failures.err()
}

// checkRecord takes the writes of each of the record's parts, oldest first.
func (c *checker) checkRecord(r Record, parts [][]Write) {
	var written time.Time
	mostRepeats := map[*Effect]int{}
	for i, writes := range parts {
		p := part{r.Value, i}
		if len(writes) == 0 {
			c.failures.add(ErrMissing, "%v, sent at %s", p, clock(r.Sent))
			continue
		}
		first := writes[0]
		if first.At.After(written) {
			written = first.At
		}
		if r.Committed.Before(first.At) {
			c.failures.add(ErrCommittedEarly, "%v, committed by %s and written at %s", p, clock(r.Committed), clock(first.At))
		}
		if other := slices.IndexFunc(writes, func(w Write) bool { return w.Row != first.Row }); other >= 0 {
			c.failures.add(ErrDoubled, "%v, in rows %q and %q", p, first.Row, writes[other].Row)
		}
		for e, n := range c.checkRepeats(r, p, writes[1:]) {
			mostRepeats[e] = max(mostRepeats[e], n)
		}
	}
	for e, n := range mostRepeats {
		e.Repeated, e.MostRepeats = e.Repeated+1, max(e.MostRepeats, n)
	}
	for i := range c.effects {
		if e := &c.effects[i]; e.exposes(r) {
			e.Exposed++
			e.Stall = max(e.Stall, min(written.Sub(r.Sent), written.Sub(e.Begin)))
		}
	}
}

// checkRepeats lays each repeat to the last fault that began before it, and returns their number for each fault.
func (c *checker) checkRepeats(r Record, p part, repeats []Write) map[*Effect]int {
	counts := map[*Effect]int{}
	for _, w := range repeats {
		begun, _ := slices.BinarySearchFunc(c.effects, w.At, func(e Effect, t time.Time) int { return e.Begin.Compare(t) })
		if begun == 0 {
			c.failures.add(ErrRepeated, "%v, at %s, before any fault", p, clock(w.At))
			continue
		}
		e := &c.effects[begun-1]
		counts[e]++
		switch {
		case !e.exposes(r):
			c.failures.add(ErrRepeated, "%v, at %s, though it was not in flight during %s", p, clock(w.At), e.Name)
		case counts[e] == e.Repeats+1:
			c.failures.add(ErrRepeated, "%v, at %s, where %s allows %d repeats", p, clock(w.At), e.Name, e.Repeats)
		}
	}
	return counts
}

func (f Fault) exposes(r Record) bool { return r.Committed.After(f.Begin) && r.Sent.Before(f.End) }

func (fs failures) add(kind error, format string, args ...any) {
	if fs[kind] == nil {
		fs[kind] = &failure{first: fmt.Sprintf(format, args...)}
	}
	fs[kind].count++
}

func (fs failures) err() error {
	var errs []error
	for kind, f := range fs {
		errs = append(errs, fmt.Errorf("%w: %d, such as %s", kind, f.count, f.first))
	}
	return errors.Join(errs...)
}

// clock writes a time so that it can be found in the logs.
func clock(t time.Time) string { return t.Format("15:04:05.000") }
