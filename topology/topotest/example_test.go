package topotest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
	"github.com/topo/topo/topology/topotest"
)

var (
	beats    = topology.NewState[string, int]("beats")
	silences = topology.NewTimers[string]("silences", topology.ProcessingTime)
)

// Alarm names a host that has gone silent, and how many heartbeats it had sent.
type Alarm struct {
	Host  string
	Beats int
}

type monitor struct{}

func (monitor) Execute(c *topology.Context, host string, _ topology.Stream[Alarm]) error {
	*beats.Update(c, host)++
	silences.Set(c, host, silences.Now(c).Add(time.Minute))
	return nil
}

func (monitor) Silent(c *topology.Context, host string, _ time.Time, out topology.Stream[Alarm]) error {
	n, _ := beats.Get(c, host)
	out.Emit(c, Alarm{host, n})
	return nil
}

// heartbeats is the topology that the program would run.
func heartbeats() *topology.Topology {
	t := topology.New("heartbeats")
	hosts := topology.AddSpout(t, "hosts", spout.Values[string]())
	alarms := topology.AddBolt(t, "monitor", topology.Fields(hosts, func(host string) string { return host }),
		func(context.Context, topology.Task) (monitor, error) { return monitor{}, nil },
		topology.Keep(beats), topology.OnTimer(silences, monitor.Silent), topology.Tasks(2))
	topology.AddBolt(t, "page", alarms.Global(), bolt.Sink(func(*topology.Context, Alarm) error {
		return errors.New("a test must wake nobody")
	}))
	return t
}

func TestSilentHostRaisesAnAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, heartbeats())
		hosts := topotest.Feed[string](tt, "hosts")
		pages := topotest.Sink[Alarm](tt, "page")

		hosts.Send("db", "web", "db")
		tt.Crash() // each heartbeat still counts once
		tt.Advance(59 * time.Second)
		hosts.Send("web")
		tt.Advance(time.Second)

		if got, want := pages.Take(), []Alarm{{"db", 2}}; !slices.Equal(got, want) {
			t.Errorf("got the alarms %v, want %v", got, want)
		}
	})
}

type Click struct {
	User string
	At   time.Time
}

func clicksPerMinute() *topology.Topology {
	userOf, timeOf := func(c Click) string { return c.User }, func(c Click) time.Time { return c.At }
	t := topology.New("clicks")
	clicks := topology.AddSpout(t, "clicks", spout.Values[Click](), topology.Watermarks(timeOf, 5*time.Second))
	window.Count(t, "counts", window.Timed(clicks, userOf, timeOf), window.Tumbling(time.Minute))
	return t
}

func TestALaterClickClosesTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, clicksPerMinute())
		clicks := topotest.Feed[Click](tt, "clicks")
		counts := topotest.Collect[window.Result[string, int64]](tt, "counts/Results")

		nine := time.Date(2026, time.March, 1, 9, 0, 0, 0, time.UTC)
		clicks.Send(Click{"ann", nine}, Click{"ann", nine.Add(time.Second)}, Click{"bob", nine.Add(2 * time.Minute)})

		if got := counts.Take(); len(got) != 1 || got[0].Value != 2 {
			t.Errorf("got %v, want one window with 2 clicks", got)
		}
	})
}
