// Package tap samples the values that a worker's tasks emit, without ever blocking the tasks.
//
// An untapped stream costs one atomic load per value. A tapped stream also costs the encoding of the sampled values.
// Each tap has a budget of values and bytes per second, and takes nothing while its reader's buffer is full.
package tap

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/encoding/stored"
)

const (
	// MaxValueBytes is the size of the largest value that is copied.
	MaxValueBytes = 256 << 10
	// maxBytesPerSecond bounds both the bytes that tasks encode for a tap, and the bytes buffered for its reader.
	maxBytesPerSecond = 4 << 20
	// maxRefills is how many times per second a tap may get new credit.
	maxRefills = 20
)

// Sample is a value that was emitted.
type Sample struct {
	Time       time.Time
	Task, Size int
	// Value is in the encoding of package stored. If it is missing, Err says why.
	Value []byte
	Err   error
}

// Board holds the tap points of a worker's streams. Its zero value is ready to use, and it is safe for concurrent use.
type Board struct {
	mu     sync.Mutex
	points map[string]*Point
}

// Point returns the tap point of the stream with the given path. A nil Board returns a point that is never tapped.
func (b *Board) Point(path string) *Point {
	if b == nil {
		return new(Point)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.points == nil {
		b.points = map[string]*Point{}
	}
	if b.points[path] == nil {
		b.points[path] = new(Point)
	}
	return b.points[path]
}

// Point is where one stream is tapped, across all the tasks of a worker.
type Point struct {
	// open is set while some tap may have credit. For a value that is not sampled, a task reads nothing else.
	open atomic.Bool

	mu   sync.Mutex // never held while blocking, or while encoding a value
	taps []*tap
}

type tap struct {
	values, bytes int // the remaining credit
	samples       chan Sample
	waiting       atomic.Int64 // the bytes in samples
}

func (t *tap) wants() bool { return t.values > 0 && t.bytes > 0 }

// Open reports whether the next value should be offered.
func (p *Point) Open() bool { return p.open.Load() }

// Offer passes the value that v points to to the taps that have credit. It does not retain v, because a spout may reuse
// that memory after the ack.
func (p *Point) Offer(v any, task, size int) {
	var takers []*tap
	p.change(func() {
		for _, t := range p.taps {
			if t.wants() {
				t.values, t.bytes, takers = t.values-1, t.bytes-min(size, MaxValueBytes), append(takers, t)
			}
		}
	})
	if takers == nil {
		return
	}
	s := Sample{Time: time.Now(), Task: task, Size: size}
	s.Value, s.Err = encode(v, size)
	for _, t := range takers {
		select {
		case t.samples <- s:
			t.waiting.Add(int64(len(s.Value)))
		default:
		}
	}
}

// encode recovers from a marshaller's panic, because tapping a value must not make it fail.
func encode(v any, size int) (value []byte, err error) {
	if size > MaxValueBytes {
		return nil, fmt.Errorf("it is over %d KiB", MaxValueBytes>>10)
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its marshaller panicked: %v", cause)
		}
	}()
	return stored.Marshal(v)
}

func (p *Point) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	p.open.Store(slices.ContainsFunc(p.taps, (*tap).wants))
}

// Watch calls take with about rate values per second, until ctx ends or take fails. Credit accumulates for up to a
// second, so every value of a stream that stays under the rate is seen. The rate must be positive.
func (p *Point) Watch(ctx context.Context, rate int, take func(Sample) error) error {
	t := &tap{values: rate, bytes: maxBytesPerSecond, samples: make(chan Sample, rate)}
	p.change(func() { p.taps = append(p.taps, t) })
	defer p.change(func() { p.taps = slices.DeleteFunc(p.taps, func(other *tap) bool { return other == t }) })

	step := (rate + maxRefills - 1) / maxRefills
	refill := time.NewTicker(time.Second * time.Duration(step) / time.Duration(rate))
	defer refill.Stop()
	for {
		select {
		case s := <-t.samples:
			t.waiting.Add(-int64(len(s.Value)))
			if err := take(s); err != nil {
				return err
			}
		case <-refill.C: // no refill happens while take blocks, so a slow reader soon costs the tasks nothing
			p.change(func() {
				t.values = min(t.values+step, rate-len(t.samples))
				t.bytes = min(t.bytes+maxBytesPerSecond/rate*step, maxBytesPerSecond-int(t.waiting.Load()))
			})
		case <-ctx.Done():
			return nil
		}
	}
}
