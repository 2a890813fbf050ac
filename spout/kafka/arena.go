package kafka

// A chunk has room for recordsInChunk records, within these sizes. A record that is kept holds its whole chunk, so
// chunks are small: whichever records wait, those within the default pending limits hold at most 64 MiB.
const (
	recordsInChunk               = 4
	minChunkBytes, maxChunkBytes = 2 << 10, 128 << 10
)

// An arena gives records their memory from chunks that they share. A chunk is never used again, so users can keep it.
type arena struct {
	free        []byte   // the rest of the chunk
	freeHeaders []Header // for the records of this chunk only, or they would hold other chunks too
}

// bytes returns room for n bytes, which is above 0.
func (a *arena) bytes(n int) []byte {
	if n > len(a.free) {
		a.free, a.freeHeaders = make([]byte, max(n, minChunkBytes, min(recordsInChunk*n, maxChunkBytes/n*n))), nil
	}
	b := a.free[:n:n]
	a.free = a.free[n:]
	return b
}

// clone keeps nil and empty apart.
func (a *arena) clone(b []byte) []byte {
	if len(b) == 0 {
		if b == nil {
			return nil
		}
		return []byte{}
	}
	kept := a.bytes(len(b))
	copy(kept, b)
	return kept
}

// headers returns room for the headers of the last record, which had this size. The chunk's later ones are likely alike.
func (a *arena) headers(n, recordBytes int) []Header {
	if n > len(a.freeHeaders) {
		a.freeHeaders = make([]Header, n*(1+len(a.free)/recordBytes))
	}
	h := a.freeHeaders[:n:n]
	a.freeHeaders = a.freeHeaders[n:]
	return h
}
