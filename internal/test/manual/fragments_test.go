package manual_test

// The manual's Go fragments, with enough around each to compile. None of this is run.

import (
	"context"
	"encoding/json"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/nimbus"
	"github.com/topo/topo/nimbus/client"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/spout/http"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/supervisor"
	"github.com/topo/topo/topology"
)

type (
	Order   struct{ ID, Shop, Item, Customer string }
	Click   struct{ User string }
	Reading struct{ Value float64 }
)

var (
	t      *topology.Topology
	orders topology.Stream[Order]
)

func Example_convert() {
	type Balance struct{ Sum float64 }

	t := topology.New("bank", topology.Convert(func(old struct{ Total int }) Balance {
		return Balance{Sum: float64(old.Total)}
	}))
	_ = t
}

func Example_deadLetters() {
	var archive interface {
		Put(ctx context.Context, id string, doc []byte) error
	}
	var letters []topology.DeadLetter
	topology.AddBolt(t, "keep", topology.DeadLetters(t).Shuffle(),
		bolt.Sink(func(c *topology.Context, l topology.DeadLetter) error {
			doc, err := json.Marshal(l) // without loss
			if err != nil {
				return topology.Permanent(err)
			}
			return topology.Unavailable(archive.Put(c.Context(), l.ID, doc)) // nil stays nil
		}))

	topology.AddReplay(t, "again", spout.Values(letters...)) // any spout of topology.DeadLetter
}

func Example_hbase() {
	cfg := hbase.Config{
		ZooKeeper: "zk1:2181,zk2:2181,zk3:2181",
		Create:    &hbase.TableSpec{Families: []string{"d"}, TTL: 180 * 24 * time.Hour, Compression: "gz"},
	}
	topology.AddBolt(t, "store", orders.Shuffle(), hbase.Bolt(cfg, func(o Order) (hbase.Row, error) {
		return hbase.Row{
			Table: "orders:" + o.Shop,
			Key:   []byte(o.ID),
			Cells: []hbase.Cell{{Family: "d", Qualifier: "item", Value: []byte(o.Item)}},
		}, nil
	}))
}

func Example_elasticsearch() {
	cfg := elastic.Config{URLs: []string{"https://es1:9200", "https://es2:9200"}, CAFile: "/etc/topo/es-ca.pem"}
	topology.AddBolt(t, "store", orders.Shuffle(), elastic.Bolt(cfg, func(o Order) (elastic.Document, error) {
		source, err := json.Marshal(o)
		return elastic.Document{Index: "orders-" + o.Shop, ID: o.ID, Source: source}, topology.Permanent(err)
	}))
}

func Example_writingKafka() {
	cfg := kafka.Config{Brokers: "localhost:9092", Topic: "orders"}
	byCustomer := topology.Fields(orders, func(o Order) string { return o.Customer })
	topology.AddBolt(t, "publish", byCustomer, kafka.Bolt(cfg, func(o Order) (kafka.Record, error) {
		value, err := json.Marshal(o)
		return kafka.Record{Key: []byte(o.Customer), Value: value}, topology.Permanent(err)
	}), topology.Tasks(2))
}

func Example_http() {
	lines := topology.AddSpout(t, "in", http.Spout(listen.Config{Addr: "7670"}), topology.OnHost(nil))
	_ = lines
}

func enrich(c *topology.Context, r logs.Record, out topology.Stream[logs.Record]) error {
	if level, _ := r.Field("level"); level == "ERROR" {
		r = r.WithField("page", "yes")
	}
	out.Emit(c, r)
	return nil
}

func Example_logs() {
	var source *logs.Source
	parsed := source.Parse(t, source.Group(source.Read(t)))
	cleaned := source.Clean(t, parsed)
	cleaned = topology.AddBolt(t, source.Name()+".enrich", source.Group(cleaned), bolt.Func(enrich))
	_ = cleaned
}

type enricher struct {
	misses  topology.Counter
	lookups topology.Histogram
}

func newEnricher(_ context.Context, task topology.Task) (*enricher, error) {
	task.SetGauge("cached", 0)
	return &enricher{
		misses:  task.Counter("misses"),                      // misses.Add(1)
		lookups: task.Histogram("lookup_seconds", 0.001, 10), // lookups.Observe(took.Seconds())
	}, nil
}

var _, _ = newEnricher, embed

//nolint:errcheck // the fragment leaves out how a service waits for its goroutines
func embed(ctx context.Context, etcd, args []string, build func([]string) *topology.Topology) error {
	go nimbus.Run(ctx, nimbus.Config{Etcd: etcd, Dir: "data/nimbus"})
	go supervisor.Run(ctx, supervisor.Config{Etcd: etcd, Dir: "data/host",
		Work: func(ctx context.Context, job supervisor.Job) error {
			return topology.Work(ctx, build(job.Args), job.Ticket)
		}})

	// Once the supervisor has called Config.Ready:
	cluster, err := client.Connect(client.Config{Nimbus: []string{"127.0.0.1:7627"}})
	if err != nil {
		return err
	}
	defer cluster.Close()
	graph, err := build(args).Graph()
	if err != nil {
		return err
	}
	_, err = cluster.Submit(ctx, client.Submission{Program: client.Program{Graph: graph, Args: args}})
	return err
}
