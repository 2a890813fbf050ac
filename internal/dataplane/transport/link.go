package transport

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
)

var errSuperseded = errors.New("the peer has opened a new stream")

// stream is either side of a gRPC stream.
type stream interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// link is the connection to one peer. It lasts through any number of sessions, each of which is one gRPC stream.
type link struct {
	index    int
	endpoint Endpoint
	address  atomic.Pointer[string]
	moved    chan struct{} // signalled when the address changes

	created time.Time
	heardAt atomic.Int64 // when the last message arrived, as a duration since created; 0 before the first

	up     atomic.Bool                             // a session is open
	latest atomic.Pointer[context.CancelCauseFunc] // ends the newest session
	turn   sync.Mutex                              // held for the length of a session
}

func (l *link) setAddress(address string) {
	old := l.address.Swap(&address)
	if old == nil || *old != address {
		wait.Wake(l.moved)
	}
}

// session carries messages both ways until either direction fails or ctx is cancelled. It first ends the previous
// session, because a restarted peer may connect before the silence of its old stream has been noticed.
//
// cancel must cancel ctx, and with it the stream.
func (l *link) session(ctx context.Context, cancel context.CancelCauseFunc, s stream, incarnation uint64) {
	if previous := l.latest.Swap(&cancel); previous != nil {
		(*previous)(errSuperseded)
	}
	l.turn.Lock()
	defer l.turn.Unlock()

	l.endpoint.Open(incarnation)
	l.up.Store(true)
	defer l.up.Store(false)
	var sender sync.WaitGroup
	sender.Go(func() { l.send(ctx, s) })
	cancel(l.receive(s))
	sender.Wait()
	cause := context.Cause(ctx)
	if errors.Is(cause, context.Canceled) { // a server learns nothing more about a lost client
		cause = errors.New("the connection was closed, or went silent")
	}
	l.endpoint.Close(fmt.Errorf("the stream broke: %s", status.Convert(cause).Message()))
}

// send stops at its first error. gRPC then ends the stream, and receive reports the cause once it has read the
// remaining messages.
func (l *link) send(ctx context.Context, s stream) {
	for {
		buf := buffers.Get(0)
		var err error
		if *buf, err = l.endpoint.Outgoing(ctx, *buf); err != nil || s.SendMsg(buf) != nil {
			return
		}
	}
}

func (l *link) receive(s stream) error {
	var message []byte
	for {
		if err := s.RecvMsg(&message); err != nil {
			return err
		}
		l.heardAt.Store(int64(time.Since(l.created)))
		if len(message) == 0 { // a heartbeat
			continue
		}
		if err := l.endpoint.Incoming(message); err != nil {
			return err
		}
		if cap(message) > keptBuffer {
			message = nil
		}
	}
}
