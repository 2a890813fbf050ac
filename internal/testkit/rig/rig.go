// Package rig runs a topology's workers as goroutines, joined by real gRPC streams on loopback, for tests and
// benchmarks of the data plane. It acts as the supervisor, so a test decides where each task runs and when a worker
// dies. It can also put a proxy in front of each worker, to break streams.
package rig

import (
	"context"
	"encoding/base64"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/proxytest"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = time.Duration(poll.Default)

// Config says how a rig lays out a topology.
type Config struct {
	Workers int
	// Place returns a task's worker. By default the tasks are assigned round-robin.
	Place func(component string, index int) int
	// Proxied puts a proxy in front of each worker, which Cut needs.
	Proxied bool
	// Amend may change the orders of a worker.
	Amend func(*privatepb.Orders)
}

// Rig is a running topology.
type Rig struct {
	privatepb.UnimplementedWorkerControlServer
	// Dir is the topology's folder.
	Dir string

	tb       testing.TB
	cfg      Config
	topology *topology.Topology
	target   string
	server   *grpc.Server

	mu      sync.Mutex
	changed *sync.Cond
	orders  *privatepb.Orders
	workers []*worker
}

type worker struct {
	kill   context.CancelFunc
	done   chan struct{}
	err    error
	report *topov1.WorkerReport
	leave  bool
	proxy  *proxytest.Proxy
}

// Start runs t until the test ends.
func Start(tb testing.TB, t *topology.Topology, cfg Config) *Rig {
	tb.Helper()
	graph, err := t.Graph()
	if err != nil {
		tb.Fatal(err)
	}
	listener := listen(tb)
	r := &Rig{Dir: tb.TempDir(), tb: tb, cfg: cfg, topology: t, target: listener.Addr().String(), server: grpc.NewServer()}
	r.changed = sync.NewCond(&r.mu)
	r.orders = &privatepb.Orders{
		Topology: graph.GetName(), Deployment: "rig", Epoch: 1, Fingerprint: graph.GetFingerprint(),
		ClusterId: r.Dir, HostId: "rig", DataDir: r.Dir, Listen: "127.0.0.1:0", Tasks: place(graph, cfg),
		Workers: make([]string, cfg.Workers), Activity: topov1.Activity_ACTIVITY_ACTIVE,
	}
	privatepb.RegisterWorkerControlServer(r.server, r)
	go func() { _ = r.server.Serve(listener) }() // returns when it is stopped
	tb.Cleanup(r.server.Stop)

	for i := range cfg.Workers {
		r.workers = append(r.workers, &worker{})
		if cfg.Proxied {
			r.workers[i].proxy = proxytest.New(tb, listen(tb))
		}
	}
	for i := range cfg.Workers {
		r.Restart(i)
		tb.Cleanup(func() { r.Kill(i) })
	}
	return r
}

func place(graph *topov1.Graph, cfg Config) map[string]*topov1.TaskWorkers {
	tasks, turn := map[string]*topov1.TaskWorkers{}, 0
	for _, c := range graph.GetComponents() {
		placed := &topov1.TaskWorkers{}
		for i := range int(c.GetTasks()) {
			worker := turn % cfg.Workers
			turn++
			if cfg.Place != nil {
				worker = cfg.Place(c.GetName(), i)
			}
			placed.Workers = append(placed.Workers, uint32(worker))
		}
		tasks[c.GetName()] = placed
	}
	return tasks
}

func listen(tb testing.TB) net.Listener {
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	return listener
}

func (r *Rig) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	r.changed.Broadcast()
}

// Restart starts a worker that has ended.
func (r *Rig) Restart(i int) {
	ticket, err := proto.Marshal(&privatepb.Ticket{Target: r.target, Token: strconv.Itoa(i)})
	if err != nil {
		r.tb.Fatal(err)
	}
	ctx, kill := context.WithCancel(context.Background())
	w := r.workers[i]
	r.change(func() { w.kill, w.done, w.report, w.leave = kill, make(chan struct{}), nil, false })
	go func() {
		defer close(w.done)
		w.err = topology.Work(ctx, r.topology, base64.StdEncoding.EncodeToString(ticket))
	}()
}

// Kill ends a worker without a drain.
func (r *Rig) Kill(i int) {
	r.workers[i].kill()
	<-r.workers[i].done
}

