package window

import (
	"cmp"
	"slices"
)

// The types in this file are kept in checkpoints, so the names of their fields are a stored format.

// pane is the accumulator of an interval of time, or of a range of values, that starts at At.
type pane[A any] struct {
	At  int64
	Acc A
}

// maxBlock is the most panes that an insertion into a timeline moves.
const maxBlock = 128

// timeline holds panes in order. It is split into blocks, none of them empty, since a key can have any number of open
// panes and get them in any order: one partition may be days ahead of another.
type timeline[A any] [][]pane[A]

// at returns the accumulator of the pane with the given start, and whether that pane had to be created.
func (t *timeline[A]) at(start int64) (acc *A, made bool) {
	if len(*t) == 0 {
		*t = timeline[A]{{{At: start}}}
		return &t.first().Acc, true
	}
	b, _ := slices.BinarySearchFunc((*t)[:len(*t)-1], start, func(block []pane[A], start int64) int {
		return cmp.Compare(block[len(block)-1].At, start)
	})
	block := (*t)[b]
	i, found := slices.BinarySearchFunc(block, start, func(p pane[A], start int64) int { return cmp.Compare(p.At, start) })
	switch {
	case found:
		return &block[i].Acc, false
	case len(block) >= maxBlock:
		*t = slices.Replace(*t, b, b+1, slices.Clone(block[:maxBlock/2]), slices.Clone(block[maxBlock/2:]))
		return t.at(start)
	}
	(*t)[b] = slices.Insert(block, i, pane[A]{At: start})
	return &(*t)[b][i].Acc, true
}

// first returns the earliest pane, or nil.
func (t timeline[A]) first() *pane[A] {
	if len(t) == 0 {
		return nil
	}
	return &t[0][0]
}

// second returns the pane after the first, or nil. The timeline must not be empty.
func (t timeline[A]) second() *pane[A] {
	if len(t[0]) > 1 {
		return &t[0][1]
	}
	return t[1:].first()
}

func (t *timeline[A]) pop() pane[A] {
	p := *t.first()
	if (*t)[0] = dropFirst((*t)[0], 1); len((*t)[0]) == 0 {
		*t = dropFirst(*t, 1)
	}
	return p
}

// queue holds the complete panes of a sliding window. Sliding by one step takes an amortised constant number of merges,
// however many panes the window has.
//
// This is the two-stacks algorithm. Each of the first Folded panes has been merged with the folded panes after it, and
// Sum is the merge of the remaining panes. The window is thus the first pane merged with Sum, and the first pane can be
// dropped at no cost. If a pane must be dropped while none is folded, it is subtracted from Sum or, if the aggregator
// cannot subtract, all panes are folded.
type queue[A any] struct {
	Panes  []pane[A]
	Folded int
	Sum    A
}

func (q *queue[A]) push(m merger[A], p pane[A]) {
	q.Panes = append(q.Panes, p)
	m.merge(&q.Sum, &q.Panes[len(q.Panes)-1].Acc)
}

// total returns the merge of all panes. If m can subtract, the result may share memory with the queue.
func (q *queue[A]) total(m merger[A]) *A {
	if q.Folded == 0 && m.subtract != nil {
		return &q.Sum
	}
	total := new(A)
	if q.Folded > 0 {
		m.merge(total, &q.Panes[0].Acc)
	}
	m.merge(total, &q.Sum)
	return total
}

// dropBefore removes the panes that start before the given point.
func (q *queue[A]) dropBefore(m merger[A], start int64) {
	if n := len(q.Panes); n == 0 || q.Panes[n-1].At < start {
		*q = queue[A]{}
		return
	}
	for q.Panes[0].At < start {
		switch {
		case q.Folded > 0:
			q.Folded--
		case m.subtract != nil:
			m.subtract(&q.Sum, &q.Panes[0].Acc)
		default:
			for i := len(q.Panes) - 2; i > 0; i-- {
				m.merge(&q.Panes[i].Acc, &q.Panes[i+1].Acc)
			}
			q.Folded, q.Sum = len(q.Panes)-1, *new(A)
		}
		q.Panes = dropFirst(q.Panes, 1)
	}
}
