package engine

import (
	"fmt"
	"slices"
)

const (
	// A call's deliveries are buffered until the call has succeeded. If its full batches exceed stagedBytes they are
	// sent anyway, and only a restore can withdraw them. After such a restore the limit is maxStagedBytes, and a call
	// that exceeds it fails.
	stagedBytes    = 4 << 20
	maxStagedBytes = 256 << 20
	// stagedOverhead is the memory that a waiting delivery takes beside its value.
	stagedOverhead = 64
	// keptEntries is the length of the longest journal whose memory is kept for the next call.
	keptEntries = 4096
)

// journal records the deliveries of the call that is under way, so that they can be withdrawn if it fails.
//
// Deliveries go into their outlets' batches as usual. A batch that fills up during a call is sealed instead of sent,
// and leaves when the call ends. So a call that succeeds pays one entry for each delivery, and copies nothing.
type journal struct {
	open   bool // a call is under way, and none of its deliveries has been sent
	exempt bool // the present deliveries are kept even if the call fails
	leaked bool // the call has exceeded stagedBytes, so some of its deliveries have been sent
	strict bool // the limit is maxStagedBytes

	entries     []journalEntry
	sealed      []stagedOutlet // one entry for each sealed batch
	sealedBytes int
	onCommit    []func()
}

// stagedOutlet is any outlet, with its type hidden.
type stagedOutlet interface {
	withdraw(journalEntry)
	// sendSealed sends the batches that were sealed.
	sendSealed()
}

// journalEntry locates one delivery: the batch of its outlet, and its span among that batch's tuples or encoded bytes.
// It must not have more than four fields, or the compiler would not build it in registers.
type journalEntry struct {
	outlet      stagedOutlet
	batch, load int32
	at          span
}

type span struct{ from, to int32 }

func (j *journal) begin() { j.open, j.leaked = true, false }

// commit ends the call, and keeps its deliveries.
func (j *journal) commit() {
	j.open, j.entries = false, j.entries[:0]
	if len(j.sealed)+len(j.onCommit) > 0 || cap(j.entries) > keptEntries {
		j.release()
	}
}

func (j *journal) release() {
	sealed, onCommit := j.sealed, j.onCommit
	j.sealed, j.sealedBytes, j.onCommit = j.sealed[:0], 0, nil
	if cap(j.entries) > keptEntries {
		j.entries = nil
	}
	for _, f := range onCommit {
		f()
	}
	for _, o := range sealed {
		o.sendSealed()
	}
}

// withdraw ends the call, and takes its deliveries back. It returns false if some had already been sent.
func (j *journal) withdraw() bool {
	for _, e := range slices.Backward(j.entries) {
		e.outlet.withdraw(e)
	}
	j.onCommit = nil
	j.commit()
	return !j.leaked
}

// seal records that an outlet has a full batch which must wait for the end of the call.
func (j *journal) seal(o stagedOutlet, l load) {
	j.sealed = append(j.sealed, o)
	j.sealedBytes += l.bytes + stagedOverhead*l.tuples
	switch {
	case !j.strict && j.sealedBytes > stagedBytes:
		j.leaked = len(j.entries) > 0
		j.commit()
		j.open = !j.leaked
	case j.sealedBytes > maxStagedBytes:
		panic(fmt.Errorf("one call has emitted over %d MiB, which is too much to withdraw if it fails", maxStagedBytes>>20))
	}
}

// exempting calls emit, and keeps its deliveries even if the present call fails.
func (j *journal) exempting(emit func()) {
	defer func(was bool) { j.exempt = was }(j.exempt)
	j.exempt = true
	emit()
}

// ifKept calls f once it is certain that the present delivery will not be withdrawn.
func (j *journal) ifKept(f func()) {
	if j.open && !j.exempt {
		j.onCommit = append(j.onCommit, f)
	} else {
		f()
	}
}
