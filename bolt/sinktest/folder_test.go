package sinktest_test

// This file is a complete sink and its conformance test. It needs no server, and can be copied into another module.

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/sinktest"
	"github.com/topo/topo/topology"
)

type note struct{ Name, Text string }

// A folderWriter stores each note as a file. A writer that must survive a power cut would also sync the files.
type folderWriter struct{ dir string }

func (w folderWriter) Write(_ context.Context, notes []note) error {
	for _, n := range notes {
		if !filepath.IsLocal(n.Name) {
			return topology.Permanent(fmt.Errorf("illegal name %q", n.Name))
		}
		if err := os.WriteFile(filepath.Join(w.dir, n.Name), []byte(n.Text), 0o600); err != nil {
			return topology.Unavailable(err)
		}
	}
	return nil
}

func TestFolder(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Sink[note] {
		root := t.TempDir()
		dir, away := filepath.Join(root, "notes"), filepath.Join(root, "away")
		must(t, os.Mkdir(dir, 0o700))
		open := func(context.Context, topology.Task) (folderWriter, error) { return folderWriter{dir}, nil }

		return sinktest.Sink[note]{
			Value: func(r sinktest.Record) note {
				if r.Rejected {
					return note{Name: "../outside"}
				}
				return note{Name: strconv.Itoa(r.ID), Text: "text"}
			},
			RejectReason: "illegal name",
			Add: func(topo *topology.Topology, in topology.Input[note]) {
				cfg := bolt.BatchConfig[note]{FlushAfter: sinktest.FlushAfter}
				topology.AddBolt(topo, "sink", in, bolt.Batch(cfg, open))
			},
			Stored: func(int) (ids []int) {
				paths, err := filepath.Glob(filepath.Join(root, "*", "*")) // under either name of the folder
				must(t, err)
				for _, path := range paths {
					ids = append(ids, number(t, filepath.Base(path)))
				}
				return ids
			},
			Outage: func() (end func()) {
				must(t, os.Rename(dir, away))
				return func() { must(t, os.Rename(away, dir)) }
			},
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	must(t, err)
	return n
}
