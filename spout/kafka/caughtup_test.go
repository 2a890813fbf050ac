package kafka_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/bolt/window"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// idleAfter is short, so that a partition which is wrongly taken for idle soon shows.
const idleAfter = 200 * time.Millisecond

var firstTime = time.Now().Add(-time.Hour).Truncate(time.Minute)

func second(n int) time.Time { return firstTime.Add(time.Duration(n) * time.Second) }

// timedRecords returns a record for each second from first to last.
func timedRecords(partition int32, first, last int) (records []*kgo.Record) {
	for n := first; n <= last; n++ {
		records = append(records, &kgo.Record{Partition: partition, Timestamp: second(n)})
	}
	return records
}

// A windowedRun counts the records in windows of event time.
type windowedRun struct{ *run }

func (f *fixture) window(cfg kafka.Config) windowedRun {
	r := &run{t: f.t, ended: make(chan struct{})}
	r.topology = topology.New("test", topology.DataDir(f.dir), topology.Logger(slog.New(slog.NewTextHandler(r, nil))))
	timeOf := func(m kafka.Record) time.Time { return m.Time }
	records := topology.AddSpout(r.topology, "kafka", kafka.Spout(cfg), topology.Watermarks(timeOf, 0), topology.IdleAfter(idleAfter))
	window.Count(r.topology, "windows", window.Timed(records, func(kafka.Record) bool { return true }, timeOf), window.Tumbling(time.Second))
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.ended)
		r.err = topology.Run(ctx, r.topology)
	}()
	f.t.Cleanup(func() {
		r.cancel()
		<-r.ended
	})
	return windowedRun{r}
}

// awaitTask waits until a component's report is as wanted.
func (r windowedRun) awaitTask(component string, wanted func(*topov1.TaskReport) bool) {
	r.t.Helper()
	eventually(r.t, func() error {
		var eventTimes []*topov1.EventTime
		for _, task := range r.topology.Status() {
			if task.GetComponent() == component && wanted(task) {
				return nil
			}
			eventTimes = append(eventTimes, task.GetEventTime())
		}
		return fmt.Errorf("the event times are %v, and the log is %s", eventTimes, r.logged())
	})
}

func (r windowedRun) awaitEventTime(n int) {
	r.t.Helper()
	r.awaitTask("windows", func(task *topov1.TaskReport) bool { return task.GetEventTime().GetTime().AsTime().Equal(second(n)) })
}

// awaitHold waits until a partition that is not caught up has held event time for much longer than idleAfter.
func (r windowedRun) awaitHold(partition string) {
	r.t.Helper()
	var since time.Time
	r.awaitTask("kafka", func(task *topov1.TaskReport) bool {
		h := task.GetEventTime().GetHolder()
		waits := h.GetReason() == topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP || h.GetReason() == topov1.HoldReason_HOLD_REASON_READING
		if !waits || !strings.Contains(h.GetPartition(), partition) || since.IsZero() {
			since = time.Now()
		}
		return time.Since(since) > 10*idleAfter
	})
}

// wantNoneLate waits until the windows have had so many records.
func (r windowedRun) wantNoneLate(records uint64) {
	r.t.Helper()
	r.awaitTask("windows", func(task *topov1.TaskReport) bool {
		if late := task.GetCounters()["late_values"]; late > 0 {
			r.t.Fatalf("%d records were late", late)
		}
		return task.GetAcked() == records
	})
}

func (f *fixture) testRateLimitedBacklog() {
	producer := f.producer()
	for p := range int32(3) { // and the fourth is empty
		f.send(producer, timedRecords(p, 1, 100)...)
	}
	cfg := f.config()
	cfg.RateLimit = 100
	r := f.window(cfg)
	r.wantNoneLate(300)
	r.awaitEventTime(100)
}

func TestABacklogUnderARateLimitHasNoLateRecord(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 4)
		f.testRateLimitedBacklog()
	})
}

func TestTheBacklogOfATopicThatAppearsLateHasNoLateRecord(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, cluster := onFakeBroker(t, 0)
		var filled atomic.Bool
		cluster.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			return nil, io.EOF, !filled.Load()
		})
		cfg := f.config()
		cfg.RateLimit = 100
		r := f.window(cfg)
		r.awaitHold(f.topic)
		f.create(3)
		producer := f.producer()
		for p := range int32(3) {
			f.send(producer, timedRecords(p, 1, 100)...)
		}
		filled.Store(true)
		r.wantNoneLate(300)
		r.awaitEventTime(100)
	})
}

func TestAPartitionThatCannotBeFetchedHoldsEventTime(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		var down atomic.Bool
		c.cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			c.cluster.KeepControl()
			return nil, io.EOF, down.Load() && c.cluster.CurrentNode() == 0
		})
		producer := c.producer()
		c.send(producer, timedRecords(1, 1, 10)...)
		r := c.window(c.config())
		r.awaitEventTime(10) // so the others are idle

		down.Store(true)
		c.doors[0].shut(true) // which ends the fetch that is under way
		c.doors[0].shut(false)
		c.send(producer, timedRecords(0, 11, 20)...)
		r.awaitHold("partition 0")
		c.send(producer, timedRecords(1, 11, 30)...)
		r.wantNoneLate(30)
		r.awaitHold("partition 0")
		down.Store(false)
		r.wantNoneLate(40)
		r.awaitEventTime(30)
	})
}

func TestAPartitionWhoseLeaderIsAwayHoldsEventTime(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		producer := c.producer()
		c.send(producer, timedRecords(0, 1, 10)...)
		c.send(producer, timedRecords(1, 1, 20)...)
		c.doors[0].shut(true)
		r := c.window(c.config())
		r.wantNoneLate(20)
		r.awaitHold("partition 0")
		c.doors[0].shut(false)
		r.wantNoneLate(30)
		r.awaitEventTime(20)

		c.doors[0].shut(true) // while it is idle, and at the end of its log
		r.awaitHold("partition 0")
	})
}

func TestADeletedTopicHoldsNoEventTime(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 2)
		f.send(f.producer(), timedRecords(1, 1, 10)...)
		r := f.window(f.config())
		r.awaitEventTime(10)
		f.replaceTopic(1)
		f.send(f.producer(), timedRecords(0, 11, 20)...)
		r.awaitEventTime(20)
	})
}
