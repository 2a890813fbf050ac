// Package supervisor runs the workers that nimbus assigns to one host. `topo supervisor` runs it, and a Go program
// can embed it with [Run], with workers as processes or, through [Config.Work], as goroutines.
//
// Its folder holds:
//
//	id                  the host's identity, to which pinned tasks are tied
//	topologies/NAME/    each topology's durable folder, which outlives a kill
//	logs/NAME/          what each worker printed
//	secrets/NAME        the secrets that each topology's workers were given, so that they stay hidden
//	workers/            for each worker, its record, its binary, its output's pipe and the folder that it runs in
//	blobs/              binaries and files fetched from nimbus
package supervisor

// The goroutines of a supervisor:
//
//   - the loop (loop.go) reconciles the workers with the latest snapshot;
//   - a watcher for each running worker (worker.go) starts it, waits for its end and records that;
//   - a job for each change to a worker's folder (workerdir.go) waits for the disk, and a monitor (disk.go) checks it;
//   - gRPC's goroutines serve the workers (attach.go) and nimbus (status.go, letters.go);
//   - the forwarder (letters.go) hands queued dead letters to a host that can replay them;
//   - the adopter (letterbackup.go) takes the dead letters of lost hosts from the checkpoint store;
//   - the mirror, the registration, the publisher (publish.go) and the confirmer (assigned.go) talk to etcd.
//
// Only the goroutines in the last item wait for etcd, and only a watcher waits for nimbus, so workers are restarted
// even while both are unreachable. One mutex guards all workers. Nothing that waits for a disk, a process or the
// network is done while it is held.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/topo/topo/internal/cluster/daemon"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/disk"
	"github.com/topo/topo/internal/storage/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Config configures a supervisor. Only Etcd and Dir are required.
type Config struct {
	// Etcd holds the addresses of etcd's members. The supervisor finds nimbus there, and runs what is assigned there.
	Etcd []string
	// EtcdPrefix is where the cluster's keys are in etcd; "/topo" if empty.
	EtcdPrefix string
	// Dir is the host's folder, which is locked while the supervisor runs. It holds the host's identity, so a copy of
	// it must never be used beside the original.
	Dir string
	// Labels describe the host, for components that are placed by label.
	Labels map[string]string
	// Cores and MemoryBytes are the totals that the tasks on this host may claim. Zero means all that the machine has.
	Cores       float64
	MemoryBytes uint64
	// Listen is where nimbus reaches the supervisor; "127.0.0.1:0" if empty. Workers listen on the same host.
	Listen string
	// Advertise is the host name by which nimbus and other workers reach this host, if that differs from the host in
	// Listen.
	Advertise string
	// Certs is a supervisor's folder from `topo certs`. If it is set, every connection uses mutual TLS, including those
	// between workers. Members of etcd that are written as http://HOST:PORT are still reached without TLS.
	Certs string
	// AllowUsers lists, by name or id, the users of this machine who may call the supervisor and its workers when Certs
	// is not set, and whose daemons and workers these will call. The supervisor's own user and root are always allowed.
	// "*" stands for everyone.
	AllowUsers []string
	// Insecure allows connections without TLS on addresses other than loopback.
	Insecure bool
	// Health, if set, is the address at which /healthz and /readyz are served over plain HTTP.
	Health string
	// WorkerUsers maps a topology to the name or id of the user that its worker processes run as. The entry for ""
	// applies to all other topologies. It requires Linux, and a supervisor that runs as root.
	WorkerUsers map[string]string
	// EnvDir names a folder in which TOPOLOGY.env, if there is one, has NAME=VALUE lines for that topology alone. The file
	// is read at each start of a worker process and added to its environment. The values are treated as secrets.
	EnvDir string
	// EnvFiles names more such files, by topology. Those for "" are for every topology.
	EnvFiles map[string][]string

	// PassEnv maps a topology to the names of this process's variables that its worker processes inherit. The entry for
	// "" applies to every topology, and a name may end in *. Apart from these, workers inherit only the host's
	// settings, such as PATH and TZ.
	PassEnv map[string][]string
	// Checkpoints is the default store for topologies' state and for a backup of their dead letters:
	// s3://BUCKET/PREFIX, or the absolute path of a folder that all hosts share. A topology may name its own instead.
	// Every supervisor of a cluster needs the same value.
	Checkpoints string
	// Drain makes Run drain its workers when its context ends. Set it if the whole cluster stops together with this
	// supervisor. Otherwise worker processes keep running, and the next Run on Dir adopts them.
	Drain bool
	// Work, if set, runs each worker as a goroutine, and the host accepts only topologies that were submitted without a
	// binary. It should build the job's topology and return the result of topology.Work(ctx, t, job.Ticket). When Run's
	// context ends, these workers finish the tuples in flight before Run returns.
	Work func(ctx context.Context, job Job) error
	// KeepBlobs is how long a binary or a file is kept once no worker, topology or history refers to it; 24 hours if
	// zero.
	KeepBlobs time.Duration
	// KeepLogs is how long the log of a worker that has gone is kept after its last line; 7 days if zero.
	KeepLogs time.Duration
	// Logger is slog's default if nil.
	Logger *slog.Logger
	// Ready, if set, is called once with the host's id, when it has first registered in etcd.
	Ready func(host string)
}

