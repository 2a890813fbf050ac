package transport

import (
	"slices"
	"sync"

	"google.golang.org/grpc/mem"
)

// keptBuffer is the largest buffer that is used again.
const keptBuffer = 4 << 20

// rawCodec passes messages of type *[]byte through gRPC as they are.
type rawCodec struct{}

func (rawCodec) Name() string { return "topo-frames" }

// Marshal gives the buffer to gRPC, which puts it in the pool once it is on the wire.
func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.NewBuffer(v.(*[]byte), &buffers)}, nil
}

// Unmarshal reuses the caller's buffer.
func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	buf := v.(*[]byte)
	*buf = slices.Grow((*buf)[:0], data.Len())[:data.Len()]
	data.CopyTo(*buf)
	return nil
}

// pool holds the buffers of outgoing messages, whose size is not known in advance. Unlike gRPC's own pools, it does
// not clear them.
type pool struct{ pool sync.Pool }

var buffers pool

func (p *pool) Get(length int) *[]byte {
	buf, ok := p.pool.Get().(*[]byte)
	if !ok {
		buf = new([]byte)
	}
	*buf = slices.Grow((*buf)[:0], max(length, 4<<10))[:length]
	return buf
}

func (p *pool) Put(buf *[]byte) {
	if cap(*buf) <= keptBuffer {
		p.pool.Put(buf)
	}
}
