package flume

import (
	"cmp"
	"encoding/binary"
	"errors"
)

// A decoder reads Avro's binary encoding from memory. It allocates nothing, so a false length or count in the input
// cannot make it use memory. After its first error it returns zero values.
type decoder struct {
	rest []byte
	err  error
}

var errShort = errors.New("it ends too soon, or a length in it is wrong")

func (d *decoder) fail(err error) { d.rest, d.err = nil, cmp.Or(d.err, err) }

// long reads an int, a long, an enum or a union's branch. All are zig-zag varints, as Go's are.
func (d *decoder) long() int64 {
	value, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail(errShort)
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

func (d *decoder) fixed(n int64) []byte {
	if n < 0 || n > int64(len(d.rest)) {
		d.fail(errShort)
		return nil
	}
	value := d.rest[:n:n]
	d.rest = d.rest[n:]
	return value
}

// bytes reads bytes or a string.
func (d *decoder) bytes() []byte { return d.fixed(d.long()) }

// more reports whether an array or a map has another item, which the caller must then read. Items come in blocks. *left
// counts the items that remain in the current block, and must start at zero.
func (d *decoder) more(left *int64) bool {
	if *left == 0 {
		if *left = d.long(); *left < 0 { // the block's size in bytes follows
			*left = -*left
			d.long()
		}
		if *left == 0 {
			return false
		}
	}
	*left--
	return d.err == nil
}

// skipMap skips a map whose values are bytes or strings.
func (d *decoder) skipMap() {
	for left := int64(0); d.more(&left); {
		d.bytes()
		d.bytes()
	}
}

// end returns the first error, or an error if any input is unread.
func (d *decoder) end() error {
	if len(d.rest) > 0 {
		d.fail(errors.New("more bytes follow its end"))
	}
	return d.err
}

func appendBytes[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}
