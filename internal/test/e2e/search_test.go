//go:build services

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/internal/testkit/testserver"
)

const firstIndex = "log-flights-2024q1"

// searchRun is the log topology on a cluster, between a topic and a search server of its own.
type searchRun struct {
	t       *testing.T
	bus     *topic
	cluster *cluster
	client  *elastic.Client
}

func TestEachRecordIsOneDocumentThroughKillsAndARestart(t *testing.T) {
	records := 40_000
	if testserver.Long() {
		records = 200_000
	}
	server := testserver.StartElasticsearch(t)
	url := "http://" + server.Addr()
	client, err := elastic.Open(elastic.Config{URLs: []string{url}, Timeout: time.Minute}, nil)
	check(t, err)
	defer client.Close()
	r := searchRun{t, newTopic(t), startCluster(t), client}
	r.cluster.submit(r.bus, 2, fmt.Sprintf(`{name: sink, elasticsearch: {url: %q, index: "log-{system}", alias: log}}`, url))

	// Each fifth is sent to a frozen server, so that the fault which follows finds it in flight.
	faults := []func(){
		server.Resume,
		func() { killWithUnackedTuples(t, r.cluster, r.bus, server, 0) },
		func() { killWithUnackedTuples(t, r.cluster, r.bus, server, 1) },
		func() {
			r.awaitPending()
			server.Kill()
			t.Logf("in the outage: %s", r.cluster.awaitProblem("sink[0]"))
			server.Start()
		},
		func() {
			acked := r.cluster.status().of("bus").Acked
			r.awaitPending()
			server.Resume()
			eventually(t, func() error {
				if r.cluster.status().of("bus").Acked == acked {
					return errors.New("nothing is being indexed")
				}
				return nil
			})
			killWorker(t, r.cluster, 0)
		},
	}
	for _, fault := range faults {
		server.Pause()
		r.send(records / len(faults))
		fault()
		r.bus.awaitNoLag()
	}
	r.wantDocuments(0)
	origins := map[string]bool{}
	for line := range bytes.Lines(r.cluster.run("logtopology", "query", "-o", "json")) {
		origins[gjson.GetBytes(line, "origin").Raw] = true
	}
	t.Logf("%d records gave documents of %d origins", records, len(origins))
	if len(origins) != records {
		t.Error("some are missing")
	}

	r.rideOutWriteBlock()
	r.replayLateRecords()
	r.cluster.kill()
}

// send sends records that all have one millisecond and one of ten texts, so that only their offsets tell them apart.
func (r searchRun) send(n int) {
	values := make([][]byte, n)
	for i := range values {
		values[i] = fmt.Appendf(nil, `{"type":"flights","loginfo":"航班 CA%d 起飞"}`, i%10)
	}
	check(r.t, r.bus.send(firstTime, values...))
}

func (r searchRun) awaitPending() {
	eventually(r.t, func() error {
		if r.cluster.status().of("sink").Pending == 0 {
			return errors.New("the sink holds nothing")
		}
		return nil
	})
}

// wantDocuments checks that all that was sent is searchable, but for so many dead letters.
func (r searchRun) wantDocuments(deadLetters int) {
	r.t.Helper()
	var reply struct{ Count int }
	check(r.t, r.client.Do(r.t.Context(), "POST", "/log/_refresh", nil, nil))
	check(r.t, r.client.Do(r.t.Context(), "GET", "/log/_count", nil, &reply))
	letters := int(gjson.GetBytes(r.cluster.run("topo", "dead-letters", topologyName, "list", "-o", "json"), "#").Int())
	if want := int(r.bus.sent.Load()) - deadLetters; reply.Count != want || letters != deadLetters {
		r.t.Fatalf("%d documents and %d dead letters, want %d and %d", reply.Count, letters, want, deadLetters)
	}
}

// rideOutWriteBlock sets the block that a full disk brings.
func (r searchRun) rideOutWriteBlock() {
	block := func(on any) {
		settings := map[string]any{"index.blocks.read_only_allow_delete": on}
		check(r.t, r.client.Do(r.t.Context(), "PUT", "/"+firstIndex+"/_settings", settings, nil))
	}
	block(true)
	r.send(100)
	r.t.Logf("under the block: %s", r.cluster.awaitProblem(firstIndex, "block"))
	block(nil)
	r.bus.awaitNoLag()
	r.wantDocuments(0)
	eventually(r.t, func() error {
		if problems := r.cluster.status().Problems; len(problems) > 0 {
			return fmt.Errorf("problems remain: %q", problems)
		}
		return nil
	})
}

func (r searchRun) replayLateRecords() {
	const late = 20
	r.cluster.run("logtopology", "indices", "close", firstIndex)
	r.send(late)
	check(r.t, r.bus.send(time.Time{}, []byte(`{"type":"flights","loginfo":"of today, and not held up"}`)))
	r.bus.awaitNoLag()
	killWorker(r.t, r.cluster, 0)
	r.cluster.run("logtopology", "indices", "open", firstIndex)
	r.wantDocuments(late)

	r.cluster.run("topo", "dead-letters", topologyName, "replay", "--reason", firstIndex)
	r.wantDocuments(0)
}
