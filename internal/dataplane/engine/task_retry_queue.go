package engine

import (
	"cmp"
	"slices"
	"time"
)

// schedule says when a retry is due. Retries that are due at the same time run in their original order.
type schedule struct {
	due   time.Duration
	order uint64
}

func (s schedule) scheduled() schedule { return s }

// retryQueue is a container/heap of retries, earliest first. A spout keeps its failed roots in one, and a bolt its parked
// inputs.
type retryQueue[T interface{ scheduled() schedule }] []T

func (q retryQueue[T]) Len() int      { return len(q) }
func (q retryQueue[T]) Swap(i, j int) { q[i], q[j] = q[j], q[i] }

func (q retryQueue[T]) Less(i, j int) bool {
	a, b := q[i].scheduled(), q[j].scheduled()
	return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.order, b.order)) < 0
}

func (q *retryQueue[T]) Push(x any) { *q = append(*q, x.(T)) }

func (q *retryQueue[T]) Pop() any {
	n := len(*q)
	last := (*q)[n-1]
	*q = slices.Delete(*q, n-1, n)
	return last
}
