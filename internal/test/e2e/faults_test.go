//go:build services

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/testserver"
)

const (
	workerMegabytes = 150
	// Each round of input has this many numbered records of 1 kB, and copies of one more.
	roundRecords, roundCopies = 500, 4
	copyNumber                = -1
)

var padding = strings.Repeat("a log line, ", 78)

// input feeds a topic without a pause, until it is told to finish.
type input struct {
	topic *topic
	// rounds is the number sent so far. It is the feeding goroutine's until finish returns.
	rounds   int
	finish   func()
	copyText string
}

// round sends the next round. A third of them have no time in their records, and of those, half have none in Kafka.
func (in *input) round() error {
	stamp, logTime := time.Time{}, `"logTime":"2024-03-01T00:00:00Z",`
	if in.rounds%3 == 0 {
		logTime = ""
	}
	if in.rounds%6 == 0 {
		stamp = noTimestamp
	}
	var values [][]byte
	for i := range roundRecords {
		n := in.rounds*roundRecords + i
		values = append(values, fmt.Appendf(nil, `{"type":"s%d","key":"%d",%s"n":%d,"loginfo":%q}`, n%3, n%1000, logTime, n, padding))
	}
	for range roundCopies {
		values = append(values, fmt.Appendf(nil, `{"type":"s0","n":%d,"loginfo":%q}`, copyNumber, in.copyText))
	}
	in.rounds++
	return in.topic.send(stamp, values...)
}

// feed starts with a backlog, and goes on at a steady rate. After finish it makes up the least number of rounds.
func feed(t *testing.T, to *topic, backlog, leastRounds int, every time.Duration) *input {
	in := &input{topic: to, copyText: "the same again"}
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	var feeding sync.WaitGroup
	feeding.Go(func() {
		for ctx.Err() == nil || in.rounds < leastRounds && !t.Failed() {
			if err := in.round(); err != nil {
				t.Error(err)
				return
			}
			if in.rounds > backlog {
				select {
				case <-time.After(every):
				case <-ctx.Done():
				}
			}
		}
	})
	in.finish = func() { cancel(); feeding.Wait() }
	t.Cleanup(in.finish)
	return in
}

func TestNoRowIsMissingOrDoubledThroughKillsAndAnOutage(t *testing.T) {
	backlog, rounds, every, outage := 150, 300, 300*time.Millisecond, 12*time.Second
	if testserver.Long() { // 1.5 GB
		backlog, rounds, every, outage = 500, 3000, 80*time.Millisecond, time.Minute
	}
	store, bus, c := testserver.StartHBase(t), newTopic(t), startCluster(t)
	in := feed(t, bus, backlog, rounds, every)
	c.submit(bus, 2, hbaseSink(bus, store.Addr(), 1)) // with one sink task, half the records cross between the workers

	for victim := range 2 {
		awaitProgress(t, bus)
		killWithUnackedTuples(t, c, bus, store, victim)
	}
	awaitProgress(t, bus)
	rideOutOutage(t, c, store, outage)
	awaitProgress(t, bus)

	// One more kill, in full flow. From here on the workers read no more than was uncommitted.
	committed, before := bus.committed(), c.status()
	killWorker(t, c, 0)
	in.finish()
	bus.awaitNoLag()
	after := c.status()
	read := after.of("bus").Emitted - before.of("bus").on(1).Emitted
	t.Logf("%d records were read after the last kill; %d were uncommitted at it, or sent later", read, int(bus.sent.Load())-committed)
	if read > int(bus.sent.Load())-committed {
		t.Error("committed records were read again")
	}

	// The new topic's records have the offsets of the old one's. One that also had the same bytes and timestamp would
	// be the same record, so the copies change their text.
	in.copyText = "the same once more"
	bus.delete()
	bus.create()
	for range 6 {
		check(t, in.round())
	}
	bus.awaitNoLag()

	s := c.status()
	if n := before.deadLettered() + s.deadLettered(); n != 0 {
		t.Errorf("%d dead letters", n)
	}
	wantLight(t, s)
	c.kill()
	wantEachOnce(t, store.Addr(), in.rounds)
}

func awaitProgress(t *testing.T, bus *topic) {
	t.Helper()
	start := bus.committed()
	eventually(t, func() error {
		if bus.committed() < start+roundRecords {
			return errors.New("the group's offsets do not move")
		}
		return nil
	})
}

