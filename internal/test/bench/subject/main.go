// Command subject is Topo's side of the workloads that need no server. It runs standalone, or is submitted to a cluster.
// But for the number of tasks, every setting that a user could tune is left at its default.
package main

import (
	"flag"
	"log"
	"strings"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/test/bench/probe"
	"github.com/topo/topo/topology"
)

var (
	report      = probe.New()
	job         = flag.String("job", "", "stages, chained, hop, wordcount, wordcount-state or paced")
	parallelism = flag.Int("parallelism", 1, "the factor for each component's tasks")
	size        = flag.Int("bytes", probe.TupleBytes, "the size of a tuple")
	keys        = flag.Int("keys", probe.Keys, "the number of different words")
	splits      = flag.Int("splits", 1, "the tasks that split lines")
	counts      = flag.Int("counts", 1, "the tasks that count words")
	rate        = flag.Int("rate", 0, "tuples per second from each source of the job paced; with 0 it gives one, and no more")
)

func main() {
	flag.Parse()
	t := topology.New("bench", topology.CheckpointEvery(time.Second))
	payload := strings.Repeat("x", *size)
	tasks := topology.Tasks(*parallelism)
	switch *job {
	case "hop":
		values := topology.AddSpout(t, "source", newSource([]string{payload}), tasks)
		topology.AddBolt(t, "sink", crossing(values), newRemoteSink, tasks)
	case "stages":
		values := topology.AddSpout(t, "source", newSource([]string{payload}), tasks)
		passed := topology.AddBolt(t, "pass", values.Shuffle(), bolt.Func(pass[string]), tasks)
		topology.AddBolt(t, "sink", passed.Shuffle(), newSink[discard], tasks)
	case "chained":
		values := topology.AddSpout(t, "source", newSource([]string{payload}), tasks)
		passed := topology.AddBolt(t, "pass", values.Chain(), bolt.Func(pass[string]), tasks)
		topology.AddBolt(t, "sink", passed.Chain(), newSink[discard], tasks)
	case "wordcount":
		topology.AddBolt(t, "count", words(t), newCounter, topology.Tasks(*counts**parallelism))
	case "wordcount-state":
		topology.AddBolt(t, "count", words(t), newSink[stateCounter], topology.Tasks(*counts**parallelism), topology.Keep(kept))
	case "paced":
		values := topology.AddSpout(t, "source", newPacer(payload), tasks)
		passed := topology.AddBolt(t, "pass", values.Shuffle(), bolt.Func(pass[timed]), tasks)
		topology.AddBolt(t, "sink", passed.Shuffle(), bolt.Sink(arrive), tasks)
	default:
		log.Fatalf("there is no job %q", *job)
	}
	topology.Main(t)
}

func pass[T any](c *topology.Context, v T, out topology.Stream[T]) error {
	out.Emit(c, v)
	return nil
}

func words(t *topology.Topology) topology.Input[string] {
	lines := topology.AddSpout(t, "source", newSource(probe.Lines(*keys)), topology.Tasks(*parallelism))
	words := topology.AddBolt(t, "split", lines.Shuffle(), bolt.Func(split), topology.Tasks(*splits**parallelism))
	return topology.Fields(words, func(word string) string { return word })
}

func split(c *topology.Context, line string, out topology.Stream[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(c, word)
	}
	return nil
}
