package supervisor

import (
	"errors"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Without etcd, a supervisor goes by its records. They may be of a moment when one epoch was replacing another.
func TestRecordsOfAPastEpochAreNotRevived(t *testing.T) {
	s := offline(t, Config{})
	want := map[workerID]bool{}
	for _, c := range []struct {
		topology         string
		epoch            uint64
		staged, assigned bool
	}{
		{"t", 1, false, false}, {"t", 2, false, true}, {"t", 3, true, true}, {"u", 1, false, true},
	} {
		spec := &privatepb.WorkerSpec{Orders: &privatepb.Orders{Topology: c.topology, Epoch: c.epoch}, Staged: c.staged}
		w := s.newWorker(&privatepb.WorkerRecord{Spec: spec})
		if err := writeRecord(w.recordPath(), w.record); err != nil {
			t.Fatal(err)
		}
		want[idOf(spec)] = c.assigned
	}
	if err := s.adopt(); err != nil {
		t.Fatal(err)
	}
	for id, assigned := range want {
		if s.workers[id].assigned != assigned {
			t.Errorf("%s: want assigned to be %v", id, assigned)
		}
	}
}

func TestGoldenRecordIsAdoptedAndANewerOneRefused(t *testing.T) {
	s := offline(t, Config{})
	if err := errors.Join(os.CopyFS(s.dir, os.DirFS("testdata/v1")), s.adopt()); err != nil {
		t.Fatal(err)
	}
	want := &privatepb.WorkerRecord{
		Spec: &privatepb.WorkerSpec{
			Orders:  &privatepb.Orders{Topology: "shop", Deployment: "d1", Epoch: 7, Worker: 1, Fingerprint: "f1"},
			Program: &topov1.Program{Args: []string{"run"}}, Spouts: []string{"lines"},
		},
		Pid: 4321, Address: "10.0.0.8:40000", Restarts: 2, LastExit: &topov1.WorkerExit{Status: "exit status 1"},
	}
	w := s.workers[idOf(want.GetSpec())]
	if w == nil || !proto.Equal(w.record, want) {
		t.Fatalf("it has adopted %+v", w)
	}

	newer, err := proto.Marshal(&privatepb.Stored{Version: 2})
	if err := errors.Join(err, os.WriteFile(w.recordPath(), newer, 0o600)); err != nil {
		t.Fatal(err)
	}
	if err := s.adopt(); !errors.Is(err, stored.ErrNewerVersion) || !strings.Contains(err.Error(), w.recordPath()) {
		t.Errorf("got %v", err)
	}
}
