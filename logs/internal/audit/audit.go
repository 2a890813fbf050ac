// Package audit accounts for every record of some sources, given what the sources and the stores hold.
//
// It does no I/O but sorting. What the stores and the dead letters hold is sorted by id, and so is what the sources hold.
// One pass over both gives each record a fate. The fates are sorted back into their sources' order and added up. Each
// sort has a fixed budget of memory, and goes on in a temporary file.
package audit

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/spill"
)

// A Stream is a Kafka partition or a file. Its records are known by their offsets.
type Stream struct {
	// Origin is that in the ids of its records, unless they have brought theirs from an earlier hop.
	Origin uint64
	// Sinks are the indices of the sinks that should have its records.
	Sinks []int

	// First is where the pipeline began to read it, or -1 if that is not known.
	First int64
	// Held is the offset from which the source still has the records.
	Held int64
	// Acked is the offset before which the pipeline has finished with every record.
	Acked int64
	// Count is how many records the pipeline has finished with, at least. It tells of absent ones that the source no longer
	// shows, where offsets do not: those of a file that is gone, and the parts that a pause has made of a record.
	Count int64
	// Lost holds the offsets that were gone before the pipeline came to them, in order.
	Lost []Range

	// Since is a time before which the pipeline stored none of its records, or zero.
	Since time.Time

	// Numbered says that offsets count records, as in Kafka, and not bytes.
	Numbered bool
	// Excusable says that the pipeline may rightly have stored nothing for an offset before Held.
	Excusable bool

	// What Expect has seen.
	records, next int64
	oldest        time.Time
	selective     bool // the period has left some record out
	sparse        bool // some offset has no record, or some record has an id of another origin
}

// A Range is the offsets from From up to, and not including, To.
type Range struct{ From, To int64 }

// A Sink says what can explain that a store lacks a record. Each function may be nil.
type Sink struct {
	// MayHaveExpired reports whether retention can have removed a record that has this time and did not arrive before
	// the other. Either is zero if it is not known.
	MayHaveExpired func(recordTime, earliestArrival time.Time) bool
	// ExpiresInOrder says that records expire in the order of their arrival, and so about in that of their offsets.
	ExpiresInOrder bool
	// Unreadable reports whether a record with this time would lie in a part of the store that could not be read.
	Unreadable func(recordTime time.Time) bool
}

// A Period selects records by their time, from From up to but not including To. Zero sets no bound.
type Period struct{ From, To time.Time }

// overlaps reports whether the period has a time from first to last. Either is zero if it is not known.
func (p Period) overlaps(first, last time.Time) bool {
	return (last.IsZero() || !last.Before(p.From)) && (p.To.IsZero() || first.Before(p.To))
}

// An Auditor is told what the sources hold on one goroutine, and what the stores hold on any others. Then Accounts is called
// once, and then Close.
type Auditor struct {
	streams []*Stream
	sinks   []*Sink
	period  Period
	budget  int

	found, expected *spill.Sorter
	finding         sync.Mutex
}

// New returns an auditor that holds about three times budget bytes. The caller may change the streams and the sinks until
// it calls Accounts.
func New(streams []*Stream, sinks []*Sink, period Period, budget int) *Auditor {
	return &Auditor{
		streams: streams, sinks: sinks, period: period, budget: budget, found: spill.New(budget, 0), expected: spill.New(budget, 0),
	}
}

// Close frees the temporary files.
func (a *Auditor) Close() {
	a.found.Close()
	a.expected.Close()
}

// A Find is a record in a store, or among the dead letters.
type Find struct {
	ID   string
	Time time.Time
	Sink int
	// Letter says that it is a dead letter.
	Letter bool
	// Expiring says that retention is about to remove it.
	Expiring bool
}

// Found notes a record that a store or the dead letters hold.
func (a *Auditor) Found(f Find) error {
	id := layout.SplitID(f.ID)
	entry := found{hashes: hashesOf(id), millis: f.Time.UnixMilli(), sink: int64(f.Sink)}
	switch {
	case f.Letter:
		entry.flags = isLetter
	case f.Expiring:
		entry.flags = isStored
	default:
		entry.flags = isStored | isLasting
	}
	if id.Masked() {
		entry.flags |= isMasked
	}
	var value [foundBytes]byte
	key := keyOf(id)
	a.finding.Lock()
	defer a.finding.Unlock()
	return addTo(a.found, key, appendNumbers(value[:0], entry.numbers()))
}

// A Record is one that a source holds, as the pipeline would read it now.
type Record struct {
	Offset int64
	Line   int64 // in a file, from 1
	// ReadID is the id that its spout gives it, and ID the one under which it is stored.
	ReadID, ID string
	Time       time.Time
	// EarliestArrival is a time before which it cannot have been stored, or zero.
	EarliestArrival time.Time
	Dropped         bool
}

// Expect notes a record of the stream with this index. Each stream's records must come in their order.
func (a *Auditor) Expect(stream int, r Record) error {
	id := layout.SplitID(r.ID)
	key, sums := keyOf(id), hashesOf(id)
	readKey, readSums := key, sums
	if r.ReadID != r.ID {
		readID := layout.SplitID(r.ReadID)
		readKey, readSums = keyOf(readID), hashesOf(readID)
	}

	s := a.streams[stream]
	if s.records == 0 {
		s.oldest, s.next = r.Time, s.Held
	}
	s.sparse = s.sparse || r.Offset != s.next || key != (sortKey{s.Origin, uint64(r.Offset)})
	s.records, s.next = s.records+1, r.Offset+1
	if !a.period.overlaps(r.Time, r.Time) {
		s.selective = true
		return nil
	}

	entry := expected{
		hashes: [2]hashes{sums, readSums}, stream: int64(stream), offset: r.Offset, line: r.Line,
		millis: r.Time.UnixMilli(), arrivalMillis: max(r.EarliestArrival.UnixMilli(), s.Since.UnixMilli()),
	}
	if r.Dropped {
		entry.flags = isDropped
	}
	var buf [expectedBytes]byte
	value := appendNumbers(buf[:0], entry.numbers())
	if readKey != key { // a dead letter may have the one, and a row the other
		if err := addTo(a.expected, readKey, value); err != nil {
			return err
		}
	}
	return addTo(a.expected, key, value)
}

// A sortKey is two numbers whose bytes sort as they do.
type sortKey [2]uint64

func keyOf(id layout.ID) sortKey {
	origin, offset := id.Numbers()
	return sortKey{origin, offset}
}

func addTo(s *spill.Sorter, k sortKey, value []byte) error {
	var key [16]byte
	binary.BigEndian.PutUint64(key[:], k[0])
	binary.BigEndian.PutUint64(key[8:], k[1])
	return s.Add(spill.Pair{Key: key[:], Values: [2][]byte{value}})
}

// hashes stand for the two hashes in an id. Each is 0 if the id lacks it.
type hashes struct{ content, binding int64 }

func hashesOf(id layout.ID) hashes {
	number := func(hash string) int64 {
		if hash == "" {
			return 0
		}
		return int64(xxhash.Sum64String(hash) | 1)
	}
	return hashes{number(id.Content), number(id.Binding)}
}
