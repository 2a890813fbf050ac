// Wordcount counts the words of its arguments, or of a few lines of its own. It is the first topology to read.
//
//	go run ./examples/wordcount                  # in this process
//	topo submit ./examples/wordcount --workers 2 # on a cluster
//
// Its counts are in memory. The folder kafka has the same topology with counts that outlast a crash.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func main() {
	lines := os.Args[1:]
	if len(lines) == 0 {
		lines = []string{"to be or", "not to be"}
	}
	topology.Main(wordCount(lines, os.Stdout))
}

func wordCount(text []string, w io.Writer) *topology.Topology {
	t := topology.New("wordcount")
	lines := topology.AddSpout(t, "lines", spout.Values(text...))
	words := topology.AddBolt(t, "split", lines.Shuffle(), bolt.Func(split), topology.Tasks(4))
	byWord := topology.Fields(words, func(word string) string { return word })
	counts := topology.AddBolt(t, "count", byWord, newCounter, topology.Tasks(4), topology.TickEvery(time.Second))
	topology.AddBolt(t, "print", counts.Global(), bolt.Sink(func(_ *topology.Context, c Count) error {
		_, err := fmt.Fprintf(w, "%q %d\n", c.Word, c.N)
		return err
	}))
	return t
}

func split(c *topology.Context, line string, out topology.Stream[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(c, word) // anchored to line
	}
	return nil // acks line
}

// Count is how often a word has been seen so far.
type Count struct {
	Word string
	N    int
}

// counter counts the words of one task, in memory. Its methods run on one goroutine, so it needs no lock.
type counter struct {
	counts  map[string]int
	changed map[string]bool
}

func newCounter(context.Context, topology.Task) (*counter, error) {
	return &counter{counts: map[string]int{}, changed: map[string]bool{}}, nil
}

func (k *counter) Execute(_ *topology.Context, word string, _ topology.Stream[Count]) error {
	k.counts[word]++
	k.changed[word] = true
	return nil
}

// Tick emits the counts that have changed.
func (k *counter) Tick(c *topology.Context, out topology.Stream[Count]) error {
	for word := range k.changed {
		out.Emit(c, Count{word, k.counts[word]})
	}
	clear(k.changed)
	return nil
}

// Flush emits the last counts, when the lines have ended.
func (k *counter) Flush(c *topology.Context, out topology.Stream[Count]) error { return k.Tick(c, out) }
