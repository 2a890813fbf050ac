// Package spill sorts more pairs of bytes than fit in memory.
//
// Pairs collect in memory. Each time that they fill the budget, they are sorted and written as one run to a temporary
// file, and the runs are merged at the end. The file is unlinked at once, so not even a crash leaves it behind.
package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
)

// Sorter sorts pairs by key. Call Add for each, then Sorted once, then Close.
type Sorter struct {
	budget, limit int

	// The pairs in memory are frames in one array, and the sort moves only a
	// small entry for each. Neither holds pointers for the garbage collector to
	// follow.
	frames  []byte
	entries []entry
	cutoff  []byte // if not nil, `limit` pairs are known to sort no later than this key

	file *os.File
	runs []*io.SectionReader
	end  int64
}

// An entry holds the first 16 bytes of a pair's key, which decide most
// comparisons, and the position of the pair's frame.
type entry struct {
	high, low uint64
	at        int
}

const entryBytes = 24

// New returns a sorter that keeps about budget bytes in memory. If limit is not
// 0, the sorter yields only the first limit pairs.
func New(budget, limit int) *Sorter { return &Sorter{budget: budget, limit: limit} }

func (s *Sorter) size() int { return len(s.frames) + entryBytes*len(s.entries) }

func (s *Sorter) frame(e entry) []byte { return s.frames[e.at:][:frameLength(s.frames[e.at:])] }

func (s *Sorter) pair(e entry) Pair { return pairIn(s.frames[e.at:]) }

// Add takes a copy of p.
func (s *Sorter) Add(p Pair) error {
	if s.cutoff != nil && bytes.Compare(p.Key, s.cutoff) >= 0 {
		return nil
	}
	var start [16]byte
	copy(start[:], p.Key)
	s.entries = append(s.entries, entry{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:]), len(s.frames)})
	s.frames = p.appendFrame(s.frames)
	if s.size() < s.budget {
		return nil
	}
	s.sort()
	if s.size() < s.budget/2 { // the limit has made room
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("sort in a temporary file (TMPDIR chooses its folder): %w", err)
	}
	return nil
}

// sort orders the pairs in memory, and drops those past the limit.
func (s *Sorter) sort() {
	slices.SortFunc(s.entries, func(a, b entry) int {
		switch {
		case a.high != b.high:
			return cmp.Compare(a.high, b.high)
		case a.low != b.low:
			return cmp.Compare(a.low, b.low)
		}
		return bytes.Compare(s.pair(a).Key, s.pair(b).Key)
	})
	if s.limit == 0 || len(s.entries) < s.limit {
		return
	}
	s.entries = s.entries[:s.limit]
	s.cutoff = bytes.Clone(s.pair(s.entries[s.limit-1]).Key)
	var kept []byte
	for i, e := range s.entries {
		s.entries[i].at = len(kept)
		kept = append(kept, s.frame(e)...)
	}
	s.frames = kept
}

func (s *Sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "topo-sort-"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	w := bufio.NewWriterSize(s.file, 256<<10)
	for _, e := range s.entries {
		_, _ = w.Write(s.frame(e)) // Flush reports an error
	}
	if err := w.Flush(); err != nil {
		return err
	}
	s.runs = append(s.runs, io.NewSectionReader(s.file, s.end, int64(len(s.frames))))
	s.end += int64(len(s.frames))
	s.frames, s.entries = s.frames[:0], s.entries[:0]
	return nil
}

// Sorted yields the pairs in the order of their keys, up to the limit. An error ends the sequence.
func (s *Sorter) Sorted() iter.Seq2[Pair, error] {
	return func(yield func(Pair, error) bool) {
		s.sort()
		var runs merge
		err := runs.insert(&run{next: s.nextInMemory})
		for _, section := range s.runs {
			r := &frameReader{Reader: bufio.NewReaderSize(section, 32<<10)}
			err = errors.Join(err, runs.insert(&run{next: r.next}))
		}
		for n := 0; err == nil && len(runs) > 0 && (s.limit == 0 || n < s.limit); n++ {
			first := runs[0]
			if !yield(first.head, nil) {
				return
			}
			runs = slices.Delete(runs, 0, 1)
			err = runs.insert(first)
		}
		if err != nil {
			yield(Pair{}, fmt.Errorf("read back the temporary file of a sort: %w", err))
		}
	}
}

func (s *Sorter) nextInMemory(p *Pair) error {
	if len(s.entries) == 0 {
		return io.EOF
	}
	*p, s.entries = s.pair(s.entries[0]), s.entries[1:]
	return nil
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
	}
}

// A run is a sorted sequence of pairs. head is its current pair, and next reads
// the following one or returns io.EOF.
type run struct {
	head Pair
	next func(*Pair) error
}

// A merge holds the runs that have not ended, in the order of their heads.
type merge []*run

// insert reads the next pair of a run and puts the run in its place, unless the run has ended.
func (m *merge) insert(r *run) error {
	switch err := r.next(&r.head); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	}
	at, _ := slices.BinarySearchFunc(*m, r, func(a, b *run) int { return bytes.Compare(a.head.Key, b.head.Key) })
	*m = slices.Insert(*m, at, r)
	return nil
}

// Pair is a key to sort by and the values that go with it. An empty part comes back as nil.
type Pair struct {
	Key    []byte
	Values [2][]byte
}

// headBytes is the length of a frame's head. A frame holds a pair: the lengths of its three parts, and then the parts.
const headBytes = 12

func (p Pair) appendFrame(dst []byte) []byte {
	parts := [...][]byte{p.Key, p.Values[0], p.Values[1]}
	for _, part := range parts {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(part)))
	}
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}

func partLength(frame []byte, part int) int { return int(binary.LittleEndian.Uint32(frame[4*part:])) }

// frameLength returns the length of the frame that starts with the given head.
func frameLength(head []byte) int {
	return headBytes + partLength(head, 0) + partLength(head, 1) + partLength(head, 2)
}

// pairIn returns the pair of the frame at the start of data, whose memory it shares.
func pairIn(data []byte) Pair {
	var parts [3][]byte
	rest := data[headBytes:]
	for i := range parts {
		if n := partLength(data, i); n > 0 {
			parts[i], rest = rest[:n:n], rest[n:]
		}
	}
	return Pair{parts[0], [2][]byte(parts[1:])}
}

// A frameReader reads pairs that the caller may keep. Small ones share a block of memory.
type frameReader struct {
	*bufio.Reader
	block []byte
}

// next returns io.EOF if there are no more pairs.
func (r *frameReader) next(p *Pair) error {
	const blockBytes = 4 << 10
	head, err := r.Peek(headBytes)
	if err != nil {
		return err
	}
	n := frameLength(head)
	if n > len(r.block) {
		r.block = make([]byte, max(n, blockBytes))
	}
	if _, err := io.ReadFull(r, r.block[:n]); err != nil {
		return err
	}
	*p, r.block = pairIn(r.block), r.block[n:]
	return nil
}