// Wait waits for a worker to end, and returns its error.
func (r *Rig) Wait(i int) error {
	r.tb.Helper()
	select {
	case <-r.workers[i].done:
	case <-time.After(Patience):
		r.tb.Fatalf("worker %d has not ended: %v", i, r.Reports())
	}
	return r.workers[i].err
}

// Cut breaks the streams from lower-numbered workers to worker i. The data in flight on them is lost.
func (r *Rig) Cut(i int) {
	restore := r.workers[i].proxy.Cut()
	restore()
}

// StopSupervising stops the rig's supervisor, and leaves the workers running.
func (r *Rig) StopSupervising() { r.server.Stop() }

// Order sets the activity of every worker.
func (r *Rig) Order(activity topov1.Activity) { r.change(func() { r.orders.Activity = activity }) }

// Activate makes every worker take input.
func (r *Rig) Activate() { r.Order(topov1.Activity_ACTIVITY_ACTIVE) }

// Deactivate is the reverse of Activate.
func (r *Rig) Deactivate() { r.Order(topov1.Activity_ACTIVITY_INACTIVE) }

// Leave makes one worker stop while the others keep running.
func (r *Rig) Leave(i int) { r.change(func() { r.workers[i].leave = true }) }

// Drain drains the topology, and fails the test if any worker reports an error.
func (r *Rig) Drain() {
	r.tb.Helper()
	r.Order(topov1.Activity_ACTIVITY_DRAIN)
	for i := range r.workers {
		if err := r.Wait(i); err != nil {
			r.tb.Errorf("worker %d: %v", i, err)
		}
	}
	for i, report := range r.Reports() {
		if report.GetError() != "" {
			r.tb.Errorf("worker %d: %s", i, report.GetError())
		}
	}
}

// Reports returns a fresh report from each worker, or the last report of a worker that has ended.
func (r *Rig) Reports() []*topov1.WorkerReport {
	r.change(func() { r.orders.ReportId++ })
	reports := make([]*topov1.WorkerReport, len(r.workers))
	for i, w := range r.workers {
		poll.Until(r.tb, "a report", func() bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			reports[i] = w.report
			select {
			case <-w.done:
				return true
			default:
				return w.report.GetReportId() == r.orders.GetReportId()
			}
		})
	}
	return reports
}

// Tasks returns fresh reports of every task.
func (r *Rig) Tasks() []*topov1.TaskReport {
	var tasks []*topov1.TaskReport
	for _, report := range r.Reports() {
		tasks = append(tasks, report.GetTasks()...)
	}
	return tasks
}

// Attach implements privatepb.WorkerControlServer.
func (r *Rig) Attach(stream privatepb.WorkerControl_AttachServer) error {
	i, err := strconv.Atoi(metadata.ValueFromIncomingContext(stream.Context(), "topo-worker-token")[0])
	if err != nil {
		return err
	}
	over := false
	go func() {
		for report, err := stream.Recv(); err == nil; report, err = stream.Recv() {
			r.change(func() { r.noteReport(i, report) })
		}
		r.change(func() { over = true })
	}()
	for sent := (*privatepb.Orders)(nil); ; {
		r.mu.Lock()
		for !over && proto.Equal(sent, r.ordersFor(i)) {
			r.changed.Wait()
		}
		sent = r.ordersFor(i)
		ended := over
		r.mu.Unlock()
		if ended {
			return nil
		}
		if err := stream.Send(sent); err != nil {
			return err
		}
	}
}

func (r *Rig) noteReport(i int, report *topov1.WorkerReport) {
	w := r.workers[i]
	w.report, r.orders.Workers[i] = report, report.GetAddress()
	if w.proxy != nil && report.GetAddress() != "" {
		w.proxy.ForwardTo(report.GetAddress())
		r.orders.Workers[i] = w.proxy.Addr()
	}
}

func (r *Rig) ordersFor(i int) *privatepb.Orders {
	orders := proto.CloneOf(r.orders)
	orders.Worker = uint32(i)
	if r.workers[i].leave {
		orders.Activity = topov1.Activity_ACTIVITY_LEAVE
	}
	if r.cfg.Amend != nil {
		r.cfg.Amend(orders)
	}
	return orders
}