// Job is one start of a worker that runs as a goroutine.
type Job struct {
	// Topology is the name under which the topology was submitted.
	Topology string
	// Args are the arguments that the topology was submitted with.
	Args []string
	// Ticket must be passed to topology.Work.
	Ticket string
}

// stopWait is how long a supervisor that is stopping waits for a disk that hangs.
const stopWait = 30 * time.Second

type supervisor struct {
	privatepb.UnimplementedSupervisorServer
	privatepb.UnimplementedWorkerControlServer
	privatepb.UnimplementedInspectedServer
	topov1.UnimplementedInspectServer

	cfg      Config
	log      *slog.Logger
	creds    *pki.Credentials // nil without TLS
	trust    *endpoint.Trust
	users    users
	dir      string
	host     *topov1.Host
	listener *endpoint.Listener
	target   string // the gRPC target of the control socket
	store    *etcdstate.Store
	mirror   *etcdstate.Mirror
	blobs    *depot.Depot
	secrets  secrets
	env      *environment
	stores   sync.Map // by topology, the letterStore that was opened last

	monitor *disk.Monitor
	logs    logQueue
	// writeRecord is a field so that a test can make the disk slow.
	writeRecord  func(path string, record *privatepb.WorkerRecord) error
	sweepingLogs sync.RWMutex

	changingHistory sync.Mutex // guards the files in secrets/; taken before mu

	hostUpdates chan *topov1.Host // the newest Host that is not yet registered
	jobs        sync.WaitGroup    // the jobs of workerdir.go
	watchers    sync.WaitGroup
	detached    context.Context // ends when the watchers should return and leave their processes running
	detach      context.CancelFunc
	reconcile   chan struct{} // wakes the loop
	publish     chan struct{} // wakes the publisher
	confirm     chan struct{} // wakes the confirmer
	forward     chan struct{} // wakes the forwarder

	mu          sync.Mutex
	workers     map[workerID]*worker
	attached    chan struct{} // closed and replaced whenever a worker attaches
	reportID    uint64
	lastJobs    map[workerID]*diskJob
	noSocket    bool // the control socket could not be made: the disk is full or read-only
	diskProblem string
	room        map[string]int64    // free bytes, by folder
	shortages   map[string]shortage // by digest
}

func newSupervisor(cfg Config) *supervisor {
	detached, detach := context.WithCancel(context.Background())
	return &supervisor{
		cfg:         cfg,
		log:         cmp.Or(cfg.Logger, slog.Default()),
		detached:    detached,
		detach:      detach,
		reconcile:   make(chan struct{}, 1),
		publish:     make(chan struct{}, 1),
		confirm:     make(chan struct{}, 1),
		forward:     make(chan struct{}, 1),
		hostUpdates: make(chan *topov1.Host, 1),
		logs:        logQueue{writes: make(chan func(), maxQueuedRecords)},
		attached:    make(chan struct{}),
		writeRecord: writeRecord,
		lastJobs:    map[workerID]*diskJob{},
		shortages:   map[string]shortage{},
		workers:     map[workerID]*worker{},
		reportID:    uint64(time.Now().UnixNano()), // above any that an adopted worker has seen
	}
}

// queuedLog returns a logger that never blocks, for use while mu is held.
func (s *supervisor) queuedLog() *slog.Logger {
	return slog.New(queuedHandler{s.log.Handler(), &s.logs})
}

// Run runs a supervisor until ctx ends, and then returns nil. If etcd is unreachable, Run waits for it, and meanwhile
// keeps its existing workers running. Errors and log lines name settings by their fields, such as Config.Listen.
//
// Unless Config.Work is set, Run hides this process's environment and memory from other processes of the same user, so
// that workers cannot read them.
func Run(ctx context.Context, cfg Config) error {
	s := newSupervisor(cfg)
	if err := s.setUpEnvironment(); err != nil {
		return err
	}
	offered, err := capacity(cfg)
	if err != nil {
		return err
	}
	if err := objects.CheckShared(cfg.Checkpoints); cfg.Checkpoints != "" && err != nil {
		return advice.Errorf("%s: %w", advice.Checkpoints, err)
	}
	if err := cmp.Or(
		daemon.CheckDuration(advice.KeepBlobs, cfg.KeepBlobs), daemon.CheckDuration(advice.KeepLogs, cfg.KeepLogs),
	); err != nil {
		return err
	}
	if _, has := cfg.Labels[""]; has {
		return advice.Errorf("%s has an empty key", advice.Labels)
	}
	d, err := daemon.Open(daemon.Config{
		Role: pki.Supervisor, Name: "a supervisor", Private: privateFolders(cfg), Etcd: cfg.Etcd, EtcdPrefix: cfg.EtcdPrefix,
		Dir: cfg.Dir, Listen: cmp.Or(cfg.Listen, "127.0.0.1:0"), Advertise: cfg.Advertise, Certs: cfg.Certs,
		AllowUsers: cfg.AllowUsers, Insecure: cfg.Insecure,
	})
	if err != nil {
		return err
	}
	defer d.Close()
	s.dir, s.listener, s.blobs = d.Dir, d.Listener, d.Blobs
	s.trust, s.creds = d.Trust, d.Trust.Credentials()
	s.store, s.mirror = d.Store, etcdstate.NewBriefMirror(d.Store)
	s.monitor = s.newMonitor()
	s.log = s.log.With("host", d.ID)

	s.host = &topov1.Host{Id: d.ID, Address: d.Listener.Address(), Labels: cfg.Labels, Capacity: offered}
	if cfg.Work == nil {
		s.host.Platform = program.Platform
	}
	if _, err := etcdstate.Encode(s.host); err != nil {
		return fmt.Errorf("the host's labels: %w", err)
	}
	if err := s.findUsers(); err != nil {
		return err
	}
	s.logWithheld()
	return s.run(ctx)
}