// killWithUnackedTuples freezes the store first, so that what the status shows as pending still is at the kill.
func killWithUnackedTuples(t *testing.T, c *cluster, bus *topic, store *testserver.Server, victim int) {
	store.Pause()
	defer store.Resume()
	var before status
	eventually(t, func() error {
		if before = c.status(); before.of("bus").on(victim).Pending < roundRecords {
			return fmt.Errorf("worker %d has few unacked tuples: %+v", victim, before)
		}
		return nil
	})
	if before.deadLettered() != 0 {
		t.Errorf("dead letters: %+v", before)
	}
	wantLight(t, before)
	committed := bus.committed()
	killWorker(t, c, victim)
	survivor := 1 - victim
	replayed := c.status().of("bus").Tasks[survivor].Replayed - before.of("bus").Tasks[survivor].Replayed
	uncommitted := int(bus.sent.Load()) - committed
	t.Logf("killed worker %d with %d unacked roots and %d held rows; its peer replayed %d of %d uncommitted records",
		victim, before.of("bus").on(victim).Pending, before.of("sink").on(victim).Pending, replayed, uncommitted)
	if replayed > uncommitted {
		t.Error("more was replayed than was uncommitted")
	}
}

func killWorker(t *testing.T, c *cluster, victim int) {
	pid := c.status().Workers[victim].Pid
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, func() error {
		if c.status().Workers[victim].Pid == pid {
			return errors.New("the worker has not been restarted")
		}
		return nil
	})
}

// rideOutOutage stops HBase for a time, and watches the workers' memory once their queues have filled.
func rideOutOutage(t *testing.T, c *cluster, store *testserver.Server, outage time.Duration) {
	if testserver.Long() {
		store.Stop()
	} else {
		store.Kill() // a clean stop takes half a minute
	}
	t.Logf("in the outage: %s", c.awaitProblem("sink[0]"))
	s := c.status()
	eventually(t, func() error {
		emitted := s.of("bus").Emitted
		time.Sleep(time.Second)
		if s = c.status(); s.of("bus").Emitted != emitted {
			return errors.New("the spouts go on reading")
		}
		return nil
	})

	sample := func() [2]float64 {
		return [2]float64{megabytes(t, s.Workers[0].Pid, "VmRSS"), megabytes(t, s.Workers[1].Pid, "VmRSS")}
	}
	first := sample()
	time.Sleep(outage)
	last, end := sample(), c.status()
	t.Logf("the workers had %.0f MB, and %s later %.0f MB", first, outage, last)
	if last[0] > first[0]+15 || last[1] > first[1]+15 {
		t.Error("memory grew in the outage")
	}
	if end.deadLettered() != 0 || end.of("bus").Failed != 0 || end.of("bus").Replayed != s.of("bus").Replayed {
		t.Errorf("the outage failed or replayed tuples: %+v", end)
	}
	store.Start()
}

func wantLight(t *testing.T, s status) {
	t.Helper()
	for i, w := range s.Workers {
		peak := megabytes(t, w.Pid, "VmHWM")
		t.Logf("worker %d has peaked at %.0f MB", i, peak)
		if peak > workerMegabytes {
			t.Errorf("that is over %d MB", workerMegabytes)
		}
	}
}

// wantEachOnce reads every row of every table.
func wantEachOnce(t *testing.T, zookeeper string, rounds int) {
	client, err := hbase.Open(hbase.Config{ZooKeeper: zookeeper, Timeout: time.Minute}, nil)
	check(t, err)
	defer client.Close()
	tables, err := client.Tables(t.Context())
	check(t, err)

	rows, copies := make([]int, rounds*roundRecords), 0
	for _, table := range tables {
		for row, err := range client.Scan(t.Context(), hbase.ScanSpec{Table: table}) {
			check(t, err)
			n := gjson.GetBytes(row.Cells[0].Value, "fields.n").Int()
			switch {
			case n == copyNumber:
				copies++
			case strings.HasSuffix(table, fmt.Sprint("_s", n%3)):
				rows[n]++
			default:
				t.Fatalf("record %d is in table %s", n, table)
			}
		}
	}
	missing, doubled := 0, 0
	for _, n := range rows {
		missing, doubled = missing+max(1-n, 0), doubled+max(n-1, 0)
	}
	t.Logf("of %d numbered records, %d are missing and %d doubled; of %d identical ones, %d are rows",
		len(rows), missing, doubled, rounds*roundCopies, copies)
	if missing != 0 || doubled != 0 || copies != rounds*roundCopies {
		t.Error("the tables do not have each record once")
	}
}
