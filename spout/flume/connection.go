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

// A connection is the connection of one Flume agent.
type connection struct {
	net.Conn
	in      *intake.Intake[Message]
	closing context.Context
	from    string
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
		complete, err = true, c.deliver(frame, first)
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
	return complete, err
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

// ignoreEOF ignores the end of a connection between calls. A sender need not end its zlib stream first.
func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
