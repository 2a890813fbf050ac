package kafka

import "bytes"

// A chunk has room for recordsInChunk records, within these size limits. A pending record keeps its whole chunk alive,
// so chunks are small: under the default pending limits they hold at most 64 MiB, whichever records are pending.
const (
	recordsInChunk               = 4
	minChunkBytes, maxChunkBytes = 2 << 10, 128 << 10
)

// An arena allocates the memory of records from shared chunks. A chunk is never reused, so users may keep a record.
type arena struct {
	free []byte // the rest of the chunk
	// freeHeaders serves only this chunk's records. Otherwise a record would keep other chunks alive through its
	// headers.
	freeHeaders []Header
}

// bytes allocates n bytes. n must be positive.
func (a *arena) bytes(n int) []byte {
	if n > len(a.free) {
		a.free, a.freeHeaders = make([]byte, max(n, minChunkBytes, min(recordsInChunk*n, maxChunkBytes/n*n))), nil
	}
	b := a.free[:n:n]
	a.free = a.free[n:]
	return b
}

// clone copies b into the arena. It preserves the difference between nil and empty.
func (a *arena) clone(b []byte) []byte {
	if len(b) == 0 {
		return bytes.Clone(b)
	}
	return append(a.bytes(len(b))[:0], b...)
}

// headers allocates n headers for the latest record, which has recordBytes bytes. It assumes that the chunk's later
// records are similar, and reserves headers for them too.
func (a *arena) headers(n, recordBytes int) []Header {
	if n > len(a.freeHeaders) {
		a.freeHeaders = make([]Header, n*(1+len(a.free)/recordBytes))
	}
	h := a.freeHeaders[:n:n]
	a.freeHeaders = a.freeHeaders[n:]
	return h
}
