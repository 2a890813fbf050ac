package bench

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/topology"
)

func workerCredentials(b *testing.B) *privatepb.WorkerCredentials {
	id := pki.Identity{Role: pki.Supervisor, Name: "bench"}
	a, err := pki.OpenAuthority(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	issued := a.Issue(id, time.Now().Add(time.Hour))
	supervisor, err := pki.Load(a.Folder(id), id.Role)
	if err := errors.Join(issued, err); err != nil {
		b.Fatal(err)
	}
	authorities, identity, err := supervisor.IssueWorker("bench", "rig")
	if err != nil {
		b.Fatal(err)
	}
	return &privatepb.WorkerCredentials{Authorities: authorities, Identity: identity}
}

// BenchmarkHopTwoWorkersTLS is BenchmarkHopTwoWorkers in a cluster that has certificates.
func BenchmarkHopTwoWorkersTLS(b *testing.B) {
	creds := workerCredentials(b)
	src := &source{values: payload, n: b.N, done: make(chan struct{})}
	var total atomic.Int64
	t := topology.New("bench", topology.Logger(slog.New(slog.DiscardHandler)))
	values := topology.AddSpout(t, "source", func(context.Context, topology.Task) (*source, error) { return src, nil })
	topology.AddBolt(t, "sink", values.Shuffle(), func(context.Context, topology.Task) (*sink, error) {
		return &sink{total: &total}, nil
	})

	b.ResetTimer()
	before := cpuTime(b)
	r := rig.Start(b, t, rig.Config{Workers: 2, Amend: func(o *privatepb.Orders) { o.Credentials = creds }})
	<-src.done
	r.Drain()
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/root")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/1e6, "M-roots/s")
	if total.Load() != int64(b.N) {
		b.Fatalf("of %d roots, the sink got %d", b.N, total.Load())
	}
}
