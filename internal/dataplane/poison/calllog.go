package poison

import (
	"cmp"
	"encoding/binary"
	"os"
	"time"
)

// keptRecords is how many records of finished calls stay in the file before their slots are reused.
const keptRecords = 64

type callState uint8

const (
	running callState = iota + 1
	holding           // the call has returned, and its bolt holds the input
	finished
)

// callRecord is the record of one call. Times count from the start of the search.
type callRecord struct {
	Input   ids
	At      time.Duration // when the call entered State
	Task    int32
	State   callState
	Overdue bool // the call's isolated run has timed out
}

type stage uint8

const (
	notIsolated stage = iota
	inControl
	inCall // also after the call, while the input is held or the isolated run lingers
)

// heartbeat is the last sign of life of a process that is searching.
type heartbeat struct {
	At      time.Duration
	Growing bool // the process's memory has recently grown by growthBytes or more

	// The isolated run in progress, if any.
	Stage stage
	Input ids
	Began time.Duration
}

// slotSize has room for a callRecord or a heartbeat. It divides the page size, so that a slot is written whole or not
// at all.
const slotSize = 64

// callLog is a file of slots. Slot 0 has the heartbeat, and the others have call records. A failed write only costs the
// search a clue, so the first error is kept for the status, and the call goes ahead.
type callLog struct {
	file  *os.File
	slots int
	free  []int // oldest first
	err   error
}

func (l *callLog) takeSlot() int {
	if len(l.free) <= keptRecords {
		l.slots++
		return l.slots
	}
	slot := l.free[0]
	l.free = l.free[1:]
	return slot
}

func (l *callLog) returnSlot(slot int) { l.free = append(l.free, slot) }

func (l *callLog) write(slot int, record any) {
	var buf [slotSize]byte
	_, err := binary.Encode(buf[:], binary.LittleEndian, record)
	if err == nil {
		_, err = l.file.WriteAt(buf[:], int64(slot)*slotSize)
	}
	l.err = cmp.Or(l.err, err)
}

// readCallLog returns the heartbeat and the call records that a dead process has left. ok is false if it left none.
func readCallLog(path string) (last heartbeat, records []callRecord, ok bool) {
	data, err := os.ReadFile(path)
	if err != nil || len(data) < slotSize {
		return last, nil, false
	}
	_, _ = binary.Decode(data, binary.LittleEndian, &last) // it fails only on input that is too short
	for data = data[slotSize:]; len(data) >= slotSize; data = data[slotSize:] {
		var n callRecord
		_, _ = binary.Decode(data, binary.LittleEndian, &n)
		records = append(records, n)
	}
	return last, records, true
}
