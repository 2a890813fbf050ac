//go:build services && linux

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/internal/testkit/testserver"
)

// vocabulary is how many different words there can be. A few are in most records, and most are in a few.
const vocabulary = 200_000

// counts is the workload of testdata/counts: word counts in keyed state, with a checkpoint store that all hosts share.
type counts struct {
	*feed
	binary, store, answers string
	// least is how many records there must have been in the end.
	least int
	// want is the plain count, made by one goroutine from the records as they are sent.
	want map[string]int64
}

// startCounts starts the load for a build of the topology that is in the folder dir.
func startCounts(tb testing.TB, dir string, seed uint64, least int) *counts {
	c := &counts{
		binary: filepath.Join(dir, "counts"), store: tb.TempDir(), answers: tb.TempDir(),
		least: least, want: map[string]int64{},
	}
	dice := rand.New(rand.NewPCG(seed, 2))
	words := rand.NewZipf(dice, 1.1, 1, vocabulary-1)
	// At full pace the least would be sent in 100 s, so most of it meets the faults.
	burst := max(1, least/partitions/5000)
	c.feed = startFeed(tb, testserver.NewTopic(tb, partitions), script{burst: burst, backlog: 250 * burst,
		record: func() string {
			var line []byte
			for range 1 + dice.IntN(7) {
				line = append(strconv.AppendUint(line, words.Uint64(), 36), ' ')
			}
			for word := range strings.FieldsSeq(string(line)) {
				c.want[word]++
			}
			return string(line)
		},
	})
	return c
}

func (c *counts) program() (binary string, args []string) {
	return c.binary, []string{
		"-brokers", testserver.KafkaAddr, "-name", c.topic.Name, "-store", c.store, "-answers", c.answers,
	}
}

func (c *counts) components() []string { return []string{"source", "split", "count"} }

func (c *counts) verify([]audit.Fault) ([]audit.Effect, error) {
	c.tb.Logf("%d records were sent while the faults lasted", c.length()*partitions)
	for c.length()*partitions < c.least {
		await(c.tb, "the load to flow", c.mark())
	}
	c.finish()
	c.tb.Logf("%d records were sent, with %d different words", c.length()*partitions, len(c.want))

	// Every word has been counted, so the question can overtake none. It is committed when it has been answered.
	check(c.tb, c.send(1, func() string { return "?" }))
	c.finish()
	files, err := filepath.Glob(filepath.Join(c.answers, "*.json"))
	check(c.tb, err)
	shares := make([]map[string]int64, len(files))
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err = errors.Join(err, json.Unmarshal(text, &shares[i])); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil, audit.CheckCounts(c.want, shares)
}
