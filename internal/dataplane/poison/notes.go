package poison

import (
	"encoding/binary"
	"os"
	"time"
)

// keptNotes is how many notes of finished calls stay in the file before their slots are used again.
const keptNotes = 64

type callState uint8

const (
	running callState = iota + 1
	holding           // the call has returned, and its bolt holds the input
	finished
)

// note is the record of one call. Times count from the start of the search.
type note struct {
	Input   ids
	At      time.Duration // when it came into its state
	Task    int32
	State   callState
	Overdue bool // its trial has run out of patience
}

type stage uint8

const (
	noTrial stage = iota
	inControl
	inCall // or after it, while the input is held or the trial lingers
)

// pulse is the last sign of life of a process that is searching.
type pulse struct {
	At      time.Duration
	Growing bool // its memory has grown much of late

	// The trial that is under way, if any.
	Stage stage
	Input ids
	Began time.Duration
}

// slotSize has room for a note or a pulse. It divides a page, so that a slot is written whole or not at all.
const slotSize = 64

// notebook is a file of slots: the pulse, and then the notes. A write that fails only leaves the search without a clue,
// so the first error is kept for the status, and nothing waits for it.
type notebook struct {
	file  *os.File
	slots int
	free  []int // oldest first
	err   error
}

func createNotebook(path string) (*notebook, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	return &notebook{file: file}, err
}

func (b *notebook) takeSlot() int {
	if len(b.free) <= keptNotes {
		b.slots++
		return b.slots
	}
	slot := b.free[0]
	b.free = b.free[1:]
	return slot
}

func (b *notebook) returnSlot(slot int) { b.free = append(b.free, slot) }

func (b *notebook) write(slot int, record any) {
	var buf [slotSize]byte
	_, err := binary.Encode(buf[:], binary.LittleEndian, record)
	if err == nil {
		_, err = b.file.WriteAt(buf[:], int64(slot)*slotSize)
	}
	if b.err == nil {
		b.err = err
	}
}

// readNotebook returns what a dead process has left, and whether it left anything.
func readNotebook(path string) (last pulse, notes []note, ok bool) {
	data, err := os.ReadFile(path)
	if err != nil || len(data) < slotSize {
		return last, nil, false
	}
	_, _ = binary.Decode(data, binary.LittleEndian, &last) // it fails only on input that is too short
	for data = data[slotSize:]; len(data) >= slotSize; data = data[slotSize:] {
		var n note
		_, _ = binary.Decode(data, binary.LittleEndian, &n)
		notes = append(notes, n)
	}
	return last, notes, true
}
