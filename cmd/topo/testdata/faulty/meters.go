package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/topo/topo/topology"
)

const period = 40 * time.Millisecond

type reading struct{ N int64 }

func (r reading) meter() int64       { return r.N % 2 }
func (r reading) due() time.Duration { return time.Duration(r.N) * period }

var partitions = [...]string{"north", "south"}

// meters is a source in which a reading arrives each period, whether or not it is read. The readings take turns in two
// partitions. It takes away a file "lose", and counts 1,200 records as lost. It gives nothing while there is a file "quiet".
type meters struct {
	task  topology.Task
	start time.Time
	next  reading
}

// newMeters waits while there is a file "held", and fails with the variable BROKEN if that is set.
func newMeters(ctx context.Context, task topology.Task) (*meters, error) {
	for _, err := os.Stat(order("held")); err == nil && ctx.Err() == nil; _, err = os.Stat(order("held")) {
		time.Sleep(20 * time.Millisecond)
	}
	if why := os.Getenv("BROKEN"); why != "" {
		return nil, errors.New(why)
	}
	return &meters{task: task, start: time.Now()}, nil
}

func (m *meters) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	north, south := saved[partitions[0]], saved[partitions[1]]
	m.next.N = max(north, south)
	m.start = time.Now().Add(-m.next.due())
	return map[string]int64{partitions[0]: north, partitions[1]: south}, nil
}

func (m *meters) Next(ctx context.Context) (reading, topology.Position, error) {
	if os.Remove(order("lose")) == nil {
		m.task.Counter("lost_records").Add(1200)
	}
	if _, err := os.Stat(order("quiet")); err == nil {
		<-ctx.Done()
		return reading{}, topology.Position{}, ctx.Err()
	}
	r := m.next
	select {
	case <-time.After(time.Until(m.start.Add(r.due()))):
	case <-ctx.Done():
		return reading{}, topology.Position{}, ctx.Err()
	}
	m.next.N++
	m.task.SetGauge("unread", float64((time.Since(m.start)-r.due())/period))
	return r, topology.Position{Partition: partitions[r.meter()], Next: m.next.N}, nil
}

func (*meters) Ack(topology.Position) {}
