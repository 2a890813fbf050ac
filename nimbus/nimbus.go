// Package nimbus is the scheduler and the control API of a Topo cluster. `topo nimbus` runs it, and a Go program can
// embed it with [Run].
//
// The API is the gRPC services of package topov1, such as Nimbus, Releases, DeadLetters and Inspect. Several nimbuses
// may run: one is elected leader and makes all changes, and any of them answers queries.
//
// Nimbus never runs a topology's code, and running topologies do not need it. All of its state is in etcd, except for
// submitted binaries and files, of which every nimbus keeps a copy in its folder.
package nimbus

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/cluster/daemon"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/observe/trend"
	"github.com/topo/topo/internal/observe/web"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Config configures a nimbus. Only Etcd and Dir are required.
type Config struct {
	// Etcd holds the addresses of etcd's members. Whoever can write to them can run code on every host.
	Etcd []string
	// EtcdPrefix is where the cluster's keys are in etcd; "/topo" if empty.
	EtcdPrefix string
	// Dir is the folder for the nimbus's identity and for submitted binaries and files. It is locked while nimbus runs.
	Dir string
	// Listen is the address of the API; "127.0.0.1:7627" if empty. Port 0 takes a free one.
	Listen string
	// Advertise is the host name by which supervisors reach this nimbus, if that differs from the host in Listen.
	Advertise string
	// Certs is a nimbus's folder from `topo certs`. If it is set, every connection uses mutual TLS, and a caller may do
	// only what its role allows. Members of etcd that are written as http://HOST:PORT are still reached without TLS.
	Certs string
	// AllowUsers lists, by name or id, the users of this machine who may call nimbus when Certs is not set, and whose
	// daemons nimbus will call. Nimbus's own user and root are always allowed. "*" stands for everyone.
	AllowUsers []string
	// Insecure allows connections without TLS on addresses other than loopback. Unless Certs is set, anyone who can
	// reach the API can then run code on every host.
	Insecure bool
	// Health, if set, is the address at which /healthz and /readyz are served over plain HTTP.
	Health string
	// Web, if set, is the address of the web page and the JSON API. If Certs is set, they require the same client
	// certificates and roles as the gRPC API. WebCert optionally names a file with the certificate chain and key to
	// present to browsers instead of nimbus's own. WebHosts lists the host names by which browsers reach the page,
	// besides Advertise and the names in WebCert.
	Web, WebCert string
	WebHosts     []string
	// Metrics, if set, is the address at which /metrics is served for Prometheus, with the API's TLS and roles.
	Metrics string
	// FailoverAfter is how long a supervisor may be without its lease before its workers are moved; 4 s if zero. With 4
	// s or less, a host that neither nimbus nor other hosts can reach is failed over sooner, about 3 s after it dies.
	FailoverAfter time.Duration
	// KeepBlobs is how long a binary or a file is kept once no topology or history refers to it; 24 hours if zero. It
	// must be longer than any upload takes.
	KeepBlobs time.Duration
	// Logger is slog's default if nil.
	Logger *slog.Logger
	// Ready, if set, is called once, when etcd has answered and there is a leader.
	Ready func(Addresses)
}

// Addresses says where a running nimbus is.
type Addresses struct {
	// API is the HOST:PORT of the gRPC services.
	API string
	// Web is the URL of the web page, or empty if there is none.
	Web string
}

// server is a running nimbus. Run starts its goroutines, and lead starts those that run only during a term. Each field
// that they modify is safe for concurrent use.
type server struct {
	topov1.UnimplementedNimbusServer
	topov1.UnimplementedReleasesServer
	topov1.UnimplementedInspectServer
	topov1.UnimplementedLetterActionsServer
	topov1.UnimplementedDashboardServer
	privatepb.UnimplementedPeersServer

	log    *slog.Logger
	trust  *endpoint.Trust
	self   *topov1.Leader
	store  *etcdstate.Store
	mirror *etcdstate.Mirror
	blobs  *depot.Depot
	pool   *pool
	hung   sync.Map // the supervisors, as peers, that have timed out and not answered since
	plans  planCache
	trends trend.Store
	term   atomic.Pointer[etcdstate.Term] // nil unless it leads

	failoverAfter time.Duration // Config.FailoverAfter, or its default
	// spawn runs a task in the background. Its context ends when nimbus stops, and Run waits for it.
	spawn func(task func(context.Context))
}

