// Package intake is the shared core of the spouts that are servers. It carries batches from the goroutines that serve
// connections to the spout's Next, and carries their acks back.
//
// A sender resends whatever is not confirmed, so duplicates are avoided by never emitting what will not be confirmed in
// time. Two rules follow. A batch that has begun is emitted to its end, and is answered only when it is acked. No batch
// is accepted while an earlier one is overdue.
//
// A batch stays in the bytes in which it arrived, and Next cuts one value from them at a time. The memory in use is
// therefore that of the [Buffer]s, however small the values are.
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

// These errors tell a sender to retry later. After any of them except ErrClosed, nothing has been emitted.
var (
	ErrFull     = errors.New("too much is waiting to be stored")
	ErrStalled  = errors.New("the pipeline is stalled")
	ErrInactive = errors.New("the pipeline is deactivated")
	ErrClosed   = errors.New("the pipeline is stopping")
)

// Temporary reports whether err tells a sender to retry later.
func Temporary(err error) bool {
	return errors.Is(err, ErrFull) || errors.Is(err, ErrStalled) || errors.Is(err, ErrInactive) || errors.Is(err, ErrClosed)
}

const (
	// ReadTimeout is how long a sender has for a TLS handshake, or to finish a batch that it has started to send.
	ReadTimeout = time.Minute
	// CloseTimeout is how long a sender has to read its last answer before its connection is closed.
	CloseTimeout = 10 * time.Second

	stallProblem = "intake"
)

// Intake is the part of a spout that does not depend on its protocol. Next, Partway and Ack are those of a
// topology.Spout. The other methods are safe on any goroutine.
type Intake[T any] struct {
	*Gate
	handOver chan *batch[T] // unbuffered, so that a batch is either still with its sender or already owned by Next
	closed   chan struct{}

	current *batch[T] // used only by Next; nil between batches

	mu   sync.Mutex
	open []*batch[T] // begun and not yet acked, the oldest first
}

// Receipt identifies a value in flight.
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

// Ready returns the error with which a new batch would be refused now, or nil.
func (in *Intake[T]) Ready() error {
	if err := in.accepting(); err != nil {
		return err
	}
	return in.hasRoom()
}

// accepting returns the reason why the topology accepts no batch now, or nil.
func (in *Intake[T]) accepting() error {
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

// Deliver makes the spout emit count values, which next cuts from the Buffer. It returns nil when all have been acked.
//
// If ctx ends before the batch has begun, the batch is withdrawn. After that, Deliver ignores ctx, because the values
// still occupy the Buffer.
func (in *Intake[T]) Deliver(ctx context.Context, from *Buffer, count int, next func() T) error {
	if err := in.accepting(); err != nil {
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

// Ack records that a value has been processed. The last ack of a batch lets its Deliver return.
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

// Stop makes every current and future Deliver return. Call it once, after the last Ack.
func (in *Intake[T]) Stop() { close(in.closed) }
