package flume

import (
	"bufio"
	"compress/zlib"
	"encoding/binary"
	"io"
	"math"
	"net"
	"slices"
)

// The first byte of a connection tells what it carries. A plain frame starts with the top byte of a small serial
// number.
const (
	zlibStart = 0x78
	tlsStart  = 0x16
)

// A peekConn is a connection whose input can be looked at before it is read.
type peekConn struct {
	net.Conn
	in *bufio.Reader
}

func newPeekConn(conn net.Conn) peekConn { return peekConn{conn, bufio.NewReader(conn)} }

func (c peekConn) Read(p []byte) (int, error) { return c.in.Read(p) }

// peek waits for the next byte.
func (c peekConn) peek() (byte, error) {
	next, err := c.in.Peek(1)
	if err != nil {
		return 0, err
	}
	return next[0], nil
}

// inflated returns the decompressed connection if c carries a zlib stream, and otherwise c. This lets agents with and
// without compression share a port.
func (c peekConn) inflated() (peekConn, error) {
	if first, err := c.peek(); err != nil || first != zlibStart {
		return c, err
	}
	plain, err := zlib.NewReader(c.in)
	if err != nil {
		return c, err
	}
	return newPeekConn(&zlibConn{Conn: c, plain: plain}), nil
}

// A zlibConn is a connection with compression-type = deflate: each direction is one zlib stream, flushed at each write.
type zlibConn struct {
	net.Conn
	plain   io.Reader
	started bool
}

func (c *zlibConn) Read(p []byte) (int, error) { return c.plain.Read(p) }

// Write sends stored blocks. An answer is a few bytes, and a compressor would take 1 MB for each connection.
func (c *zlibConn) Write(p []byte) (int, error) {
	var out []byte
	if !c.started {
		out, c.started = []byte{zlibStart, 0x01}, true
	}
	for block := range slices.Chunk(p, math.MaxUint16) {
		out = appendStoredBlock(out, block)
	}
	if _, err := c.Conn.Write(appendStoredBlock(out, nil)); err != nil { // an empty block marks a flush
		return 0, err
	}
	return len(p), nil
}

func appendStoredBlock(dst, data []byte) []byte {
	size := uint16(len(data))
	return append(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(append(dst, 0), size), ^size), data...)
}