// Run runs a nimbus until ctx ends, and then returns nil. If etcd is unreachable, at the start or later, Run waits for
// it. Errors and log lines name settings by their fields, such as Config.Listen.
func Run(ctx context.Context, cfg Config) error {
	if err := cmp.Or(
		daemon.CheckDuration(advice.KeepBlobs, cfg.KeepBlobs), daemon.CheckDuration(advice.FailoverAfter, cfg.FailoverAfter),
	); err != nil {
		return err
	}
	d, err := daemon.Open(daemon.Config{
		Role: pki.Nimbus, Name: "nimbus", Etcd: cfg.Etcd, EtcdPrefix: cfg.EtcdPrefix, Dir: cfg.Dir, Certs: cfg.Certs,
		Listen: cmp.Or(cfg.Listen, endpoint.DefaultNimbus), Advertise: cfg.Advertise, AllowUsers: cfg.AllowUsers,
		Insecure: cfg.Insecure,
	})
	if err != nil {
		return err
	}
	defer d.Close()
	s := &server{
		log: cmp.Or(cfg.Logger, slog.Default()), trust: d.Trust, self: &topov1.Leader{Id: d.ID, Address: d.Listener.Address()},
		store: d.Store, mirror: etcdstate.NewMirror(d.Store), blobs: d.Blobs, pool: newPool(d.Trust),
		failoverAfter: cmp.Or(cfg.FailoverAfter, scheduler.DefaultFailoverAfter),
	}
	defer s.pool.keepOnly(nil)

	var site *web.Site
	if cfg.Web != "" {
		site, err = web.Open(web.Config{
			Listen: cfg.Web, Advertise: cfg.Advertise, Insecure: cfg.Insecure, Trust: s.trust,
			Certificate: cfg.WebCert, Hosts: cfg.WebHosts, Log: s.log,
		})
		if err != nil {
			return err
		}
		defer site.Close()
		s.self.Web = site.URL()
	} else if cfg.WebCert != "" {
		s.log.Warn("no web page is served", "error", advice.Errorf("%s has no effect without %s", advice.WebCert, advice.Web))
	}

	api := web.NewAPI(endpoint.NewServer(s.trust, s.log))
	topov1.RegisterDashboardServer(api, s)
	topov1.RegisterNimbusServer(api, s)
	topov1.RegisterReleasesServer(api, s)
	privatepb.RegisterPeersServer(api, s)
	admin.Register(api, s.openLetters)
	topov1.RegisterLetterActionsServer(api, s)
	topov1.RegisterInspectServer(api, s)

	g, ctx := errgroup.WithContext(ctx)
	s.spawn = func(task func(context.Context)) { g.Go(func() error { task(ctx); return nil }) }
	g.Go(func() error { return s.mirror.Run(ctx, s.log) })
	g.Go(func() error { return s.mirror.Campaign(ctx, s.log, s.self, s.lead) })
	g.Go(func() error { return s.mirror.RegisterNimbus(ctx, s.log, s.self) })
	g.Go(func() error { return s.mirror.WatchForDuplicate(ctx, s.self.GetId(), s.self.GetAddress(), func() {}) })
	g.Go(func() error { return endpoint.Serve(ctx, api.Server, d.Listener) })
	g.Go(func() error { return s.answerProbes(ctx, cfg) })
	g.Go(func() error { return s.serveMetrics(ctx, cfg) })
	s.spawn(s.watchLeader)
	s.spawn(s.prunePool)
	s.spawn(func(ctx context.Context) { s.keepBlobs(ctx, cmp.Or(cfg.KeepBlobs, depot.DefaultKeep)) })
	if site != nil {
		g.Go(func() error { return site.Serve(ctx, api) })
		s.spawn(s.takeSamples)
	}
	if _, err := s.mirror.Await(ctx, s.hasJoined); err == nil && cfg.Ready != nil {
		cfg.Ready(Addresses{API: s.self.GetAddress(), Web: s.self.GetWeb()})
	}
	return g.Wait()
}

// hasJoined reports whether snap has a leader and lists this nimbus as live, so that it gets a copy of every submitted
// blob.
func (s *server) hasJoined(snap *etcdstate.Snapshot) bool {
	return s.hasLeader(snap) && snap.Nimbuses[s.self.GetId()].GetAddress() == s.self.GetAddress()
}

// hasLeader reports whether snap names a leader other than an earlier run of this nimbus.
func (s *server) hasLeader(snap *etcdstate.Snapshot) bool {
	leader := snap.Leader
	return leader != nil && (leader.GetId() != s.self.GetId() || leader.GetAddress() == s.self.GetAddress())
}
