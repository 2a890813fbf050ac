package tap

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/encoding/stored"
)

// emit is what a task does with each value.
func emit[T any](p *Point, v *T, size int) {
	if p.Open() {
		p.Offer(v, 3, size)
	}
}

// watch collects samples until the returned function is called.
func watch(t *testing.T, p *Point, rate int) (stop func() []Sample) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan []Sample)
	go func() {
		var samples []Sample
		_ = p.Watch(ctx, rate, func(s Sample) error { samples = append(samples, s); return nil })
		done <- samples
	}()
	synctest.Wait()
	return func() []Sample {
		synctest.Wait()
		cancel()
		return <-done
	}
}

func TestEachTapGetsItsOwnRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(Board).Point("a/default")
		slow, fast, all := watch(t, p, 2), watch(t, p, 50), watch(t, p, 1000)
		for i := range 5000 { // for 10 s
			emit(p, &i, 8)
			time.Sleep(2 * time.Millisecond)
		}
		for want, stop := range map[int]func() []Sample{22: slow, 550: fast, 5000: all} { // with the first second's credit
			if got := len(stop()); got > want || got < want-3 {
				t.Errorf("got %d samples, want %d", got, want)
			}
		}
		if p.Open() {
			t.Error("tasks still offer values after the last tap")
		}
	})
}

func TestStuckReaderCostsTasksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, release, gone := new(Point), make(chan struct{}), errors.New("gone")
		ended := make(chan error)
		go func() { ended <- p.Watch(t.Context(), 10, func(Sample) error { <-release; return gone }) }()
		synctest.Wait()
		offered := 0
		for i := range 1000 { // a task that waited here would be reported as a deadlock
			if p.Open() {
				offered++
			}
			emit(p, &i, 8)
			time.Sleep(time.Second / 100)
		}
		close(release)
		if err := <-ended; offered != 10 || !errors.Is(err, gone) {
			t.Errorf("%d values were encoded, and the tap ended with %v", offered, err)
		}
	})
}

func TestSlowReaderLeavesFewBytesWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, value := new(Point), make([]byte, 32<<10)
		ctx, cancel := context.WithCancel(t.Context())
		var watching sync.WaitGroup
		defer watching.Wait()
		defer cancel()
		watching.Go(func() {
			_ = p.Watch(ctx, 1000, func(Sample) error { time.Sleep(100 * time.Millisecond); return ctx.Err() })
		})
		synctest.Wait()
		for range 2000 {
			emit(p, &value, len(value))
			time.Sleep(10 * time.Millisecond)
		}
		if waiting := len(p.taps[0].samples) * len(value); waiting > maxBytesPerSecond+MaxValueBytes {
			t.Errorf("%d bytes wait for the reader", waiting)
		}
	})
}

type explosive struct{}

func (explosive) MarshalBinary() ([]byte, error) { panic("boom") }
func (*explosive) UnmarshalBinary([]byte) error  { return nil }

func TestValuesAreCopiedOrOmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(Point)
		stop, buffer := watch(t, p, 1000), []byte("first")
		emit(p, &buffer, len(buffer))
		copy(buffer, "later")
		emit(p, &explosive{}, 1)
		for range 100 {
			emit(p, &buffer, MaxValueBytes+1)
		}
		samples := stop()
		if len(samples) != 2+maxBytesPerSecond/MaxValueBytes {
			t.Fatalf("%d samples got past the limit on bytes", len(samples))
		}
		if text, _ := stored.JSON(samples[0].Value); string(text) != `"first"` || samples[0].Task != 3 {
			t.Errorf("got %s from task %d", text, samples[0].Task)
		}
		if samples[1].Err == nil || samples[2].Err == nil || samples[2].Value != nil {
			t.Errorf("got %+v", samples[1:3])
		}
	})
}

// BenchmarkEmit gives what a tap adds to each value of a stream that is far faster than the tap's rate.
func BenchmarkEmit(b *testing.B) {
	for name, rate := range map[string]int{"untapped": 0, "tapped": 1000} {
		b.Run(name, func(b *testing.B) {
			p, line := new(Point), strings.Repeat("x", 200)
			if rate > 0 {
				go func() { _ = p.Watch(b.Context(), rate, func(Sample) error { return nil }) }()
			}
			for b.Loop() {
				emit(p, &line, len(line))
			}
		})
	}
}
