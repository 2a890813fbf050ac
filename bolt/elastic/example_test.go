package elastic_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// Each order goes to the index of its own month, under its own id, so a replay changes nothing.
func Example() {
	type Order struct {
		ID, Item string
		Placed   time.Time
	}
	toDocument := func(o Order) (elastic.Document, error) {
		source, err := json.Marshal(o)
		index := "orders-" + o.Placed.UTC().Format("2006-01")
		return elastic.Document{Index: index, ID: o.ID, Source: source}, topology.Permanent(err)
	}
	cfg := elastic.Config{URLs: []string{"http://localhost:9200"}}

	t := topology.New("orders")
	placed := time.Date(2026, 10, 1, 9, 30, 0, 0, time.UTC)
	orders := topology.AddSpout(t, "orders", spout.Values(Order{ID: "1001", Item: "tea", Placed: placed}))
	topology.AddBolt(t, "store", orders.Shuffle(), elastic.Bolt(cfg, toDocument))
	topology.Main(t)
}

func ExampleClient_Do() {
	client, err := elastic.Open(elastic.Config{URLs: []string{"http://localhost:9200"}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	query := map[string]any{"query": map[string]any{"match": map[string]string{"Item": "tea"}}}
	var result struct{ Count int }
	if err := client.Do(context.Background(), "POST", "/orders-*/_count", query, &result); err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Count)
}
