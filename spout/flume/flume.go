// Package flume provides a spout that stands in for Apache Flume's Avro source, and Flume's event format.
//
// An agent points its Avro sink at the spout, with or without compression-type = deflate. A batch is answered OK when
// each of its events has been acked, and FAILED, with nothing emitted, when the topology is overloaded, stalled or
// deactivated. The agent keeps the batch in its channel until it has the OK.
//
// Flume's Avro sink has no means of authentication. So if the Config has a Token, every event must carry that in the
// header [TokenHeader].
package flume

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/topo/topo/spout/internal/intake"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// TokenHeader is the header in which an event carries the Config's Token. It is never emitted.
const TokenHeader = "topo.token"

// Message is an event that the spout has received.
type Message struct {
	Event
	// From is the sender's IP address.
	From string
	// Arrived is when its batch had been read, in UTC, plus a nanosecond for each earlier event of the batch. If the batch
	// is resent because the spout refused it, or because the agent disconnected before the answer, it keeps its first time.
	Arrived time.Time
}

// Receipt identifies an event in flight. The runtime hands it back to the spout when the event is acked.
type Receipt struct{ of intake.Receipt[Message] }

// Spout returns the factory of a spout that listens as cfg says. A Config that is not valid, or an address that is
// taken, fails the task's start.
func Spout(cfg listen.Config) topology.SpoutFactory[Message, Receipt] {
	return func(_ context.Context, task topology.Task) (topology.Spout[Message, Receipt], error) {
		in, listener, err := intake.Listen[Message](cfg, task)
		if err != nil {
			return nil, err
		}
		s := &spout{in: in, listener: listener, unconfirmed: unconfirmed{batches: map[uint64]unconfirmedBatch{}}}
		s.closing, s.startClosing = context.WithCancel(context.Background())
		s.serving.Go(s.accept)
		return s, nil
	}
}

// A spout has one goroutine that accepts connections, and one for each connection, which serves its calls in order.
type spout struct {
	in           *intake.Intake[Message]
	listener     net.Listener
	closing      context.Context
	startClosing context.CancelFunc
	serving      sync.WaitGroup
	unconfirmed  unconfirmed
}

func (s *spout) Next(ctx context.Context) (Message, Receipt, error) {
	m, receipt, err := s.in.Next(ctx)
	return m, Receipt{receipt}, err
}

func (s *spout) Partway() bool { return s.in.Partway() }

func (s *spout) Ack(r Receipt) { s.in.Ack(r.of) }

// Close answers the calls that are waiting, and closes the connections.
func (s *spout) Close() error {
	err := s.listener.Close()
	s.in.Stop()
	s.startClosing()
	s.serving.Wait()
	return err
}

func (s *spout) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.serving.Go(func() {
			c := &connection{Conn: conn, in: s.in, unconfirmed: &s.unconfirmed, closing: s.closing, from: conn.RemoteAddr().String()}
			defer c.watching.Wait()
			defer conn.Close()
			defer context.AfterFunc(s.closing, func() { c.readFor(0) })()
			if err := c.serve(); err != nil && s.closing.Err() == nil {
				s.in.Warn("dropped a connection", "from", c.from, "error", err)
			}
		})
	}
}
