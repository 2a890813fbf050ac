package kafka

// A tracker finds the offset that is safe to commit for one partition: that of the oldest record in flight or, if there
// is none, the next one to read. It does no I/O and takes no lock.
//
// Offsets have holes, so counting acks upward from the last commit would stop at the first hole. A window of flags would
// grow without bound behind one stuck record. So the records in flight form a linked list in order of offset, inside a
// slice whose slots are reused: each step takes constant time, and memory follows the number in flight.
type tracker struct {
	next  int64  // every record below it has been delivered
	slots []slot // slots[0] is the list's sentinel
	free  int32  // the first unused slot, chained through newer; 0 if there is none
}

type slot struct {
	offset       int64
	older, newer int32
}

func newTracker(start int64) tracker { return tracker{next: start, slots: make([]slot, 1)} }

// deliver notes that a record is in flight, and returns the slot to pass to ack. The offset must be at least t.next.
func (t *tracker) deliver(offset int64) int32 {
	i := t.free
	if i == 0 {
		i = int32(len(t.slots))
		t.slots = append(t.slots, slot{})
	}
	t.free = t.slots[i].newer
	newest := t.slots[0].older
	t.slots[i] = slot{offset: offset, older: newest}
	t.slots[newest].newer, t.slots[0].older = i, i
	t.next = offset + 1
	return i
}

// ack ends the flight of the record in slot i. Call it once for each deliver.
func (t *tracker) ack(i int32) {
	s := t.slots[i]
	t.slots[s.older].newer, t.slots[s.newer].older = s.newer, s.older
	t.slots[i].newer, t.free = t.free, i
}

// skipTo notes that no record below offset remains to be delivered.
func (t *tracker) skipTo(offset int64) { t.next = max(t.next, offset) }

// settled reports whether no record is in flight.
func (t *tracker) settled() bool { return t.slots[0].newer == 0 }

// safe returns the offset to commit. It never decreases.
func (t *tracker) safe() int64 {
	if t.settled() {
		return t.next
	}
	return t.slots[t.slots[0].newer].offset
}
