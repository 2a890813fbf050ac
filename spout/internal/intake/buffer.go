package intake

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/dustin/go-humanize"
)

// ErrTooLarge is the error for a batch past the Config's MaxBatchBytes.
var ErrTooLarge = errors.New("the batch is too large")

const minChunk, maxChunk = 4 << 10, 256 << 10

// A Buffer holds one batch. It grows a chunk at a time as bytes arrive, and never by a length that the sender
// announces. Each chunk counts against the Gate's limit on all Buffers together.
type Buffer struct {
	gate *Gate
	from *conn
	// Bytes is what has been read. It is never written again, so values may go on referring to it after Release.
	Bytes []byte
}

// NewBuffer returns an empty Buffer for the next batch of a connection from [Listen]. The caller must release it.
func (g *Gate) NewBuffer(from net.Conn) *Buffer { return &Buffer{gate: g, from: from.(*conn)} }

// TooLarge returns an [ErrTooLarge] that states the limit.
func (g *Gate) TooLarge() error {
	return fmt.Errorf("%w: the limit is %s (%d bytes) after decompression; send smaller batches, or raise the limit",
		ErrTooLarge, humanize.IBytes(uint64(g.MaxBatchBytes)), g.MaxBatchBytes)
}

// Fill reads r to its end. It fails with [ErrTooLarge], [ErrFull], or r's error. After it succeeds, the connection is
// not evicted, however long it waits for its answer.
func (b *Buffer) Fill(r io.Reader) error {
	var chunks [][]byte
	for size := 0; ; {
		chunk, err := b.readChunk(r, size)
		chunks, size = append(chunks, chunk), size+len(chunk)
		if err == io.EOF { //nolint:errorlint // as io.Reader has it
			break
		} else if err != nil {
			return err
		}
	}
	if !b.gate.pin(b.from) {
		return errEvicted
	}
	b.Bytes = chunks[0]
	if len(chunks) > 1 {
		b.Bytes = slices.Concat(chunks...)
	}
	return nil
}

// readChunk reads the chunk that follows the first before bytes. It reads one byte before it reserves memory, so that a
// batch which fits exactly is not refused.
func (b *Buffer) readChunk(r io.Reader, before int) (chunk []byte, err error) {
	var first [1]byte
	if _, err := io.ReadFull(r, first[:]); err != nil {
		return nil, err
	}
	size := min(max(before, minChunk), maxChunk, b.gate.MaxBatchBytes-before)
	if size == 0 {
		return nil, b.gate.TooLarge()
	}
	if err := b.gate.reserve(b.from, size); err != nil {
		return nil, err
	}
	chunk = append(make([]byte, 0, size), first[0])
	for len(chunk) < size && err == nil { // io.ReadFull would take a body that is cut short for a whole one
		var n int
		n, err = r.Read(chunk[len(chunk):size])
		chunk = chunk[:len(chunk)+n]
	}
	return chunk, err
}

// Release returns the Buffer's memory to the Gate's budget.
func (b *Buffer) Release() {
	b.gate.release(b.from)
	b.Bytes = nil
}
