// Package intake is what the spouts that are servers share: it carries batches from the goroutines that serve
// connections to the spout's Next, and their acks back.
//
// A sender resends whatever is not confirmed, so the way to few duplicates is never to emit what will not be confirmed
// in time. Hence the two rules: a batch that has begun is emitted to its end and is answered only by its acks, and no
// batch is taken behind one that is overdue.
//
// A batch stays in the bytes in which it came, and Next cuts one value from them at a time. So the memory held here is
// that of the [Buffer]s, however small the values are.
package intake

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// The reasons to try again later. After any but ErrClosed, nothing has been emitted.
var (
	ErrFull     = errors.New("too much is waiting to be stored")
	ErrStalled  = errors.New("the pipeline is stalled")
	ErrInactive = errors.New("the pipeline is deactivated")
	ErrClosed   = errors.New("the pipeline is stopping")
)

// Temporary reports whether err is a reason to try again later.
func Temporary(err error) bool {
	return errors.Is(err, ErrFull) || errors.Is(err, ErrStalled) || errors.Is(err, ErrInactive) || errors.Is(err, ErrClosed)
}

const (
	// ReadTimeout is how long a sender has for a TLS handshake, or for a batch once it has started to send that.
	ReadTimeout = time.Minute
	// CloseTimeout is how long a connection that is to be closed has to take its last answer.
	CloseTimeout = 10 * time.Second

	stallProblem = "intake"
)

// Intake is the part of a spout that does not depend on its protocol. Next, Partway and Ack are those of a
// topology.Spout. The other methods are safe on any goroutine.
type Intake[T any] struct {
	*Gate
	handOver chan *batch[T] // unbuffered, so that a batch is either its sender's to withdraw or Next's to finish
	closed   chan struct{}

	current *batch[T] // Next's own; nil between batches

	mu   sync.Mutex
	open []*batch[T] // begun and not yet acked, the oldest first
}

// Receipt stands for a value in flight.
type Receipt[T any] struct{ batch *batch[T] }

// Bytes returns the bytes of the whole batch that the value came from, or nil for the zero Receipt.
func (r Receipt[T]) Bytes() []byte {
	if r.batch == nil {
		return nil
	}
	return r.batch.bytes
}

type batch[T any] struct {
	bytes     []byte
	next      func() T
	unemitted int
	unacked   atomic.Int64
	begun     time.Time
	acked     chan struct{}
}

// Listen validates cfg and opens its address. The listener's Accept returns only connections that cfg allows, and
// fails only once the listener is closed. TLS is left to the caller.
func Listen[T any](cfg listen.Config, task topology.Task) (*Intake[T], net.Listener, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	tcp, err := net.Listen("tcp", cfg.Address())
	if err != nil {
		return nil, nil, err
	}
	task.Logger().Info("listening", "address", tcp.Addr().String(), "tls", cfg.TLS != nil)
	in := &Intake[T]{Gate: newGate(cfg, task), handOver: make(chan *batch[T]), closed: make(chan struct{})}
	return in, &listener{tcp, in.Gate}, nil
}

// Ready returns the reason why a batch that has yet to be read would be refused now, or nil.
func (in *Intake[T]) Ready() error {
	if err := in.taking(); err != nil {
		return err
	}
	return in.hasRoom()
}

// taking returns the reason why the topology takes no batch now, or nil.
func (in *Intake[T]) taking() error {
	select {
	case <-in.closed:
		return ErrClosed
	default:
	}
	if in.task.Deactivated() { // Next may still be waiting, but nothing should enter
		return ErrInactive
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.open) == 0 || time.Since(in.open[0].begun) < in.StallAfter {
		return nil
	}
	in.task.SetProblem(stallProblem, fmt.Errorf("refusing senders, since a batch has not been stored in %v", in.StallAfter))
	return ErrStalled
}

// Deliver has the spout emit count values, which it gets from next, and returns nil when all have been acked.
//
// If ctx ends before the batch has begun, the batch is withdrawn. Afterwards Deliver waits on regardless, because the
// values still take up the caller's Buffer.
func (in *Intake[T]) Deliver(ctx context.Context, from *Buffer, count int, next func() T) error {
	if err := in.taking(); err != nil {
		return err
	}
	if count > 0 {
		b := &batch[T]{bytes: from.Bytes, next: next, unemitted: count, acked: make(chan struct{})}
		b.unacked.Store(int64(count))
		select {
		case in.handOver <- b:
		case <-time.After(in.StallAfter): // back-pressure, or a drain or a deactivation that has begun since
			return ErrStalled
		case <-ctx.Done():
			return ctx.Err()
		case <-in.closed:
			return ErrClosed
		}
		select {
		case <-b.acked:
		case <-in.closed:
			if b.unacked.Load() > 0 {
				return ErrClosed
			}
		}
	}
	in.accepted.Add(1)
	return nil
}

// Next returns the next value. It sees the end of ctx only between batches.
func (in *Intake[T]) Next(ctx context.Context) (value T, _ Receipt[T], _ error) {
	if in.current == nil {
		if ctx.Err() != nil {
			return value, Receipt[T]{}, ctx.Err()
		}
		select {
		case in.current = <-in.handOver:
		case <-ctx.Done():
			return value, Receipt[T]{}, ctx.Err()
		}
		in.mu.Lock()
		in.current.begun, in.open = time.Now(), append(in.open, in.current)
		in.mu.Unlock()
	}
	b := in.current
	b.unemitted--
	if b.unemitted == 0 {
		in.current = nil
	}
	return b.next(), Receipt[T]{b}, nil
}

// Partway reports whether Next is within a batch.
func (in *Intake[T]) Partway() bool { return in.current != nil }

// Ack notes that a value is safe.
func (in *Intake[T]) Ack(r Receipt[T]) {
	if r.batch.unacked.Add(-1) > 0 {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	at := slices.Index(in.open, r.batch)
	in.open = slices.Delete(in.open, at, at+1)
	if at == 0 && time.Since(r.batch.begun) >= in.StallAfter {
		in.task.SetProblem(stallProblem, nil)
	}
	close(r.batch.acked)
}

// Stop ends every Deliver, now and to come. Call it once, after the last Ack.
func (in *Intake[T]) Stop() { close(in.closed) }
