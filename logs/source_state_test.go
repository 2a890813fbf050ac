package logs

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

func TestStateBehindAFilesSourceCountsEachRecordOnce(t *testing.T) {
	logs, dataDir := t.TempDir(), t.TempDir()
	t.Setenv("DIR", logs)
	perSystem := topology.NewState[string, int]("records")
	for run, name := range []string{"first.log", "second.log"} {
		if err := os.WriteFile(filepath.Join(logs, name), []byte("one\ntwo\n\tgoes on\nthree\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		source := mustConfig(t, filesConfig(`paths: "${DIR}/*.log", multiline: java`, "system: shop")).Sources[0]
		topo, last, failed := newTopology(dataDir), 0, false
		records := source.Parse(topo, source.ReadOnce(topo).Shuffle())
		topology.AddBolt(topo, "count", topology.Fields(records, func(r Record) string { return r.System }),
			bolt.Sink(func(c *topology.Context, r Record) error {
				if r.Message == "three" && !failed {
					failed = true
					return errors.New("a passing failure")
				}
				n := perSystem.Update(c, r.System)
				*n++
				last = *n
				return nil
			}), topology.Keep(perSystem))
		if err := topology.Run(t.Context(), topo); err != nil || !failed || last != 3*(run+1) {
			t.Fatalf("run %d counted to %d, with the error %v; a checkpoint was restored: %v", run, last, err, failed)
		}
	}
}

func TestReadNothingLeavesACheckpointsPositionsAsTheyAre(t *testing.T) {
	logs, dataDir := t.TempDir(), t.TempDir()
	t.Setenv("DIR", logs)
	perSystem, last := topology.NewState[string, int]("records"), 0
	for run, want := range []int{0, 2, 2, 4} {
		name := filepath.Join(logs, strconv.Itoa(run)+".log")
		if err := os.WriteFile(name, []byte(name+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		source := mustConfig(t, filesConfig(`paths: "${DIR}/*.log"`, "system: shop")).Sources[0]
		topo, read := newTopology(dataDir), source.ReadOnce
		if run%2 == 0 {
			read = source.ReadNothing
		}
		topology.AddBolt(topo, "count", topology.Fields(read(topo), func(Record) string { return "all" }),
			bolt.Sink(func(c *topology.Context, _ Record) error {
				n := perSystem.Update(c, "all")
				*n++
				last = *n
				return nil
			}), topology.Keep(perSystem))
		if err := topology.Run(t.Context(), topo); err != nil || last != want {
			t.Fatalf("run %d counted to %d, want %d: %v", run, last, want, err)
		}
	}
}
