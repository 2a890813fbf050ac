package window_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

type Click struct {
	User, Page string
	At         time.Time
}

func clickUser(c Click) string    { return c.User }
func clickTime(c Click) time.Time { return c.At }

func nine(minute int) time.Time { return time.Date(2020, time.March, 14, 9, minute, 0, 0, time.UTC) }

// runExample runs a topology with a folder of its own, since a second run would go on from the first one's checkpoint.
func runExample(declare func(*topology.Topology)) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	t := topology.New("example", topology.DataDir(dir), topology.Logger(slog.New(slog.DiscardHandler)))
	declare(t)
	if err := topology.Run(context.Background(), t); err != nil {
		fmt.Println(err)
	}
}

func show[V any](_ *topology.Context, r window.Result[string, V]) error {
	fmt.Println(r.Key, r.Start.Format("15:04"), r.End.Format("15:04"), r.Value)
	return nil
}

// Each user's clicks in the last ten minutes, every five minutes.
func Example() {
	runExample(func(t *topology.Topology) {
		clicks := topology.AddSpout(t, "clicks",
			spout.Values(Click{"ann", "/", nine(1)}, Click{"ann", "/b", nine(6)}, Click{"ann", "/a", nine(4)}),
			topology.Watermarks(clickTime, 3*time.Minute)) // how far out of order they may be

		byUser := window.Timed(clicks, clickUser, clickTime)
		counts := window.Count(t, "counts", byUser, window.Sliding(10*time.Minute, 5*time.Minute), topology.Tasks(4))
		topology.AddBolt(t, "show", counts.Results.Global(), bolt.Sink(show[int64]))
	})
	// Output:
	// ann 08:55 09:05 2
	// ann 09:00 09:10 3
	// ann 09:05 09:15 1
}

// The number of distinct pages in each visit.
func ExampleFold() {
	type pages = map[string]bool
	visit := func(seen *pages, page string) {
		if *seen == nil {
			*seen = pages{}
		}
		(*seen)[page] = true
	}
	distinct := window.Fold(
		func(seen *pages, c Click) { visit(seen, c.Page) },
		func(seen, later *pages) {
			for page := range *later {
				visit(seen, page)
			}
		},
		func(seen *pages) int { return len(*seen) })

	runExample(func(t *topology.Topology) {
		clicks := topology.AddSpout(t, "clicks", spout.Values(
			Click{"ann", "/", nine(1)}, Click{"ann", "/a", nine(8)}, Click{"ann", "/", nine(15)}, Click{"ann", "/", nine(40)},
		), topology.Watermarks(clickTime, time.Minute))
		visits := window.Aggregate(t, "visits", window.Timed(clicks, clickUser, clickTime), window.Session(10*time.Minute), distinct)
		topology.AddBolt(t, "show", visits.Results.Global(), bolt.Sink(show[int]))
	})
	// Output:
	// ann 09:01 09:25 2
	// ann 09:40 09:50 1
}

// The highest of the last three readings.
func ExampleSlidingCount() {
	runExample(func(t *topology.Topology) {
		readings := topology.AddSpout(t, "readings", spout.Values(20.5, 23, 21, 19, 18.5))
		all := window.Keyed(readings, func(float64) string { return "boiler" })
		highest := window.Reduce(func(v float64) float64 { return v }, func(a, b float64) float64 { return max(a, b) })
		peaks := window.Aggregate(t, "peaks", all, window.SlidingCount(3, 1), highest)
		topology.AddBolt(t, "show", peaks.Results.Global(), bolt.Sink(func(_ *topology.Context, r window.Result[string, float64]) error {
			fmt.Println(r.Key, r.Value)
			return nil
		}))
	})
	// Output:
	// boiler 20.5
	// boiler 23
	// boiler 23
	// boiler 23
	// boiler 21
}

// Each order, with the pages that its user saw in the same visit.
func ExampleJoin() {
	type Order struct {
		User, Item string
		At         time.Time
	}
	orderUser, orderTime := func(o Order) string { return o.User }, func(o Order) time.Time { return o.At }

	runExample(func(t *topology.Topology) {
		clicks := topology.AddSpout(t, "clicks",
			spout.Values(Click{"ann", "/sale", nine(1)}, Click{"bob", "/", nine(2)}, Click{"ann", "/kettles", nine(3)}),
			topology.Watermarks(clickTime, time.Minute))
		orders := topology.AddSpout(t, "orders", spout.Values(Order{"ann", "kettle", nine(7)}),
			topology.Watermarks(orderTime, time.Minute))

		joined := window.Join(t, "join", window.Timed(clicks, clickUser, clickTime), window.Timed(orders, orderUser, orderTime),
			window.Session(10*time.Minute))
		topology.AddBolt(t, "show", joined.Pairs.Global(),
			bolt.Sink(func(_ *topology.Context, r window.Result[string, window.Pair[Click, Order]]) error {
				fmt.Println(r.Key, "saw", r.Value.Left.Page, "and bought a", r.Value.Right.Item)
				return nil
			}))
	})
	// Output:
	// ann saw /sale and bought a kettle
	// ann saw /kettles and bought a kettle
}
