// Package tap samples the values that a worker's tasks emit, without ever making them wait.
//
// A stream that nobody taps costs its tasks one atomic load a value. A tapped one costs them the encoding of the values
// that are taken, and each tap takes only so many values and bytes a second. What its reader has no room for is not
// taken.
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
	// maxBytesPerSecond bounds what a tap has its tasks encode, and what waits for its reader.
	maxBytesPerSecond = 4 << 20
	// maxRefills is how often a second a tap may get new credit.
	maxRefills = 20
)

// Sample is a value that was emitted.
type Sample struct {
	Time       time.Time
	Task, Size int
	// Value is in the stored encoding, unless Err says why there is none.
	Value []byte
	Err   error
}

// Board holds the points of a worker's streams. Its zero value is ready, and it is safe for concurrent use.
type Board struct {
	mu     sync.Mutex
	points map[string]*Point
}

// Point returns where the stream with the given path is tapped. On a nil Board, nobody ever will.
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

// Point is one stream, in all the tasks of a worker.
type Point struct {
	// open is set while some tap may have credit. It is all that a task reads for a value that is not taken.
	open atomic.Bool

	mu   sync.Mutex // never held while anything waits, or a value is encoded
	taps []*tap
}

type tap struct {
	values, bytes int // its credit
	samples       chan Sample
	waiting       atomic.Int64 // the bytes in samples
}

func (t *tap) wants() bool { return t.values > 0 && t.bytes > 0 }

// Open reports whether the next value should be offered.
func (p *Point) Open() bool { return p.open.Load() }

// Offer gives the value that v points to to the taps that have credit. It does not keep v, whose memory a spout may
// use again after its ack.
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

// encode survives a marshaller's panic, since looking at a value must not fail it.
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

// Watch calls take with about rate values a second, until ctx ends or take fails. Credit builds up for a second, so
// a stream that stays under the rate is seen whole. The rate must be positive.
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
		case <-refill.C: // not while take is stuck, so a slow reader soon costs the tasks nothing
			p.change(func() {
				t.values = min(t.values+step, rate-len(t.samples))
				t.bytes = min(t.bytes+maxBytesPerSecond/rate*step, maxBytesPerSecond-int(t.waiting.Load()))
			})
		case <-ctx.Done():
			return nil
		}
	}
}
