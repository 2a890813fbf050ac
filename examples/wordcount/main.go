// Wordcount counts the words of its arguments, or of a few lines of its own. It is the first topology to read.
//
//	go run ./examples/wordcount                  # in this process
//	topo submit ./examples/wordcount --workers 2 # on a cluster
//
// Its counts are keyed state, so each word is counted once even if a worker dies. The folder kafka has the same topology
// on an unbounded stream.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
	// A run resumes from its last checkpoint. A standalone run gets a new folder here, and so starts from nothing. A
	// cluster keeps the checkpoint under the topology's name, even after a kill: append lines to count more, or submit
	// another text under another --name.
	dir := filepath.Join(os.TempDir(), "wordcount-"+rand.Text())
	defer os.RemoveAll(dir)
	topology.Main(wordCount(lines, os.Stdout, dir))
}

// totals only names the state. Each task of the bolt that keeps it has its own words.
var totals = topology.NewState[string, int]("totals")

func wordCount(text []string, w io.Writer, dir string) *topology.Topology {
	t := topology.New("wordcount", topology.DataDir(dir), topology.CheckpointEvery(time.Second))
	lines := topology.AddSpout(t, "lines", spout.Values(text...))
	words := topology.AddBolt(t, "split", lines.Shuffle(), bolt.Func(split), topology.Tasks(4))
	byWord := topology.Fields(words, func(word string) string { return word })
	counts := topology.AddBolt(t, "count", byWord, newCounter, topology.Tasks(4), topology.Keep(totals))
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

// counter remembers which totals have changed. Its methods run on one goroutine, so it needs no lock. That set need not
// be keyed state, since Flush empties it before each checkpoint.
type counter struct{ changed map[string]bool }

func newCounter(context.Context, topology.Task) (*counter, error) {
	return &counter{changed: map[string]bool{}}, nil
}

func (k *counter) Execute(c *topology.Context, word string, _ topology.Stream[Count]) error {
	*totals.Update(c, word)++
	k.changed[word] = true
	return nil
}

// Flush emits the totals that have changed. The checkpoint waits until they are printed, so none is lost.
func (k *counter) Flush(c *topology.Context, out topology.Stream[Count]) error {
	for word := range k.changed {
		n, _ := totals.Get(c, word)
		out.Emit(c, Count{word, n})
	}
	clear(k.changed)
	return nil
}
