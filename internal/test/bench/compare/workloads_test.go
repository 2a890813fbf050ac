//go:build linux

package compare

import (
	"fmt"
	"testing"
	"time"

	"github.com/topo/topo/internal/test/bench/probe"
)

// A section is one table of the report.
type section int

const (
	throughput section = iota
	latency
	idling
	scaling
)

type workload struct {
	name, about string
	section     section
	needsFull   bool
	measure     func(*run) result
	subjects    []subject
}

// goal is the figure that decides between a system's parallelisms.
func (w workload) goal() figure {
	return map[section]figure{throughput: perSecond, latency: p99, idling: idlePercent, scaling: perSecond}[w.section]
}

// workloads lists what is run. Storm's heaps are in MB: stages is slower with 256 than with 512, and no faster with
// 2048, while word count keeps its rate with 256. Those that share a topic follow each other.
func workloads() []workload {
	const fewPending = "-topology.max.spout.pending=2000"
	tuples, words := flatOut(tuplesOf(probe.TupleBytes)), flatOut(wordsOf(probe.Keys))
	// The paced spout sleeps in nextTuple, so Storm must look for its flush tuples after every call.
	stormPaced := storm("paced", 256, "-topology.spout.recvq.skips=0")
	paced := []subject{
		topo("paced"), stormPaced, stormPaced.named("storm-prompt", stormPrompt...),
		flink("paced"), flink("paced").named("flink-prompt", "-execution.buffer-timeout.interval=0ms"),
	}
	const manyPending = "-topology.max.spout.pending=32000"
	parsers := func(stormHeap int) []subject {
		return []subject{program("topo", "kafka", "kafka"), storm("kafka", stormHeap), flink("kafka"), program("limit", "clients", "kafka")}
	}
	all := []workload{
		{"stages", "spout → bolt → bolt, 100 bytes", throughput, false, tuples,
			[]subject{topo("stages"), storm("stages", 512), flink("stages"), limit("stages")}},
		{"chained", "the same, with chained bolts", throughput, false, tuples, []subject{topo("chained"), flink("chained")}},
		{"wordcount", "lines of ten, from 10,000 words", throughput, false, words,
			[]subject{topo("wordcount"), storm("wordcount", 256, fewPending), limit("wordcount")}},
		{"wordcount-state", "the counts in checkpointed state", throughput, false, words,
			[]subject{topo("wordcount-state"), flink("wordcount-state")}},
		{"hop", "spout → bolt across two workers", throughput, false, tuples,
			[]subject{topoCluster("hop"), stormCluster("hop", 512), limit("hop")}},
		{"wordcount-two", "two workers, twice the tasks for each bolt", throughput, false, words, []subject{
			topoCluster("wordcount", "-splits=2", "-counts=2"),
			stormCluster("wordcount", 256, "-splits=2", "-counts=2", fewPending, "-topology.producer.batch.size=100"),
		}},
		{"kafka", "210 bytes of JSON, parsed and dropped", throughput, true, parseKafka(plain), parsers(256)},
		{"relay", "Kafka → JSON → Kafka, with `acks=all`", throughput, true, relay,
			[]subject{program("topo", "kafka", "relay"), storm("relay", 512, manyPending), flink("relay")}},
		{"hbase", "the log pipeline, from Kafka to eight tables", throughput, true, intoHBase, []subject{
			program("topo", "kafka", "logs"), storm("logs", 512, "-batch=1000", manyPending), program("limit", "clients", "hbase"),
		}},
		{"elasticsearch", "the same, to eight indices", throughput, true, intoElasticsearch,
			[]subject{program("topo", "kafka", "logs"), program("limit", "clients", "elasticsearch")}},
		{"kafka-zstd", "`kafka` on compressed batches", throughput, true, parseKafka(compressed), parsers(256)},
		{"kafka-200", "`kafka` on 200 partitions", throughput, true, parseKafka(wide), parsers(2048)},
		{"latency-1k", "1,000/s", latency, false, atRate(1000), paced},
		{"latency-100k", "100,000/s", latency, false, atRate(100_000), paced},
		{"idle", "", idling, false, idle, []subject{topo("paced"), storm("paced", 128, stormUnbatched...), flink("paced")}},
	}
	for _, n := range []int{10, 100, 1000} {
		all = append(all, workload{fmt.Sprint("tasks-", n), "Counting tasks in `wordcount`", scaling, true, words,
			[]subject{topo("wordcount", fmt.Sprint("-counts=", n)).fixed()}})
	}
	for _, n := range []int{100_000, 1_000_000} {
		all = append(all, workload{fmt.Sprint("keys-", n), "Keys in `wordcount-state`", scaling, true, flatOut(wordsOf(n)),
			[]subject{topo("wordcount-state", fmt.Sprint("-keys=", n)).fixed()}})
	}
	for _, n := range []int{1000, 10_000, 100_000} {
		all = append(all, workload{fmt.Sprint("bytes-", n), "Bytes of a tuple in `hop`", scaling, true, flatOut(tuplesOf(n)),
			[]subject{topoCluster("hop", fmt.Sprint("-bytes=", n)).fixed()}})
	}
	return all
}

func TestTheSubjectsInGoGiveTheRightOutput(t *testing.T) {
	defer func(d time.Duration) { *timed = d }(*timed)
	*timed = 50 * time.Millisecond
	for _, w := range workloads() {
		for _, s := range w.subjects {
			if w.needsFull || s.peer || s.workers > 1 {
				continue
			}
			for _, p := range results(nil).toRun(w, s) {
				t.Run(runName(w, s, p), func(t *testing.T) {
					s.warmUp = 0
					if got := w.measure(newRun(t, nil, w.name, s, p)); got[peakMB] <= 0 {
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
		"":                      func(*probe.Reading) {},
		"a source that goes on": func(r *probe.Reading) { r.Sources++ },
		"a lost ack":            func(r *probe.Reading) { r.Acked-- },
		"a lost tuple":          func(r *probe.Reading) { r.Received-- },
		"a repeat":              func(r *probe.Reading) { r.Received++ },
		"a wrong count":         func(r *probe.Reading) { r.Digest++ },
		"a failed tuple":        func(r *probe.Reading) { r.Failed++ },
	} {
		s := sample{Reading: right}
		spoil(&s.Reading)
		if accepted := words.pending(s, true) == nil && words.wrong(s) == nil; accepted != (name == "") {
			t.Errorf("with %q, the run is accepted: %t", name, accepted)
		}
	}
}
