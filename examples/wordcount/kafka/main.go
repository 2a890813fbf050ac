// Kafka keeps a running count of the words in a Kafka topic. It is examples/wordcount with a real source.
// Each record is counted exactly once, through crashes, restarts and changes in the number of tasks.
//
//	go run ./examples/wordcount/kafka --brokers localhost:9092 --topic lines
//	topo submit ./examples/wordcount/kafka --workers 2 -- --brokers localhost:9092 --topic lines
//
// Each second it prints the totals that have changed. After a crash some are printed again, and the last total printed
// for a word is correct. Run standalone, it keeps its checkpoints in ./topo-data. Like every program that reads Kafka,
// it needs cgo.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

func main() {
	source := kafka.Config{Topics: make([]string, 1)}
	flag.StringVar(&source.Brokers, "brokers", "localhost:9092", "Kafka's `host:port`, comma-separated")
	flag.StringVar(&source.Topics[0], "topic", "lines", "the topic whose words are counted")
	flag.StringVar(&source.Group, "group", "wordcount", "the consumer group that shows the lag")
	flag.BoolVar(&source.StopAtEnd, "once", false, "stop at the topic's present end")
	flag.Parse()
	topology.Main(wordCount(source, os.Stdout))
}

// totals only names the state. Each task of the bolt that keeps it has its own words.
var totals = topology.NewState[string, int]("totals")

func wordCount(source kafka.Config, w io.Writer) *topology.Topology {
	t := topology.New("wordcount-kafka", topology.CheckpointEvery(time.Second))
	lines := topology.AddSpout(t, "lines", kafka.Spout(source), topology.Tasks(2))
	words := topology.AddBolt(t, "split", lines.Shuffle(), bolt.Func(split), topology.Tasks(4))
	byWord := topology.Fields(words, func(word string) string { return word })
	counts := topology.AddBolt(t, "count", byWord, newCounter, topology.Tasks(4), topology.Keep(totals))
	topology.AddBolt(t, "print", counts.Global(), bolt.Sink(func(_ *topology.Context, c Count) error {
		_, err := fmt.Fprintf(w, "%q %d\n", c.Word, c.N)
		return err
	}))
	return t
}

func split(c *topology.Context, line kafka.Record, out topology.Stream[string]) error {
	for word := range strings.FieldsSeq(string(line.Value)) {
		out.Emit(c, word)
	}
	return nil
}

// Count is how often a word has been seen, in this run and all before it.
type Count struct {
	Word string
	N    int
}

// counter remembers which totals have changed. That set need not be keyed state, since Flush empties it before each
// checkpoint.
type counter struct{ changed map[string]bool }

func newCounter(context.Context, topology.Task) (*counter, error) {
	return &counter{changed: map[string]bool{}}, nil
}

func (k *counter) Execute(c *topology.Context, word string, _ topology.Stream[Count]) error {
	*totals.Update(c, word)++
	k.changed[word] = true
	return nil
}

// Flush emits the totals that have changed. The checkpoint waits until they are printed.
func (k *counter) Flush(c *topology.Context, out topology.Stream[Count]) error {
	for word := range k.changed {
		n, _ := totals.Get(c, word)
		out.Emit(c, Count{word, n})
	}
	clear(k.changed)
	return nil
}
