//go:build linux

package compare

import (
	"fmt"
	"testing"
	"time"

	"github.com/topo/topo/internal/bench/probe"
)

type workload struct {
	name      string
	needsFull bool
	measure   func(*run) result
	subjects  []subject
}

// workloads lists what is run. Storm's heaps are in MB: stages is slower with 256 than with 512, and no faster with
// 2048, while word count keeps its rate with 256.
func workloads() []workload {
	const fewPending = "-topology.max.spout.pending=2000"
	tuples, words := flatOut(tuplesOf(probe.TupleBytes)), flatOut(wordsOf(probe.Keys))
	// The paced spout sleeps in nextTuple, so Storm must look for its flush tuples after every call.
	stormPaced := storm("paced", 256, "-topology.spout.recvq.skips=0")
	paced := []subject{
		topo("paced"), stormPaced, stormPaced.named("storm-prompt", stormPrompt...),
		flink("paced"), flink("paced").named("flink-prompt", "-execution.buffer-timeout.interval=0ms"),
	}
	all := []workload{
		{"stages", false, tuples, []subject{topo("stages"), storm("stages", 512), flink("stages"), limit("stages")}},
		{"chained", false, tuples, []subject{topo("chained"), flink("chained")}},
		{"wordcount", false, words, []subject{topo("wordcount"), storm("wordcount", 256, fewPending), limit("wordcount")}},
		{"wordcount-state", false, words, []subject{topo("wordcount-state"), flink("wordcount-state")}},
		{"hop", false, tuples, []subject{topoCluster("hop"), stormCluster("hop", 512), limit("hop")}},
		{"wordcount-two", false, words, []subject{
			topoCluster("wordcount", "-splits=2", "-counts=2"),
			stormCluster("wordcount", 256, "-splits=2", "-counts=2", fewPending, "-topology.producer.batch.size=100"),
		}},
		{"kafka", true, parseKafka, []subject{
			program("topo", "kafka", "kafka"), storm("kafka", 256), flink("kafka"), program("limit", "clients", "kafka"),
		}},
		{"hbase", true, intoHBase, []subject{
			program("topo", "kafka", "logs"), storm("logs", 512, "-batch=1000", "-topology.max.spout.pending=32000"),
		}},
		{"elasticsearch", true, intoElasticsearch, []subject{program("topo", "kafka", "logs")}},
		{"latency-1k", false, atRate(1000), paced},
		{"latency-100k", false, atRate(100_000), paced},
		{"idle", false, idle, []subject{topo("paced"), storm("paced", 128, stormUnbatched...), flink("paced")}},
	}
	for _, n := range []int{10, 100, 1000} {
		all = append(all, workload{fmt.Sprint("tasks-", n), true, words, []subject{topo("wordcount", fmt.Sprint("-counts=", n))}})
	}
	for _, n := range []int{100_000, 1_000_000} {
		all = append(all, workload{fmt.Sprint("keys-", n), true, flatOut(wordsOf(n)),
			[]subject{topo("wordcount-state", fmt.Sprint("-keys=", n))}})
	}
	for _, n := range []int{1000, 10_000, 100_000} {
		all = append(all, workload{fmt.Sprint("bytes-", n), true, flatOut(tuplesOf(n)),
			[]subject{topoCluster("hop", fmt.Sprint("-bytes=", n))}})
	}
	return all
}

func TestTheSubjectsInGoGiveTheRightOutput(t *testing.T) {
	defer func(d time.Duration) { *timed = d }(*timed)
	*timed = 50 * time.Millisecond
	for _, w := range workloads() {
		for _, s := range w.subjects {
			if !w.needsFull && !s.peer && s.workers == 1 {
				t.Run(w.name+"/"+s.system, func(t *testing.T) {
					s.warmUp = 0
					if got := w.measure(newRun(t, nil, w.name, s)); got[peakMB] <= 0 {
						t.Errorf("the figures are %v", got)
					}
				})
			}
		}
	}
}

func TestWrongOutputIsNoticed(t *testing.T) {
	words := wordsOf(probe.Keys)
	right := probe.Reading{Emitted: 2 * probe.Cycle, Acked: 2 * probe.Cycle, Received: 20 * probe.Cycle}
	right.Digest = words.digest(right.Emitted)
	for name, spoil := range map[string]func(*probe.Reading){
		"":               func(*probe.Reading) {},
		"a lost ack":     func(r *probe.Reading) { r.Acked-- },
		"a lost tuple":   func(r *probe.Reading) { r.Received-- },
		"a repeat":       func(r *probe.Reading) { r.Received++ },
		"a wrong count":  func(r *probe.Reading) { r.Digest++ },
		"a failed tuple": func(r *probe.Reading) { r.Failed++ },
	} {
		s := sample{Reading: right}
		spoil(&s.Reading)
		if accepted := words.pending(s, true) == nil && words.wrong(s) == nil; accepted != (name == "") {
			t.Errorf("with %q, the run is accepted: %t", name, accepted)
		}
	}
}