func (s *supervisor) run(ctx context.Context) error {
	socket := newControlSocket(s.dir, s.host.GetId(), len(s.users) > 0)
	err := socket.listen()
	if err != nil && !disk.TakesNoWrites(err) {
		return err
	}
	defer func() { socket.close(s.leavesWorkers()) }()
	s.target, s.noSocket = socket.target(), err != nil
	if err := s.recallSecrets(); err != nil {
		return err
	}
	if err := s.adopt(); err != nil {
		return err
	}

	// On the Unix socket, a ticket identifies the calling worker. The pings end the stream of a frozen worker.
	pings := keepalive.ServerParameters{Time: 5 * time.Second, Timeout: 5 * time.Second}
	control := endpoint.NewServer(s.workersTrust(), s.log, grpc.KeepaliveParams(pings), grpc.MaxRecvMsgSize(maxReport))
	api := endpoint.NewServer(s.trust, s.log)
	privatepb.RegisterWorkerControlServer(control, s)
	privatepb.RegisterSupervisorServer(api, s)
	admin.Register(api, s.openLetters)
	topov1.RegisterInspectServer(api, s)
	privatepb.RegisterInspectedServer(control, s)
	// The supervisor is ready once it has registered, and has seen its registration in the mirror.
	var steps atomic.Int32
	step := func() {
		if steps.Add(1) == 2 && s.cfg.Ready != nil {
			s.cfg.Ready(s.host.GetId())
		}
	}
	registered, watching := sync.OnceFunc(step), sync.OnceFunc(step)

	// These goroutines outlive ctx, because the loop needs them while it drains. If any of them returns, the loop ends
	// as if ctx had.
	serving, stopServing := context.WithCancelCause(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var g errgroup.Group
	for _, serve := range []func() error{
		func() error { return s.serveControl(serving, control, socket) },
		func() error { return endpoint.Serve(serving, api, s.listener) },
		func() error { return s.answerProbes(serving) },
		func() error { return s.mirror.Run(serving, s.log) },
		func() error { return s.register(serving, registered) },
		func() error { s.watchDisk(serving); return nil },
		func() error { s.logs.run(serving, s.log); return nil },
		func() error {
			return s.mirror.WatchForDuplicate(serving, s.host.GetId(), s.host.GetAddress(), watching)
		},
		func() error { s.publishNotices(serving); return nil },
		func() error { s.confirmDisplaced(serving); return nil },
		func() error { s.forwardLetters(serving); return nil },
		func() error { s.adoptLetters(serving); return nil },
		func() error { s.collect(serving); return nil },
	} {
		g.Go(func() error {
			defer stop()
			return serve()
		})
	}

	s.loop(ctx)
	s.detach()
	withTimeout(stopWait, func() bool {
		s.watchers.Wait()
		s.jobs.Wait()
		return true
	})
	if s.leavesWorkers() {
		stopServing(etcdstate.ErrRestarting)
	}
	stopServing(nil)
	return g.Wait()
}

// leavesWorkers reports whether any worker keeps running after the supervisor has stopped.
func (s *supervisor) leavesWorkers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(s.workers)), func(w *worker) bool { return w.run != nil })
}

// answerProbes serves Config.Health until ctx ends. The health of the workers is not included: `topo status` reports
// that.
func (s *supervisor) answerProbes(ctx context.Context) error {
	return daemon.ServeHealth(ctx, daemon.Health{
		Listen: s.cfg.Health, AllowRemote: s.cfg.Insecure, Credentials: s.creds, Log: s.log,
		Ready: []daemon.Check{
			{Name: "etcd", Test: s.store.Ping},
			{Name: "disk", Test: s.checkDisk},
			{Name: "registered", Test: func(context.Context) error {
				if snap, _ := s.mirror.Latest(); snap == nil || snap.Hosts[s.host.GetId()] == nil {
					return errors.New("this host is not among the cluster's live hosts")
				}
				return nil
			}},
		},
	})
}
