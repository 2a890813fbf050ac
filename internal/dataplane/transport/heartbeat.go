package transport

// This file lets each end of a link notice that the other is frozen or cut off. The accepting end uses gRPC's pings.
// gRPC does not let a client ping more often than every 10 s, so the accepting end sends heartbeats, and the dialling
// end watches for them.

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	heartbeatEvery = 2 * time.Second
	// missedHeartbeats is for how many heartbeat periods a peer may be silent before its stream is closed.
	missedHeartbeats = 3
)

// heartbeatStream is the accepting end's stream. Its mutex lets the heartbeats and the session both send.
type heartbeatStream struct {
	stream
	sending sync.Mutex
}

func (s *heartbeatStream) SendMsg(m any) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.stream.SendMsg(m)
}

// sendHeartbeats sends empty messages until ctx is cancelled or the stream ends.
func (s *heartbeatStream) sendHeartbeats(ctx context.Context) {
	for beat := time.Tick(heartbeatEvery); ; {
		select {
		case <-beat:
			if s.SendMsg(new([]byte)) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// silenceDetector records whether anything arrives on a dialled connection. It watches bytes rather than messages, so
// that a large message on a slow network is not mistaken for silence.
type silenceDetector struct{ heard atomic.Bool }

func (d *silenceDetector) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn, d}, nil
}

// awaitSilence returns when ctx is cancelled or the peer has fallen silent. It counts ticks instead of reading the
// clock, so that a pause of this process is not blamed on the peer.
func (d *silenceDetector) awaitSilence(ctx context.Context) error {
	beat := time.Tick(heartbeatEvery)
	for silent := 0; silent < missedHeartbeats; {
		select {
		case <-beat:
			silent++
			if d.heard.Swap(false) {
				silent = 0
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("the peer has been silent for %v", missedHeartbeats*heartbeatEvery)
}

type watchedConn struct {
	net.Conn
	detector *silenceDetector
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.detector.heard.Store(true)
	return n, err
}
