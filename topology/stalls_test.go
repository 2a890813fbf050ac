package topology_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/topo/topo/topology"
)

// flow adds a value to a partition every two seconds, for about so long.
func (b *broker) flow(partition string, first int, d time.Duration) {
	for i := range int(d / (2 * time.Second)) {
		b.add(partition, first+i)
	}
}

func TestTheDiagnosisNamesThePartitionThatStallsEventTime(t *testing.T) {
	const stood = `the event time of alarms has stood at 1999-12-31T00:00:09Z for 60 s: it waits for partition "b" of source[0], `
	for name, c := range map[string]struct {
		tells, away bool
		idleAfter   time.Duration
		says        string
	}{
		"out of reach":           {true, true, time.Second, "which has had no records for 60 s and is not caught up"},
		"a spout that is blind":  {false, false, time.Second, "which has had no records for 60 s"},
		"a long wait for idling": {true, false, time.Hour, "which has had no records for 60 s and is not idle yet"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, f *fixture) {
				b := newBroker(map[string][]int{"a": upTo(10), "b": upTo(10)})
				source := f.timed("source", b, c.tells, topology.IdleAfter(c.idleAfter))
				f.alarms(f.bolt("pass", source.Shuffle(), pass, topology.Tasks(2)), topology.EventTime, nil)
				f.start()
				defer f.drain()
				time.Sleep(time.Millisecond)
				b.setAway("b", c.away)
				b.flow("a", 10, 58*time.Second)
				wantText(t, f.wantDiagnosis("stalled_event_time"), stood+c.says)
				if h := f.eventTime().GetHolder(); h.GetComponent() != "source" || h.GetPartition() != "b" {
					t.Errorf("the status has the holder %v", h)
				}

				reply := httptest.NewRecorder()
				f.MetricsHandler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
				const labels = `{topology="test",component="alarms"`
				wantText(t, reply.Body.String(), fmt.Sprintf("topo_event_time_seconds%s} %g", labels, float64(second(9).Unix())))
				wantText(t, reply.Body.String(), "topo_event_time_holder"+labels+`,holder="source",holder_task="0",partition="b"`)
			})
		})
	}
}

func TestTheDiagnosisNamesTheBoltThatStallsEventTime(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": upTo(10)})
		held := make(chan topology.Held, 1)
		lookup := f.bolt("lookup", f.timed("source", b, true).Shuffle(), func(c call, v int, out ints) error {
			if v == 10 {
				held <- c.Hold()
			}
			return pass(c, v, out)
		})
		f.alarms(lookup, topology.EventTime, nil)
		f.start()
		time.Sleep(time.Second)
		b.flow("a", 10, time.Minute)
		wantText(t, fmt.Sprint(f.Diagnosis()), "it waits for an input or a timer that lookup[0] holds or retries")
		(<-held).Done(nil)
		f.drain()
	})
}

func TestAnOutageIsNamedWithTheEventTimeThatItStalls(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": upTo(10)})
		f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		time.Sleep(time.Second)
		b.fail(topology.Unavailable(errors.New("down")))
		time.Sleep(time.Minute)
		wantText(t, f.wantDiagnosis("source_outage stalled_event_time"), "whose source is not being read")
		f.drain()
	})
}

func TestASparseStreamIsNotStalled(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		b := newBroker(map[string][]int{"a": upTo(2), "b": upTo(2)})
		f.alarms(f.timed("source", b, true), topology.EventTime, nil)
		f.start()
		for v := 100; v < 1000; v += 100 {
			b.add("a", v)
			f.wantDiagnosis("healthy")
			for range 5 {
				time.Sleep(20 * time.Second)
				f.wantDiagnosis("idle_source")
			}
		}
		f.wantEventTime(900)
		f.drain()
	})
}
