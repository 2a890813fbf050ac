package intake

import (
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
)

// ErrTooLarge is the error for a batch past the Config's MaxBatchBytes.
var ErrTooLarge = errors.New("the batch is too large")

const (
	firstCapacity = 4 << 10
	batchesHeld   = 4
	leastHeld     = 1 << 20
)

// A Buffer holds one batch. It grows by what has arrived, never by what a sender says is to come, and takes each
// increase from what the Gate allows all of its Buffers together.
type Buffer struct {
	gate *Gate
	// Bytes is what has been read. It is never written again, so values may go on referring to it after Release.
	Bytes []byte
}

// NewBuffer returns an empty Buffer, which must be released.
func (g *Gate) NewBuffer() *Buffer { return &Buffer{gate: g} }

// TooLarge returns an [ErrTooLarge] that states the limit.
func (g *Gate) TooLarge() error {
	return fmt.Errorf("%w: the limit is %s (%d bytes) after decompression; send smaller batches, or raise the limit",
		ErrTooLarge, humanize.IBytes(uint64(g.MaxBatchBytes)), g.MaxBatchBytes)
}

// Append reads r to its end. It fails with [ErrTooLarge], [ErrFull], or r's error.
func (b *Buffer) Append(r io.Reader) error {
	for {
		var err error
		if free := b.Bytes[len(b.Bytes):cap(b.Bytes)]; len(free) > 0 {
			var n int
			n, err = r.Read(free)
			b.Bytes = b.Bytes[:len(b.Bytes)+n]
		} else {
			err = b.growIfMore(r)
		}
		if err == io.EOF { //nolint:errorlint // as io.Reader has it
			return nil
		} else if err != nil {
			return err
		}
	}
}

// growIfMore reads a byte before it makes room, so that a batch which fits exactly is neither refused nor copied.
func (b *Buffer) growIfMore(r io.Reader) error {
	var next [1]byte
	if _, err := io.ReadFull(r, next[:]); err != nil {
		return err
	}
	size := min(max(2*len(b.Bytes), firstCapacity), b.gate.MaxBatchBytes)
	switch {
	case size == len(b.Bytes):
		return b.gate.TooLarge()
	case !b.gate.reserve(size - len(b.Bytes)):
		return ErrFull
	}
	b.Bytes = append(append(make([]byte, 0, size), b.Bytes...), next[0])
	return nil
}

// Release gives the Buffer's room to other batches.
func (b *Buffer) Release() {
	b.gate.reserve(-cap(b.Bytes))
	b.Bytes = nil
}

// reserve never waits: senders that waited for each other's half-read batches would do so for ever.
func (g *Gate) reserve(n int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.buffered+n > max(batchesHeld*g.MaxBatchBytes, leastHeld) {
		return false
	}
	g.buffered += n
	g.task.SetGauge(bufferedBytes, float64(g.buffered))
	return true
}
