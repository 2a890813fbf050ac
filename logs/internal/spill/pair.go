package spill

import (
	"bufio"
	"encoding/binary"
	"io"
)

// Pair is a key to sort by and the values that go with it. An empty part comes back as nil.
type Pair struct {
	Key    []byte
	Values [2][]byte
}

// headBytes is the length of a frame's head. A frame holds a pair: the lengths of its three parts, and then the parts.
const headBytes = 12

func (p Pair) appendFrame(dst []byte) []byte {
	parts := [...][]byte{p.Key, p.Values[0], p.Values[1]}
	for _, part := range parts {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(part)))
	}
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}

func partLength(frame []byte, part int) int { return int(binary.LittleEndian.Uint32(frame[4*part:])) }

// frameLength returns the length of the frame that starts with the given head.
func frameLength(head []byte) int {
	return headBytes + partLength(head, 0) + partLength(head, 1) + partLength(head, 2)
}

// pairIn returns the pair of the frame at the start of data, whose memory it shares.
func pairIn(data []byte) Pair {
	var parts [3][]byte
	rest := data[headBytes:]
	for i := range parts {
		if n := partLength(data, i); n > 0 {
			parts[i], rest = rest[:n:n], rest[n:]
		}
	}
	return Pair{parts[0], [2][]byte(parts[1:])}
}

// A frameReader reads pairs that the caller may keep. Small ones share a block of memory.
type frameReader struct {
	*bufio.Reader
	block []byte
}

// next returns io.EOF if there are no more pairs.
func (r *frameReader) next(p *Pair) error {
	const blockBytes = 4 << 10
	head, err := r.Peek(headBytes)
	if err != nil {
		return err
	}
	n := frameLength(head)
	if n > len(r.block) {
		r.block = make([]byte, max(n, blockBytes))
	}
	if _, err := io.ReadFull(r, r.block[:n]); err != nil {
		return err
	}
	*p, r.block = pairIn(r.block), r.block[n:]
	return nil
}
