package manual_test

// The Go fragments of docs/guide, with enough around each to compile. None of this is run.

import (
	"context"
	"database/sql"
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/nimbus/client"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

func main() {
	t := topology.New("orders")
	source := kafka.Config{Brokers: "localhost:9092", Topics: []string{"orders"}, Group: "billing"}
	records := topology.AddSpout(t, "kafka", kafka.Spout(source))
	orders := topology.AddBolt(t, "parse", records.Shuffle(), bolt.Func(parseOrder), topology.Tasks(4))
	byCustomer := topology.Fields(orders, func(o Order) string { return o.Customer })
	topology.AddBolt(t, "store", byCustomer, newOrderStore, topology.Tasks(2))
	topology.Main(t)
}

func parseOrder(c *topology.Context, r kafka.Record, out topology.Stream[Order]) error {
	var o Order
	if err := json.Unmarshal(r.Value, &o); err != nil {
		return topology.Permanent(err) // a retry cannot help, so r becomes a dead letter
	}
	out.Emit(c, o)
	return nil // acks r
}

var _ = main

func Example_windows() {
	var (
		bySensor  window.Input[Reading, string]
		clicks    topology.Stream[Click]
		clickUser func(Click) string
		clickTime func(Click) time.Time
		orderUser func(Order) string
		orderTime func(Order) time.Time
	)
	type mean struct{ Sum, N float64 } // exported fields, as for any state

	average := window.Fold(
		func(m *mean, r Reading) { m.Sum += r.Value; m.N++ },
		func(m, later *mean) { m.Sum += later.Sum; m.N += later.N },
		func(m *mean) float64 { return m.Sum / m.N })

	hourly := window.Aggregate(t, "hourly", bySensor, window.Sliding(time.Hour, time.Minute), average, topology.Tasks(4))

	joined := window.Join(t, "join",
		window.Timed(clicks, clickUser, clickTime), window.Timed(orders, orderUser, orderTime), window.Session(30*time.Minute))
	_, _ = hourly, joined
}

type orderStore struct{ db *sql.DB }

func newOrderStore(context.Context, topology.Task) (*orderStore, error) {
	db, err := sql.Open("pgx", "postgres://db1/shop")
	return &orderStore{db}, err
}

func (s *orderStore) Execute(c *topology.Context, o Order, _ topology.None) error {
	_, err := s.db.ExecContext(c.Context(), "INSERT INTO orders VALUES ($1, $2) ON CONFLICT DO NOTHING", o.ID, o.Customer)
	return err
}

func (s *orderStore) Close() error { return s.db.Close() }

func Example_rawLines() {
	var files tail.Config
	lines := topology.AddSpout(t, "lines", tail.Spout(files), topology.Watermarks(func(r tail.Record) time.Time {
		first, _, _ := strings.Cut(r.Text, ",")
		at, _ := time.Parse(time.RFC3339, first) // zero after an error
		return at
	}, 5*time.Second))
	_ = lines
}

func Example_upgrade() {
	ctx, cluster := context.Background(), new(client.Client)
	terms := &topov1.TrialTerms{Watch: durationpb.New(time.Minute)} // google.golang.org/protobuf/types/known/durationpb
	revision, err := cluster.Upgrade(ctx, "wordcount", client.Program{Path: "./wordcount"}, terms)
	_, _ = revision, err
}
