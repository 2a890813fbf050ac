package transport

import (
	"slices"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// keptBuffer is the capacity above which a buffer is not reused.
const keptBuffer = 4 << 20

// frameCodec passes messages of type *[]byte through gRPC as they are, and encodes all others as protobuf.
type frameCodec struct{}

func (frameCodec) Name() string { return "topo-frames" }

// Marshal gives a raw message's buffer to gRPC, which returns it to the pool once it is on the wire.
func (frameCodec) Marshal(v any) (mem.BufferSlice, error) {
	if buf, raw := v.(*[]byte); raw {
		return mem.BufferSlice{mem.NewBuffer(buf, &buffers)}, nil
	}
	return encoding.GetCodecV2(proto.Name).Marshal(v)
}

// Unmarshal reuses the caller's buffer for a raw message.
func (frameCodec) Unmarshal(data mem.BufferSlice, v any) error {
	buf, raw := v.(*[]byte)
	if !raw {
		return encoding.GetCodecV2(proto.Name).Unmarshal(data, v)
	}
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
