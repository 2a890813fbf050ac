// Counts is the topology of the chaos suite's second workload. It counts the words of Kafka's records in keyed state.
//
// The record "?" has no words. It makes each counting task write all of its state to a file.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

var (
	brokers = flag.String("brokers", "", "Kafka's address")
	name    = flag.String("name", "", "the name of the topic and the group")
	store   = flag.String("store", "", "the folder for checkpoints")
	answers = flag.String("answers", "", "the folder for the tasks' counts")
)

var counts = topology.NewState[string, int64]("counts")

func main() {
	flag.Parse()
	t := topology.New("counts", topology.Checkpoints(*store), topology.CheckpointEvery(500*time.Millisecond))
	source := kafka.Config{Brokers: *brokers, Topics: []string{*name}, Group: *name}
	records := topology.AddSpout(t, "source", kafka.Spout(source), topology.Tasks(2))
	parsed := topology.AddBolt(t, "split", records.Shuffle(), bolt.Func(split), topology.Tasks(2))
	byWord := topology.Fields(parsed.Words, func(word string) string { return word })
	topology.AddBolt(t, "count", byWord, newCounter, topology.Tasks(2), topology.Keep(counts),
		topology.AlsoInput(parsed.Questions.All(), counter.answer))
	topology.Main(t)
}

type streams struct {
	Words     topology.Stream[string]
	Questions topology.Stream[bool]
}

func split(c *topology.Context, m kafka.Record, out streams) error {
	if string(m.Value) == "?" {
		out.Questions.Emit(c, true)
		return nil
	}
	for word := range strings.FieldsSeq(string(m.Value)) {
		out.Words.Emit(c, word)
	}
	return nil
}

type counter struct{}

func newCounter(context.Context, topology.Task) (counter, error) { return counter{}, nil }

func (counter) Execute(c *topology.Context, word string, _ topology.None) error {
	*counts.Update(c, word)++
	return nil
}

func (counter) answer(c *topology.Context, _ bool, _ topology.None) error {
	text, err := json.Marshal(maps.Collect(counts.All(c)))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*answers, fmt.Sprint(c.Task().Index(), ".json")), text, 0o600)
}
