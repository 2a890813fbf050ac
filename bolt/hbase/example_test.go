package hbase_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// Each shop's orders go to a table of its own, which is created on first use.
func Example() {
	type Order struct {
		Shop, ID, Item string
		Placed         time.Time
	}
	toRow := func(o Order) (hbase.Row, error) {
		return hbase.Row{
			Table: "orders:" + o.Shop,
			Key:   []byte(o.ID),
			Time:  o.Placed,
			Cells: []hbase.Cell{{Family: "d", Qualifier: "item", Value: []byte(o.Item)}},
		}, nil
	}
	cfg := hbase.Config{
		ZooKeeper: "localhost:2181",
		Create:    &hbase.TableSpec{Families: []string{"d"}, TTL: 180 * 24 * time.Hour, Compression: "gz"},
	}

	t := topology.New("orders")
	orders := topology.AddSpout(t, "orders", spout.Values(Order{Shop: "north", ID: "1001", Item: "tea"}))
	topology.AddBolt(t, "store", orders.Shuffle(), hbase.Bolt(cfg, toRow))
	topology.Main(t)
}

func ExampleClient_Scan() {
	client, err := hbase.Open(hbase.Config{ZooKeeper: "localhost:2181"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	spec := hbase.ScanSpec{Table: "orders:north", Start: []byte("1000"), Stop: []byte("2000")}
	for row, err := range client.Scan(context.Background(), spec) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%s %s\n", row.Key, row.Cells[0].Value)
	}
}
