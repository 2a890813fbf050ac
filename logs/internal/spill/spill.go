// Package spill sorts more pairs of bytes than fit in memory.
//
// Pairs collect in memory. Each time that they fill the budget, they are sorted and written as one run to a temporary
// file, and the runs are merged at the end. The file is unlinked at once, so not even a crash leaves it behind.
package spill

import (
	"bufio"
	"bytes"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
)

// Pair is a key to sort by and the values that go with it.
type Pair struct {
	Key    []byte
	Values [2][]byte
}

func (p Pair) size() int {
	const overhead = 96
	return len(p.Key) + len(p.Values[0]) + len(p.Values[1]) + overhead
}

func (p Pair) lengths() [3]int { return [3]int{len(p.Key), len(p.Values[0]), len(p.Values[1])} }

// pairIn returns the pair whose parts lie in block, one after another. An empty part is nil.
func pairIn(block []byte, lengths [3]int) Pair {
	var parts [3][]byte
	for i, n := range lengths {
		if n > 0 {
			parts[i], block = block[:n:n], block[n:]
		}
	}
	return Pair{parts[0], [2][]byte(parts[1:])}
}

// write adds the three lengths and then the three parts to w, whose Flush reports any error.
func (p Pair) write(w *bufio.Writer) {
	head := w.AvailableBuffer()
	for _, n := range p.lengths() {
		head = binary.AppendUvarint(head, uint64(n))
	}
	for _, part := range [...][]byte{head, p.Key, p.Values[0], p.Values[1]} {
		_, _ = w.Write(part)
	}
}

// read reverses write. It returns io.EOF if r has no more pairs.
func (p *Pair) read(r *bufio.Reader) error {
	var lengths [3]int
	for i := range lengths {
		n, err := binary.ReadUvarint(r)
		if err != nil {
			return err
		}
		lengths[i] = int(n)
	}
	block := make([]byte, lengths[0]+lengths[1]+lengths[2])
	_, err := io.ReadFull(r, block)
	*p = pairIn(block, lengths)
	return err
}

// Sorter sorts pairs by key. Call Add for each, then Sorted once, then Close.
type Sorter struct {
	budget, limit int

	pairs  []Pair
	size   int
	cutoff []byte // if not nil, `limit` pairs are known to sort no later than this key

	file *os.File
	runs []*io.SectionReader
	end  int64
}

// New returns a sorter that keeps about budget bytes in memory. If limit is not 0, only the first limit are wanted.
func New(budget, limit int) *Sorter { return &Sorter{budget: budget, limit: limit} }

// Add takes a copy of p.
func (s *Sorter) Add(p Pair) error {
	if s.cutoff != nil && bytes.Compare(p.Key, s.cutoff) >= 0 {
		return nil
	}
	if n := len(s.pairs); n == cap(s.pairs) { // append would grow it by a quarter, and copy it many more times
		s.pairs = slices.Grow(s.pairs, n)
	}
	s.pairs = append(s.pairs, pairIn(slices.Concat(p.Key, p.Values[0], p.Values[1]), p.lengths()))
	if s.size += p.size(); s.size < s.budget {
		return nil
	}
	if s.sort(); s.size < s.budget/2 { // the limit has made room
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("sort in a temporary file (TMPDIR chooses its folder): %w", err)
	}
	return nil
}

// sort orders the pairs in memory, and drops those past the limit.
func (s *Sorter) sort() {
	slices.SortFunc(s.pairs, func(a, b Pair) int { return bytes.Compare(a.Key, b.Key) })
	if s.limit > 0 && len(s.pairs) >= s.limit {
		for _, p := range s.pairs[s.limit:] {
			s.size -= p.size()
		}
		s.pairs = slices.Delete(s.pairs, s.limit, len(s.pairs))
		s.cutoff = s.pairs[s.limit-1].Key
	}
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
	for _, p := range s.pairs {
		p.write(w)
	}
	if err := w.Flush(); err != nil {
		return err
	}
	start := s.end
	if s.end, err = s.file.Seek(0, io.SeekCurrent); err != nil {
		return err
	}
	s.runs = append(s.runs, io.NewSectionReader(s.file, start, s.end-start))
	clear(s.pairs)
	s.pairs, s.size = s.pairs[:0], 0
	return nil
}

// Sorted yields the pairs in the order of their keys, up to the limit. An error ends the sequence.
func (s *Sorter) Sorted() iter.Seq2[Pair, error] {
	return func(yield func(Pair, error) bool) {
		s.sort()
		var runs merge
		err := runs.add(s.nextInMemory)
		for _, section := range s.runs {
			r := bufio.NewReaderSize(section, 32<<10)
			err = errors.Join(err, runs.add(func(p *Pair) error { return p.read(r) }))
		}
		for n := 0; err == nil && len(runs) > 0 && (s.limit == 0 || n < s.limit); n++ {
			if !yield(runs[0].head, nil) {
				return
			}
			err = runs.advance()
		}
		if err != nil {
			yield(Pair{}, fmt.Errorf("read back the temporary file of a sort: %w", err))
		}
	}
}

func (s *Sorter) nextInMemory(p *Pair) error {
	if len(s.pairs) == 0 {
		return io.EOF
	}
	*p, s.pairs = s.pairs[0], s.pairs[1:]
	return nil
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
	}
}

// A run is a sorted sequence: its first pair, and a way to read each later one until io.EOF.
type run struct {
	head Pair
	next func(*Pair) error
}

// merge is a heap of the runs that have not ended, by their heads.
type merge []run

func (m *merge) add(next func(*Pair) error) error {
	r := run{next: next}
	err := next(&r.head)
	if err == nil {
		heap.Push(m, r)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// advance moves the first run to its next pair.
func (m *merge) advance() error {
	first := &(*m)[0]
	err := first.next(&first.head)
	if errors.Is(err, io.EOF) {
		heap.Pop(m)
		return nil
	}
	heap.Fix(m, 0)
	return err
}

func (m merge) Len() int           { return len(m) }
func (m merge) Less(i, j int) bool { return bytes.Compare(m[i].head.Key, m[j].head.Key) < 0 }
func (m merge) Swap(i, j int)      { m[i], m[j] = m[j], m[i] }
func (m *merge) Push(x any)        { *m = append(*m, x.(run)) }

func (m *merge) Pop() any {
	last := (*m)[len(*m)-1]
	*m = (*m)[:len(*m)-1]
	return last
}
