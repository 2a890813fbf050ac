package topology_test

import (
	"context"
	"log/slog"
	"os"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

type acceptAll struct{}

func (acceptAll) Execute(*topology.Context, int, topology.None) error { return nil }

func TestAStartWaitsOutAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo := topology.New("t", topology.DataDir(t.TempDir()), topology.Logger(slog.New(slog.DiscardHandler)))
		tries := 0
		topology.AddBolt(topo, "out", topology.AddSpout(topo, "in", spout.Values(1)).Shuffle(),
			func(context.Context, topology.Task) (topology.Bolt[int, topology.None], error) {
				tries++
				if tries < 3 {
					return nil, &os.PathError{Op: "write", Path: "file", Err: syscall.ENOSPC}
				}
				return acceptAll{}, nil
			})
		if err := topology.Run(t.Context(), topo); err != nil || tries != 3 {
			t.Errorf("after %d tries: %v", tries, err)
		}
	})
}
