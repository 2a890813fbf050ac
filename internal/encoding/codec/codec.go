// Package codec carries tuples between workers.
//
// [For] inspects a Go type once and compiles it into closures that read and write values through their memory
// offsets. The encoding is never stored, and both ends of a connection run the same binary, so it names no fields
// and copies numbers as they lie in memory:
//
//	number            its bytes in memory; a run of numbers with no padding is one copy
//	bool              0 or 1
//	string            uvarint length, bytes
//	slice, map        uvarint 0 for nil, else length+1; the elements, or keys and values in turn
//	pointer           0 for nil, else 1 and the value
//	array, struct     the elements or fields in order; a single 0 if there are none
//	time.Time         Unix seconds (8 bytes), nanoseconds (4), zone offset (4); unless UTC, the zone's kind and name
//	marshalled value  uvarint length, the bytes from protobuf or from the type's own method
//
// Every value takes at least one byte, which is what lets a length be checked against the input that must back it.
// A value travels as a tree: two pointers to one object arrive as pointers to two equal objects.
package codec

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

const (
	// MaxDepth is how many pointers, slices and maps may lie on one path into a value.
	MaxDepth = 1000
	// MaxBytes is the size of the largest encoded value.
	MaxBytes = 64 << 20
)

var (
	// ErrTooDeep reports a value that is cyclic or nested beyond MaxDepth.
	ErrTooDeep = fmt.Errorf("the value is cyclic or nested more than %d levels deep: flatten it", MaxDepth)
	// ErrTooLarge reports a value that exceeds MaxBytes.
	ErrTooLarge = fmt.Errorf("the value takes more than %d MiB: split it", MaxBytes>>20)
	// ErrMalformed reports bytes that are not the encoding of one value of the codec's type.
	ErrMalformed = errors.New("the bytes are not an encoded value of this type")
)

// A Codec encodes and decodes values of type T. It is safe for concurrent use.
//
// The compiler assumes that the pointers given to its methods escape. To avoid an allocation, pass the address of a
// value that is already on the heap, such as an element of a batch.
type Codec[T any] struct {
	typ   *Type
	coder coder
	sizer sizer
}

// For returns the codec of T, or an error that names the part of T that cannot be encoded and how to fix it.
func For[T any]() (*Codec[T], error) {
	t, err := Describe(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return &Codec[T]{typ: t, coder: *compiler{}.compile(t), sizer: newSizer(t)}, nil
}

// Append appends the encoding of *v to dst. After an error it returns dst at its original length.
// It allocates only to grow dst, apart from what a marshaller or the protobuf runtime allocates.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	lim := limits{end: len(dst) + MaxBytes}
	out, err := c.coder.encode(dst, unsafe.Pointer(v), lim)
	if err != nil {
		return dst, err
	}
	if len(out) > lim.end {
		return dst, ErrTooLarge
	}
	return out, nil
}

// Decode reads src, which must be exactly one encoded value, into *v, which must be zero. The result shares no
// memory with src. After an error, *v may be partly filled.
func (c *Codec[T]) Decode(a *Arena, src []byte, v *T) error {
	a.unclaimed = len(src)
	rest, err := c.coder.decode(a, src, unsafe.Pointer(v), 0)
	if err == nil && len(rest) > 0 {
		return ErrMalformed
	}
	return err
}

// Size estimates the bytes of memory that *v holds, itself included. See [Type.Size].
func (c *Codec[T]) Size(v *T) int {
	return c.sizer.of(unsafe.Pointer(v))
}

// Copy returns v, which must be a T, as it is after encoding and decoding. It is for callers that do not know T.
func (c *Codec[T]) Copy(v any) (any, error) {
	var to T
	encoded, err := c.Append(nil, new(v.(T)))
	if err == nil {
		err = c.Decode(new(Arena), encoded, &to)
	}
	return to, err
}
