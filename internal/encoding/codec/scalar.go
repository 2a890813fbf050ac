package codec

import (
	"encoding/binary"
	"math"
	"unsafe"
)

func appendLength(dst []byte, n int) []byte {
	return binary.AppendUvarint(dst, uint64(n))
}

func readLength(src []byte) (n int, rest []byte, err error) {
	if len(src) > 0 && src[0] < 0x80 {
		return int(src[0]), src[1:], nil
	}
	u, width := binary.Uvarint(src)
	if width <= 0 || u > math.MaxInt32 {
		return 0, nil, ErrMalformed
	}
	return int(u), src[width:], nil
}

// readBlock reads a length and that many bytes. The block aliases src.
func readBlock(src []byte) (block, rest []byte, err error) {
	n, src, err := readLength(src)
	if err != nil || n > len(src) {
		return nil, nil, ErrMalformed
	}
	return src[:n], src[n:], nil
}

// appendWithin appends b, refusing before it copies anything that is too large.
func appendWithin[B string | []byte](dst []byte, b B, lim limits) ([]byte, error) {
	if len(dst)+len(b) > lim.end {
		return nil, ErrTooLarge
	}
	return append(dst, b...), nil
}

func memory(p unsafe.Pointer, size int) []byte {
	return unsafe.Slice((*byte)(p), size)
}

func readMemory(src []byte, p unsafe.Pointer, size int) ([]byte, error) {
	if len(src) < size {
		return nil, ErrMalformed
	}
	copy(memory(p, size), src)
	return src[size:], nil
}

// rawCoder copies size bytes that hold only numbers.
func rawCoder(size int) coder {
	if size == 8 {
		return coder{encodeWord, decodeWord}
	}
	return coder{
		encode: func(dst []byte, p unsafe.Pointer, _ limits) ([]byte, error) {
			return append(dst, memory(p, size)...), nil
		},
		decode: func(_ *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
			return readMemory(src, p, size)
		},
	}
}

// encodeWord and decodeWord copy the commonest size of number with one move instead of a call.
func encodeWord(dst []byte, p unsafe.Pointer, _ limits) ([]byte, error) {
	return binary.NativeEndian.AppendUint64(dst, binary.NativeEndian.Uint64((*[8]byte)(p)[:])), nil
}

func decodeWord(_ *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
	if len(src) < 8 {
		return nil, ErrMalformed
	}
	*(*[8]byte)(p) = [8]byte(src)
	return src[8:], nil
}

func encodeBool(dst []byte, p unsafe.Pointer, _ limits) ([]byte, error) {
	return append(dst, *(*byte)(p)), nil
}

func decodeBool(_ *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
	if len(src) == 0 || src[0] > 1 {
		return nil, ErrMalformed
	}
	*(*bool)(p) = src[0] == 1
	return src[1:], nil
}

func encodeNothing(dst []byte, _ unsafe.Pointer, _ limits) ([]byte, error) {
	return append(dst, 0), nil
}

func decodeNothing(_ *Arena, src []byte, _ unsafe.Pointer, _ int) ([]byte, error) {
	if len(src) == 0 || src[0] != 0 {
		return nil, ErrMalformed
	}
	return src[1:], nil
}

func encodeString(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
	s := *(*string)(p)
	return appendWithin(appendLength(dst, len(s)), s, lim)
}

func decodeString(a *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
	block, rest, err := readBlock(src)
	*(*string)(p) = a.string(block)
	return rest, err
}

func encodeBytes(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
	b := *(*[]byte)(p)
	if b == nil {
		return append(dst, 0), nil
	}
	return appendWithin(appendLength(dst, len(b)+1), b, lim)
}

func decodeBytes(a *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
	n, src, err := readLength(src)
	if err != nil || n == 0 {
		return src, err
	}
	n--
	if n > len(src) {
		return nil, ErrMalformed
	}
	*(*[]byte)(p) = a.bytes(src[:n])
	return src[n:], nil
}
