package elastic_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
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

	// This server stands in for Elasticsearch, and prints the document of a bulk request.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			fmt.Fprint(w, `{"version":{"number":"8.15.0"}}`)
			return
		}
		docs, _ := readBulk(r)
		for _, d := range docs {
			fmt.Println(d.Index, d.ID, string(d.Source))
		}
		fmt.Fprint(w, `{"items":[{"index":{"status":201}}]}`)
	}))
	defer server.Close()
	cfg := elastic.Config{URLs: []string{server.URL}}

	t := topology.New("orders")
	placed := time.Date(2026, 10, 1, 9, 30, 0, 0, time.UTC)
	orders := topology.AddSpout(t, "orders", spout.Values(Order{ID: "1001", Item: "tea", Placed: placed}))
	topology.AddBolt(t, "store", orders.Shuffle(), elastic.Bolt(cfg, toDocument))
	if err := topology.Run(context.Background(), t); err != nil {
		log.Print(err)
	}
	// Output: orders-2026-10 1001 {"ID":"1001","Item":"tea","Placed":"2026-10-01T09:30:00Z"}
}

func ExampleClient_Do() {
	// This server stands in for Elasticsearch.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"count":3}`)
	}))
	defer server.Close()

	client, err := elastic.Open(elastic.Config{URLs: []string{server.URL}}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	query := map[string]any{"query": map[string]any{"match": map[string]string{"Item": "tea"}}}
	var result struct{ Count int }
	if err := client.Do(context.Background(), "POST", "/orders-*/_count", query, &result); err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Count)
	// Output: 3
}
