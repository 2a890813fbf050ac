//go:build services && linux

package chaos

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
)

const (
	partitions = 6
	// beat is how often a feed sends, and watchEvery how often it reads the group's offsets.
	beat, watchEvery = 20 * time.Millisecond, 100 * time.Millisecond
)

// A script says what a feed sends. Record n goes to partition n%partitions, at offset n/partitions. Its functions are
// called one at a time, and not after the feed has finished.
type script struct {
	// burst is how many records each partition gets at a beat.
	burst int
	// backlog is how many of a partition's records may be uncommitted before beats are left out. It keeps a slow
	// machine from falling ever further behind.
	backlog int
	// record returns the next record, just before it is sent.
	record func() string
	// committed, if not nil, is told when record n is first seen to be committed.
	committed func(n int)
	// forward says that the group's offsets must never go back.
	forward bool
}

// A feed is a steady load on a Kafka topic, which no fault touches. It also watches the topic's consumer group.
type feed struct {
	tb     testing.TB
	topic  *testserver.Topic
	script script
	// stop ends the load, and waits until the last record has been confirmed.
	stop func()

	mu        sync.Mutex
	sent      int // to each partition
	committed [partitions]int
}

func startFeed(tb testing.TB, topic *testserver.Topic, s script) *feed {
	f := &feed{tb: tb, topic: topic, script: s}
	f.stop = every(tb, beat, func() error {
		if f.reached(f.length()-s.backlog) != nil {
			return nil //nolint:nilerr // it is the topology that is behind
		}
		return f.send(s.burst, s.record)
	})
	every(tb, watchEvery, f.watch)
	return f
}

// every calls do at a period until it fails, the test ends or stop is called.
func every(tb testing.TB, period time.Duration, do func() error) (stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(period); ctx.Err() == nil; <-tick {
			if err := do(); err != nil {
				tb.Error(err)
				return
			}
		}
	})
	stop = func() { cancel(); running.Wait() }
	tb.Cleanup(stop)
	return stop
}

// send adds so many records to each partition. It counts them first, since they may be committed before the broker's
// answer is here.
func (f *feed) send(each int, record func() string) error {
	records := make([]*kgo.Record, each*partitions)
	f.mu.Lock()
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i % partitions), Value: []byte(record())}
	}
	f.sent += each
	f.mu.Unlock()
	return f.topic.Send(records...)
}

func (f *feed) watch() error {
	offsets, err := f.topic.Committed()
	if err != nil {
		return nil //nolint:nilerr // the group has no coordinator yet; if that lasts, so does the wait for a mark
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for p, offset := range offsets {
		if f.script.forward && int(offset) < f.committed[p] || int(offset) > f.sent {
			return fmt.Errorf("the offset of partition %d went from %d to %d, with %d records sent",
				p, f.committed[p], offset, f.sent)
		}
		for ; f.committed[p] < int(offset); f.committed[p]++ {
			if f.script.committed != nil {
				f.script.committed(f.committed[p]*partitions + p)
			}
		}
	}
	return nil
}

// length returns how many records each partition has been sent.
func (f *feed) length() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sent
}

// reached returns nil if every partition is committed up to the offset.
func (f *feed) reached(offset int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.Min(f.committed[:]) < offset {
		return fmt.Errorf("the group's offsets are %v, short of %d", f.committed, offset)
	}
	return nil
}

// mark returns a probe that succeeds once a record of each partition that is yet to be sent has been committed.
func (f *feed) mark() (reached func() error) {
	next := f.length() + 1
	return func() error { return f.reached(next) }
}

// finish ends the load, and waits until all of it is committed.
func (f *feed) finish() {
	f.tb.Helper()
	f.stop()
	await(f.tb, "the last records to be committed", func() error { return f.reached(f.length()) })
}
