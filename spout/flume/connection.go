package flume

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/topo/topo/spout/internal/intake"
)

// A connection is one agent's.
type connection struct {
	net.Conn
	in      *intake.Intake[Message]
	closing context.Context
	from    string
}

// readFor limits the time for what is read next, or with 0 does not. Once the spout is closing, all reading fails.
func (c *connection) readFor(limit time.Duration) {
	var deadline time.Time
	if limit > 0 {
		deadline = time.Now().Add(limit)
	}
	_ = c.SetReadDeadline(deadline) // it fails only on a closed connection, and then so does the read
	if c.closing.Err() != nil {     // looked at second, so that no later deadline can replace this one
		_ = c.SetReadDeadline(time.Unix(1, 0))
	}
}

// open takes off the layers that the agent has put around its frames. Flume 1.11 compresses what TLS has encrypted,
// where one would expect the reverse, so compression is looked for on both sides of TLS.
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

// serve returns nil if the sender leaves between calls. An agent may stay connected and silent for any time.
func (c *connection) serve() error {
	conn, err := c.open()
	if err != nil {
		return ignoreEOF(err)
	}
	for first, inStep := true, true; inStep; first = false {
		c.readFor(0)
		if _, err := conn.peek(); err != nil {
			return ignoreEOF(err)
		}
		c.readFor(intake.ReadTimeout)
		if inStep, err = c.serveCall(conn, first); err != nil {
			return err
		}
	}
	// To close with input unread would reset the connection, and the answer could be lost. The agent hangs up on it.
	c.readFor(intake.CloseTimeout)
	_, _ = io.Copy(io.Discard, c.Conn)
	return nil
}

// serveCall reads a call and answers it. It reports whether it read all of the frame, so that another can follow.
func (c *connection) serveCall(conn peekConn, first bool) (inStep bool, _ error) {
	serial, rest, err := readFrame(conn.in, c.in.MaxBatchBytes)
	if err != nil {
		return false, err
	}
	frame := c.in.NewBuffer(c.Conn)
	err = frame.Fill(rest)
	switch {
	case err == nil:
		inStep, err = true, c.deliver(frame, first)
	case errors.Is(err, intake.ErrTooLarge):
		err = c.in.TooLarge()
	case !errors.Is(err, intake.ErrFull):
		frame.Release()
		return false, err
	}
	frame.Release()

	if intake.Temporary(err) {
		c.in.Refused()
	} else if err != nil {
		c.in.Rejected(c.from, err)
	}
	_ = c.SetWriteDeadline(time.Now().Add(intake.CloseTimeout)) // the write blocks only if the sender never reads
	_, err = conn.Write(appendFrame(nil, serial, appendAnswer(nil, first, err)))
	return inStep, err
}

func (c *connection) deliver(frame *intake.Buffer, first bool) error {
	call, err := parseCall(frame.Bytes, first, c.in.Authentic)
	if err != nil {
		return err
	}
	from, arrived := intake.Host(c.from), time.Now().UTC()
	next := func() Message { return Message{call.next(), from, arrived} }
	return c.in.Deliver(context.Background(), frame, call.count, next)
}

// ignoreEOF passes over the end of a connection outside a call. A sender need not end its zlib stream first.
func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
