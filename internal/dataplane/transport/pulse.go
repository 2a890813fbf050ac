package transport

// How each end of a link notices that the other is frozen or cut off. The accepting end has gRPC's pings. A dialling
// end may not ping more often than every 10 s, so it listens instead, and the accepting end gives it something to hear.

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pulseEvery = 2 * time.Second
	// silentPulses is for how many pulses a peer may be silent before its stream is given up.
	silentPulses = 3
)

// pulsingStream is the accepting end's stream.
type pulsingStream struct {
	stream
	sending sync.Mutex
}

func (s *pulsingStream) SendMsg(m any) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.stream.SendMsg(m)
}

// pulse sends empty messages until ctx or the stream ends.
func (s *pulsingStream) pulse(ctx context.Context) {
	for beat := time.Tick(pulseEvery); ; {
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

// ear notes whether anything arrives on a dialled connection. It goes by bytes and not by messages, so that a large
// one on a slow network is not taken for silence.
type ear struct{ heard atomic.Bool }

func (e *ear) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return heardConn{conn, e}, nil
}

// listen returns when ctx ends or the peer has fallen silent. It counts its own beats and reads no clock, so that a
// pause of this process is not held against the peer.
func (e *ear) listen(ctx context.Context) error {
	beat := time.Tick(pulseEvery)
	for silent := 0; silent < silentPulses; {
		select {
		case <-beat:
			silent++
			if e.heard.Swap(false) {
				silent = 0
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("the peer has been silent for %v", silentPulses*pulseEvery)
}

type heardConn struct {
	net.Conn
	ear *ear
}

func (c heardConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.ear.heard.Store(true)
	return n, err
}
