package audit

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/topo/topo/logs/internal/spill"
)

// A cursor reads a sorter one pair ahead.
type cursor struct {
	next func() (spill.Pair, error, bool)
	stop func()

	key   sortKey
	value []byte
	ok    bool
	err   error
}

func newCursor(s *spill.Sorter) *cursor {
	c := &cursor{}
	c.next, c.stop = iter.Pull2(s.Sorted())
	c.advance()
	return c
}

func (c *cursor) advance() {
	var p spill.Pair
	p, c.err, c.ok = c.next()
	c.ok = c.ok && c.err == nil
	if c.ok {
		c.key, c.value = sortKey{binary.BigEndian.Uint64(p.Key), binary.BigEndian.Uint64(p.Key[8:])}, p.Values[0]
	}
}

func (c *cursor) at(key sortKey) bool { return c.ok && c.key == key }

// A lookup is a key in joiner.flags: a sink, and the hashes of an id or a
// wildcard in their place.
type lookup struct {
	hashes
	sink int64
}

// anyRecord and maskedAt are the wildcard lookups. Their binding is even and a
// real hash is odd, so they cannot collide with a real id.
func anyRecord(sink int64) lookup { return lookup{hashes{0, 2}, sink} }

func maskedAt(millis, sink int64) lookup { return lookup{hashes{millis, 4}, sink} }

// A joiner gives each record a verdict, one key at a time.
type joiner struct {
	*Auditor
	verdicts *spill.Sorter
	byOrigin map[uint64][]int // the streams that may have stored records which the source no longer shows

	flags  map[lookup]int64 // the flags of everything found under the present key
	millis int64            // the time of the last record found under the present key
}

// join adds the verdicts to a sorter.
func (a *Auditor) join(ctx context.Context, verdicts *spill.Sorter) error {
	j := &joiner{Auditor: a, verdicts: verdicts, byOrigin: map[uint64][]int{}}
	for i, s := range a.streams {
		if s.Held > 0 || s.Count > 0 {
			j.byOrigin[s.Origin] = append(j.byOrigin[s.Origin], i)
		}
	}
	finds, records := newCursor(a.found), newCursor(a.expected)
	defer finds.stop()
	defer records.stop()

	for n := 0; finds.ok || records.ok; n++ {
		key := records.key
		if !records.ok || finds.ok && slices.Compare(finds.key[:], key[:]) < 0 {
			key = finds.key
		}
		j.resetFlags()
		for ; finds.at(key); finds.advance() {
			j.addFound(finds.value)
		}
		err := j.judgeUnseen(key, records.at(key))
		for ; records.at(key) && err == nil; records.advance() {
			err = j.judge(records.value)
		}
		if n%4096 == 0 {
			err = cmp.Or(err, ctx.Err())
		}
		if err = cmp.Or(err, finds.err, records.err); err != nil {
			return err
		}
	}
	return cmp.Or(finds.err, records.err)
}

func (j *joiner) resetFlags() {
	const few = 8 // a larger map is slow to clear
	if j.flags == nil || len(j.flags) > few {
		j.flags = map[lookup]int64{}
	}
	clear(j.flags)
}

func (j *joiner) addFound(value []byte) {
	var f found
	readNumbers(value, f.numbers())
	j.millis = f.millis
	j.flags[lookup{f.hashes, f.sink}] |= f.flags
	j.flags[anyRecord(f.sink)] |= f.flags
	if f.flags&isMasked != 0 {
		j.flags[maskedAt(f.millis, f.sink)] |= f.flags
	}
}

// find returns the flags of the rows and dead letters that a sink has for a
// record.
//
// A recreated topic reuses its offsets, so the hashes in the id must match too.
// A row may have the id that the record gets now, or an id from an earlier
// configuration: from before a mask was added, from before ids were bound, or
// from a different mask. In the last case only the record's time can be
// compared.
func (j *joiner) find(e *expected, sink int64) int64 {
	flags := j.flags[lookup{e.hashes[0], sink}]
	if flags&isStored != 0 || j.flags[anyRecord(sink)] == 0 {
		return flags
	}
	read := e.hashes[1]
	return flags | j.flags[lookup{read, sink}] | j.flags[lookup{hashes{content: read.content}, sink}] |
		j.flags[maskedAt(e.millis, sink)]
}

func (j *joiner) judge(value []byte) error {
	var e expected
	readNumbers(value, e.numbers())
	s := j.streams[e.stream]
	for _, i := range s.Sinks {
		v := verdict{flags: j.find(&e, int64(i)), line: e.line, millis: e.millis}
		switch sink := j.sinks[i]; {
		case v.flags&isStored != 0:
			v.fate = Stored
			if timeOf(e.millis).IsZero() { // the row may have the time at which it was read
				v.millis = j.millis
			}
		case v.flags != 0:
			v.fate = DeadLettered
		case e.offset >= s.Acked:
			v.fate = Unread
		case e.flags&isDropped != 0:
			v.fate = Dropped
		case sink.Unreadable != nil && sink.Unreadable(timeOf(e.millis)):
			v.fate = Unknown
		default:
			v.fate = Missing
			if sink.MayHaveExpired != nil && sink.MayHaveExpired(timeOf(e.millis), timeOf(e.arrivalMillis)) {
				v.flags |= mayHaveExpired
			}
		}
		if err := j.add(int(e.stream), i, e.offset, v); err != nil {
			return err
		}
	}
	return nil
}

// judgeUnseen gives verdicts on the rows and dead letters under a key for which
// the source shows no record. The source has removed the record, or the key is
// that of a later part of a split record.
func (j *joiner) judgeUnseen(key sortKey, expected bool) error {
	if len(j.flags) == 0 || key[1] > math.MaxInt64 {
		return nil
	}
	for _, stream := range j.byOrigin[key[0]] {
		s, offset := j.streams[stream], int64(key[1])
		if offset >= s.Held && (s.Numbered || expected) {
			continue
		}
		for _, sink := range s.Sinks {
			v := verdict{fate: Stored, flags: j.flags[anyRecord(int64(sink))], millis: j.millis}
			if v.flags == 0 {
				continue
			}
			if v.flags&isStored == 0 {
				v.fate = DeadLettered
			}
			if err := j.add(stream, sink, offset, v); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *joiner) add(stream, sink int, offset int64, v verdict) error {
	var value [verdictBytes]byte
	return addTo(j.verdicts, verdictKey(stream, sink, offset), appendNumbers(value[:0], v.numbers()))
}
