package flume

import (
	"bufio"
	"compress/zlib"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/spout/internal/intake"
)

// A connection is the connection of one Flume agent.
type connection struct {
	net.Conn
	in      *intake.Intake[Message]
	closing context.Context
	from    string

	unconfirmed *unconfirmed
	watching    sync.WaitGroup // the goroutine that waits for input while a batch is delivered
}

// readFor sets the time-out for the next reads; 0 means none. Once the spout is closing, all reads fail.
func (c *connection) readFor(limit time.Duration) {
	var deadline time.Time
	if limit > 0 {
		deadline = time.Now().Add(limit)
	}
	_ = c.SetReadDeadline(deadline) // it fails only on a closed connection, and then so does the read
	if c.closing.Err() != nil {     // checked after the first call, so that a concurrent close is never overwritten
		_ = c.SetReadDeadline(time.Unix(1, 0))
	}
}

// open removes the compression and TLS layers around the agent's frames. Flume 1.11 compresses after it encrypts, which
// is the reverse of the usual order, so open looks for compression on both sides of TLS.
func (c *connection) open() (peekConn, error) {
	if c.in.TLS != nil {
		c.readFor(intake.ReadTimeout)
	}
	conn, err := newPeekConn(c.Conn).inflated()
	if err != nil {
		return conn, err
	}
	if c.in.TLS != nil {
		secure := tls.Server(conn, c.in.TLS)
		if err := secure.HandshakeContext(c.closing); err != nil {
			return conn, fmt.Errorf("%w%s", err, intake.HandshakeAdvice(err.Error()))
		}
		c.readFor(0)
		return newPeekConn(secure).inflated()
	}
	switch first, err := conn.peek(); {
	case first == tlsStart:
		return conn, errors.New("the sender speaks TLS, and this port does not: set tls here, or ssl = false in the agent")
	case 'A' <= first && first <= 'Z':
		return conn, errors.New("the sender speaks HTTP or text, and this port is for Flume's Avro sink")
	default:
		return conn, err
	}
}

// serve answers calls until the connection ends. It returns nil if the sender disconnects between calls. An agent may
// stay connected and silent for any length of time.
func (c *connection) serve() error {
	conn, err := c.open()
	if err != nil {
		return ignoreEOF(err)
	}
	for first, complete := true, true; complete; first = false {
		c.readFor(0)
		c.watching.Wait()
		if _, err := conn.peek(); err != nil {
			return ignoreEOF(err)
		}
		c.readFor(intake.ReadTimeout)
		if complete, err = c.serveCall(conn, first); err != nil {
			return err
		}
	}
	// Closing with unread input would reset the connection, and the answer could be lost. So discard the input until
	// the agent, having read the error, disconnects.
	c.readFor(intake.CloseTimeout)
	_, _ = io.Copy(io.Discard, c.Conn)
	return nil
}

// serveCall reads a call and answers it. It reports whether it read the whole frame, so that another can follow.
func (c *connection) serveCall(conn peekConn, first bool) (complete bool, _ error) {
	serial, rest, err := readFrame(conn.in, c.in.MaxBatchBytes)
	if err != nil {
		return false, err
	}
	frame := c.in.NewBuffer(c.Conn)
	err = frame.Fill(rest)
	switch {
	case err == nil:
		complete, err = true, c.deliver(conn, frame, first)
	case errors.Is(err, intake.ErrTooLarge):
		err = c.in.TooLarge()
	case !errors.Is(err, intake.ErrFull):
		frame.Release()
		return false, err
	}
	frame.Release()

	switch {
	case errors.Is(err, errAbandoned):
		return false, err
	case intake.Temporary(err):
		c.in.Refused()
	case err != nil:
		c.in.Rejected(c.from, err)
	}
	_ = c.SetWriteDeadline(time.Now().Add(intake.CloseTimeout)) // the write blocks only if the sender never reads
	_, err = conn.Write(appendFrame(nil, serial, appendAnswer(nil, first, err)))
	return complete, err
}

// deliver emits a call's events, and waits for their acks. Meanwhile it watches the connection, because an agent that
// times out disconnects, and may resend the batch before this attempt has ended.
func (c *connection) deliver(conn peekConn, frame *intake.Buffer, first bool) error {
	call, err := parseCall(frame.Bytes, first, c.in.Authentic)
	if err != nil {
		return err
	}
	attempt := c.unconfirmed.begin(call.firstEvent)
	c.readFor(0)
	c.watching.Go(func() {
		if _, err := conn.peek(); err != nil && c.closing.Err() == nil {
			_ = attempt.end(errAbandoned) // it does nothing once the batch has its answer
		}
	})
	from, arrived := intake.Host(c.from), attempt.arrived
	next := func() Message {
		m := Message{call.next(), from, arrived}
		arrived = arrived.Add(time.Nanosecond)
		return m
	}
	return attempt.end(c.in.Deliver(context.Background(), frame, call.count, next))
}

// ignoreEOF ignores the end of a connection between calls. A sender need not end its zlib stream first.
func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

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
