package flume

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/topo/topo/spout/internal/intake"
)

// readFrame reads the header of a frame of Avro's Netty transport:
//
//	frame = serial count (length bytes)…     each number a big-endian int32
//
// The returned reader yields the call, which is the frame's pieces joined together. It fails with intake.ErrTooLarge
// before it reads a piece that would take the total past limit bytes.
func readFrame(in *bufio.Reader, limit int) (serial uint32, rest io.Reader, err error) {
	if serial, err = readInt32(in); err != nil {
		return 0, nil, err
	}
	count, err := readInt32(in)
	return serial, &pieces{in: in, count: count, room: int64(limit)}, err
}

// pieces reads the pieces of one frame as a single stream.
type pieces struct {
	in     *bufio.Reader
	count  uint32 // the pieces that have not been started
	unread int64  // the bytes left in the current piece
	room   int64
}

func (p *pieces) Read(dst []byte) (int, error) {
	for p.unread == 0 {
		if p.count == 0 {
			return 0, io.EOF
		}
		length, err := readInt32(p.in)
		if err != nil {
			return 0, err
		}
		p.count, p.unread = p.count-1, int64(length)
		p.room -= max(p.unread, 1)
		if p.room < 0 { // empty pieces count, or they could go on for ever
			return 0, intake.ErrTooLarge
		}
	}
	n, err := p.in.Read(dst[:min(int64(len(dst)), p.unread)])
	p.unread -= int64(n)
	return n, withinFrame(err)
}

func readInt32(in *bufio.Reader) (uint32, error) {
	b, err := in.Peek(4)
	if err != nil {
		return 0, withinFrame(err)
	}
	n := binary.BigEndian.Uint32(b)
	_, err = in.Discard(4)
	return n, err
}

func withinFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the connection ended within a call: %w", io.ErrUnexpectedEOF)
	}
	return err
}

// appendFrame appends a frame of one piece.
func appendFrame(dst []byte, serial uint32, piece []byte) []byte {
	for _, n := range []uint32{serial, 1, uint32(len(piece))} {
		dst = binary.BigEndian.AppendUint32(dst, n)
	}
	return append(dst, piece...)
}
