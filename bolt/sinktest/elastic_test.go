//go:build services

package sinktest_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/bolt/sinktest"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

func same[T any](v T) (T, error) { return v, nil }

func TestElastic(t *testing.T) {
	t.Parallel()
	testserver.SearchServers(t, func(t *testing.T, url string) {
		sinktest.Run(t, func(t *testing.T) sinktest.Sink[elastic.Document] { return elasticSink(t, url) })
	})
}

func elasticSink(t *testing.T, url string) sinktest.Sink[elastic.Document] {
	direct, err := elastic.Open(elastic.Config{URLs: []string{url}}, nil)
	must(t, err)
	t.Cleanup(func() { direct.Close() })
	do := func(method, path, body string, result any) {
		must(t, direct.Do(t.Context(), method, path, []byte(body), result))
	}
	indices := [2]string{testserver.UniqueName(t), testserver.UniqueName(t)}
	for _, index := range indices {
		do("PUT", "/"+index, `{"mappings":{"properties":{"n":{"type":"long"}}}}`, nil)
	}
	addr, outage := sinktest.Proxy(t, strings.TrimPrefix(url, "http://"))
	cfg := elastic.Config{URLs: []string{"http://" + addr}, FlushAfter: sinktest.FlushAfter}

	return sinktest.Sink[elastic.Document]{
		Value: func(r sinktest.Record) elastic.Document {
			source := fmt.Appendf(nil, `{"n":%d}`, r.ID)
			if r.Rejected {
				source = []byte(`{"n":"many"}`)
			}
			return elastic.Document{Index: indices[r.Destination], ID: strconv.Itoa(r.ID), Source: source}
		},
		RejectReason: "failed to parse field [n]",
		Add: func(topo *topology.Topology, in topology.Input[elastic.Document]) {
			topology.AddBolt(topo, "sink", in, elastic.Bolt(cfg, same[elastic.Document]), topology.Tasks(2))
		},
		Stored: func(destination int) (ids []int) {
			var found struct {
				Hits struct {
					Hits []struct {
						Source struct{ N int } `json:"_source"`
					}
				}
			}
			do("POST", "/"+indices[destination]+"/_refresh", "", nil)
			do("GET", "/"+indices[destination]+"/_search?size=10000", "", &found)
			for _, hit := range found.Hits.Hits {
				ids = append(ids, hit.Source.N)
			}
			return ids
		},
		Block: func() func() {
			do("PUT", "/"+indices[1]+"/_settings", `{"index.blocks.write":true}`, nil)
			return func() { do("PUT", "/"+indices[1]+"/_settings", `{"index.blocks.write":null}`, nil) }
		},
		Outage: outage,
	}
}
