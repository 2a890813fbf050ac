package keyed

import "container/heap"

// Timers is a table with one time for each key, in nanoseconds since 1970, and a heap that finds the earliest.
type Timers[K comparable] struct {
	*Table[K, int64]
	queue queue
}

func newTimers[K comparable](table *Table[K, int64]) *Timers[K] {
	t := &Timers[K]{Table: table}
	table.moved = func(slot int32) {
		e := table.at(slot)
		t.queue.set(slot, e.value, e.written > deleted)
	}
	return t
}

// Earliest returns the time of the next timer.
func (t *Timers[K]) Earliest() (at int64, ok bool) {
	if len(t.queue.items) == 0 {
		return 0, false
	}
	return t.queue.items[0].at, true
}

// Pop deletes the earliest timer, and returns its key. The table must have a timer that is not suspended.
func (t *Timers[K]) Pop() K {
	key := t.at(t.queue.items[0].slot).key
	t.Delete(key)
	return key
}

// Suspend hides a key's timer from Earliest and Pop until the key is next written. The timer stays in the snapshots.
func (t *Timers[K]) Suspend(key K) {
	if slot := t.find(key); slot >= 0 {
		t.queue.set(slot, 0, false)
	}
}

// queue is a heap of slots by time, with an index that finds any slot in the heap.
type queue struct {
	items  []timer
	places []int32 // by slot: the index in items plus one, or zero
}

type timer struct {
	at   int64
	slot int32
}

func (q *queue) set(slot int32, at int64, present bool) {
	for int(slot) >= len(q.places) {
		q.places = append(q.places, 0)
	}
	switch i := int(q.places[slot]) - 1; {
	case present && i < 0:
		q.items = append(q.items, timer{at, slot})
		q.places[slot] = int32(len(q.items))
		heap.Fix(q, len(q.items)-1)
	case present:
		q.items[i].at = at
		heap.Fix(q, i)
	case i >= 0:
		heap.Remove(q, i)
		q.places[slot] = 0
	}
}

func (q *queue) Len() int           { return len(q.items) }
func (q *queue) Less(i, j int) bool { return q.items[i].at < q.items[j].at }
func (q *queue) Push(any)           { panic("set appends by itself, to box nothing") }

func (q *queue) Pop() any {
	q.items = q.items[:len(q.items)-1]
	return nil
}

func (q *queue) Swap(i, j int) {
	q.items[i], q.items[j] = q.items[j], q.items[i]
	q.places[q.items[i].slot], q.places[q.items[j].slot] = int32(i+1), int32(j+1)
}
