// Package audit accounts for every record of some sources, given what the
// sources and the stores hold.
//
// It works as a sort-merge join. The records in the stores and among the dead
// letters are sorted by id, and so are the records in the sources. One pass
// over both gives each record a fate. The fates are then sorted back into their
// sources' order and added up. Each sort has a fixed memory budget and spills
// to a temporary file, which is the package's only I/O.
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
	// Origin is the origin in the ids of the stream's records, unless they carry
	// ids from an earlier hop.
	Origin uint64
	// Sinks are the indices of the sinks that should have its records.
	Sinks []int

	// First is the offset at which the pipeline began to read the stream, or -1
	// if that is not known.
	First int64
	// Held is the offset from which the source still has the records.
	Held int64
	// Acked is the offset before which the pipeline has finished with every record.
	Acked int64
	// Count is a lower bound on the number of records that the pipeline has
	// finished with. It reveals missing records where offsets cannot: in a file
	// that is gone, and in the extra parts of a record that a pause in writing
	// has split.
	Count int64
	// Lost holds the ranges of offsets that the source removed before the
	// pipeline read them, in order.
	Lost []Range

	// Since is a time before which the pipeline stored none of the stream's
	// records, or zero.
	Since time.Time

	// Numbered says that offsets count records, as in Kafka, and not bytes.
	Numbered bool
	// Excusable says that the pipeline may have had a valid reason to store
	// nothing for an offset before Held.
	Excusable bool

	// Expect sets these fields.
	records, next int64
	oldest        time.Time
	selective     bool // the period has left some record out
	sparse        bool // some offset has no record, or some record has an id of another origin
}

// A Range is the offsets from From up to, and not including, To.
type Range struct{ From, To int64 }

// A Sink describes why a store may legitimately lack a record. Each function
// may be nil.
type Sink struct {
	// MayHaveExpired reports whether retention can have removed a record that has
	// recordTime and arrived no earlier than earliestArrival. Either time is zero
	// if it is not known.
	MayHaveExpired func(recordTime, earliestArrival time.Time) bool
	// ExpiresInOrder says that records expire in the order of their arrival,
	// which is roughly the order of their offsets.
	ExpiresInOrder bool
	// Unreadable reports whether a record with this time would lie in a part of the store that could not be read.
	Unreadable func(recordTime time.Time) bool
}

// A Period selects records by their time, from From up to but not including To. Zero sets no bound.
type Period struct{ From, To time.Time }

// overlaps reports whether the period includes any time from first to last.
// Either time is zero if it is not known.
func (p Period) overlaps(first, last time.Time) bool {
	return (last.IsZero() || !last.Before(p.From)) && (p.To.IsZero() || first.Before(p.To))
}

// An Auditor collects what the sources and the stores hold. Call Expect from
// one goroutine and Found from any number of others, then Accounts once, and
// then Close.
type Auditor struct {
	streams []*Stream
	sinks   []*Sink
	period  Period
	budget  int

	found, expected *spill.Sorter
	foundMu         sync.Mutex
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
	// DeadLetter says that the record is among the dead letters, and not in the
	// store.
	DeadLetter bool
	// Expiring says that retention is about to remove it.
	Expiring bool
}

// Found notes a record that a store or the dead letters hold.
func (a *Auditor) Found(f Find) error {
	id := layout.SplitID(f.ID)
	entry := found{hashes: hashesOf(id), millis: f.Time.UnixMilli(), sink: int64(f.Sink)}
	switch {
	case f.DeadLetter:
		entry.flags = isDeadLetter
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
	a.foundMu.Lock()
	defer a.foundMu.Unlock()
	return addTo(a.found, key, appendNumbers(value[:0], entry.numbers()))
}

// A Record is a record that a source holds, as the pipeline would read it now.
type Record struct {
	Offset int64
	Line   int64 // in a file, from 1
	// ReadID is the id that the spout gives the record, and ID is the id under
	// which it is stored.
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
	if readKey != key { // a dead letter may have readKey, and a row key
		if err := addTo(a.expected, readKey, value); err != nil {
			return err
		}
	}
	return addTo(a.expected, key, value)
}

// A sortKey is two numbers. It is written big-endian, so that the bytes sort in
// numeric order.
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

// hashes holds numbers that stand for the two hashes in an id. Each is 0 if the
// id lacks that hash.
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
