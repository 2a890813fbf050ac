package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// findCrawlers turns records of requests into one record for each window in which a client is over a limit.
func findCrawlers(t *topology.Topology, records topology.Stream[logs.Record], s settings) topology.Stream[logs.Record] {
	requests := topology.AddBolt(t, "requests", records.LocalOrShuffle(), bolt.Func(toRequest), topology.Tasks(s.tasks))
	byClient := window.Timed(requests, func(r request) string { return r.Client }, func(r request) time.Time { return r.Time })
	// Nothing reads stats.Late, so a request that misses its windows is kept as a dead letter.
	stats := window.Aggregate(t, "traffic", byClient, window.Sliding(s.size, s.step),
		window.Fold((*traffic).add, (*traffic).merge, (*traffic).summary).Subtracting((*traffic).subtract),
		topology.Tasks(s.tasks))
	return topology.AddBolt(t, "judge", stats.Results.Global(), bolt.Func(s.limits.judge))
}

// request is the part of a record that the windows need.
type request struct {
	Client, Line, Agent string
	Time                time.Time
}

func toRequest(c *topology.Context, r logs.Record, out topology.Stream[request]) error {
	if r.Key == "" {
		return topology.Permanent(errors.New("the record names no client: the source needs fields: {key: remote_addr}"))
	}
	if reason, undated := r.Field("time_error"); undated { // such a record has Kafka's time, which may be in the wrong window
		return topology.Permanent(errors.New(reason))
	}
	agent, _ := r.Field("http_user_agent")
	out.Emit(c, request{r.Key, r.Message, agent, r.Time})
	return nil
}

// page returns the path in a line such as "GET /a?b=1 HTTP/1.1".
func (r request) page() string {
	_, target, _ := strings.Cut(r.Line, " ")
	if end := strings.IndexAny(target, "? "); end >= 0 {
		return target[:end]
	}
	return target
}

// limits are the highest counts that a client may have in one window without being suspected.
type limits struct{ requests, pages, agents int }

func (l limits) judge(c *topology.Context, w window.Result[string, summary], out topology.Stream[logs.Record]) error {
	r := logs.Record{
		// A window that is emitted again has the same id, so a sink stores it only once.
		ID:     fmt.Sprintf("%016x-%016x-%016x", w.End.UnixMilli(), w.Start.UnixMilli(), xxhash.Sum64String(w.Key)),
		System: "crawlers", Key: w.Key, Time: w.End, Message: w.Value.Last.Line, OmitRaw: true,
	}
	var over []string
	measure := func(name string, n, limit int) {
		r.Fields = append(r.Fields, logs.Field{Name: name, Value: strconv.Itoa(n), JSON: true})
		if n > limit {
			over = append(over, name)
		}
	}
	measure("requests", w.Value.Requests, l.requests)
	measure("pages", w.Value.Pages, l.pages)
	measure("agents", w.Value.Agents, l.agents)
	if over != nil {
		out.Emit(c, r.WithField("over", strings.Join(over, ",")).
			WithField("from", w.Start.Format(time.RFC3339Nano)).WithField("last_agent", w.Value.Last.Agent))
	}
	return nil
}
