// Package nimbus is the scheduler and the control API of a Topo cluster. `topo nimbus` runs it, and a Go program can
// embed it with [Run].
//
// The API is the gRPC services topov1.Nimbus, topov1.Releases, topov1.DeadLetters and topov1.Peers. Nimbus never runs a
// topology's code, and running topologies do not need it: all that it knows is in etcd, but for the binaries and
// files, of which every nimbus keeps a copy in its folder.
package nimbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/home"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/observe/web"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Config is what a nimbus needs. Only Etcd and Dir are required.
type Config struct {
	// Etcd holds the addresses of etcd's members. Whoever can write to them can run code on every host.
	Etcd []string
	// EtcdPrefix is where the cluster's keys are in etcd; "/topo" if empty.
	EtcdPrefix string
	// Dir is the folder for its identity and for submitted binaries and files. It is locked while nimbus runs.
	Dir string
	// Listen is the address of the API; "127.0.0.1:7627" if empty. Port 0 takes a free one.
	Listen string
	// Advertise is the host by which supervisors reach it, if that is not Listen's.
	Advertise string
	// Certs is a nimbus's folder from `topo certs`. With it, every link has mutual TLS, and callers are held to their
	// roles. Members of etcd that are written as http://HOST:PORT are the exception.
	Certs string
	// AllowUsers names, by name or id, the users of this machine who may call nimbus without Certs, and whose daemons it
	// calls. Its own user and root always may. "*" stands for everyone.
	AllowUsers []string
	// Insecure allows links without TLS to leave loopback. Without Certs, whoever then reaches the API from another
	// machine can run code on every host.
	Insecure bool
	// Health, if set, is the address at which /healthz and /readyz are served over plain HTTP.
	Health string
	// Web, if set, is the address of the web page and the JSON API. With Certs they take the certificates and the roles
	// that gRPC takes, and show the chain and key in the file WebCert, if that is set, in place of nimbus's own. WebHosts
	// are the names by which browsers reach them, besides Advertise and those in WebCert.
	Web, WebCert string
	WebHosts     []string
	// Metrics, if set, is the address at which Prometheus finds every topology's /metrics, under the API's TLS and roles.
	Metrics string
	// FailoverAfter is how long a supervisor may be without its lease before its workers are moved; 4 s if zero.
	// Unless it is longer than that, a host that no other can reach is given up sooner, after about 3 s in all.
	FailoverAfter time.Duration
	// KeepBlobs is how long a binary or a file is kept once no topology or history has it; 24 hours if zero. It must be
	// longer than any upload takes.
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

// server is a running nimbus. Its goroutines are the mirror, the registration, the keepers of the blobs and of the
// connections, the campaign (which runs the scheduler's loop and the judges of upgrades during a term) and gRPC's.
// Whatever they share has a lock of its own.
type server struct {
	topov1.UnimplementedNimbusServer
	topov1.UnimplementedReleasesServer
	privatepb.UnimplementedPeersServer

	log    *slog.Logger
	creds  *pki.Credentials // nil without TLS
	trust  *endpoint.Trust
	self   *topov1.Leader
	store  *etcdstate.Store
	mirror *etcdstate.Mirror
	blobs  *depot.Depot
	pool   *pool
	hung   hungHosts
	plans  planCache
	term   atomic.Pointer[etcdstate.Term] // nil unless it leads

	failoverAfter time.Duration // as in Config
}

// Run is a nimbus until ctx ends, and then returns nil. It waits for an etcd that is away, at the start or later.
func Run(ctx context.Context, cfg Config) error {
	if cfg.KeepBlobs < 0 || cfg.FailoverAfter < 0 {
		return errors.New("neither Config.KeepBlobs nor Config.FailoverAfter can be negative")
	}
	creds, err := pki.Load(cfg.Certs, pki.Nimbus)
	if err != nil {
		return fmt.Errorf("Config.Certs: %w", err)
	}
	etcdOptions, err := endpoint.Etcd(cfg.Etcd, cfg.Certs, cfg.Insecure)
	if err != nil {
		return err
	}
	trust, err := endpoint.DaemonTrust(pki.Nimbus, creds, cfg.AllowUsers)
	if err != nil {
		return err
	}
	etcdOptions = append(etcdOptions, endpoint.PlainEtcd(cfg.Etcd, trust)...)
	dir, err := home.Claim("nimbus", cfg.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.MakePrivate("blobs"); err != nil {
		return err
	}
	listener, err := endpoint.Listen(cmp.Or(cfg.Listen, endpoint.DefaultNimbus), cfg.Advertise, cfg.Insecure || creds != nil)
	if err != nil {
		return err
	}
	defer listener.Close()

	s := &server{
		log: cmp.Or(cfg.Logger, slog.Default()), creds: creds, self: &topov1.Leader{Address: listener.Address()},
		trust: trust, failoverAfter: cfg.FailoverAfter, pool: newPool(trust), hung: hungHosts{added: make(chan struct{}, 1)},
	}
	defer s.pool.keepOnly(nil)
	if s.self.Id, err = dir.ID(); err != nil {
		return err
	}
	if s.blobs, err = depot.Open(filepath.Join(dir.Dir, "blobs"), s.dialPeer); err != nil {
		return err
	}
	if s.store, err = etcdstate.Open(cfg.Etcd, cfg.EtcdPrefix, etcdOptions...); err != nil {
		return err
	}
	defer s.store.Close()
	s.mirror = etcdstate.NewMirror(s.store)

	dash, err := s.openDashboard(cfg)
	if err != nil {
		return err
	}
	defer dash.close()

	api := web.NewAPI(endpoint.NewServer(trust, s.log))
	topov1.RegisterDashboardServer(api, dash)
	topov1.RegisterNimbusServer(api, s)
	topov1.RegisterReleasesServer(api, s)
	privatepb.RegisterPeersServer(api, s)
	admin.Register(api, s.openLetters)
	topov1.RegisterLetterActionsServer(api, letterActions{s: s})
	topov1.RegisterInspectServer(api, inspector{s: s})

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.mirror.Run(ctx, s.log) })
	g.Go(func() error { return s.mirror.Campaign(ctx, s.log, s.self, s.serveTerm) })
	g.Go(func() error { s.watchLeader(ctx); return nil })
	g.Go(func() error { return s.mirror.RegisterNimbus(ctx, s.log, s.self) })
	g.Go(func() error { return s.mirror.WatchForTwin(ctx, s.self.GetId(), s.self.GetAddress(), func() {}) })
	g.Go(func() error { s.keepBlobs(ctx, cmp.Or(cfg.KeepBlobs, depot.DefaultKeep)); return nil })
	g.Go(func() error { s.prunePool(ctx); return nil })
	g.Go(func() error { s.recheckHung(ctx); return nil })
	g.Go(func() error { return endpoint.Serve(ctx, api.Server, listener) })
	g.Go(func() error { return dash.run(ctx, api) })
	g.Go(func() error { return s.answerProbes(ctx, cfg) })
	g.Go(func() error { return s.serveMetrics(ctx, cfg) })
	if _, err := s.mirror.Await(ctx, s.hasJoined); err == nil && cfg.Ready != nil {
		cfg.Ready(Addresses{API: listener.Address(), Web: s.self.GetWeb()})
	}
	return g.Wait()
}

// serveTerm does the leader's work until ctx ends.
func (s *server) serveTerm(ctx context.Context, term *etcdstate.Term) {
	var judging sync.WaitGroup
	defer judging.Wait()
	judging.Go(func() { s.judgeTrials(ctx, term) })
	s.lead(ctx, term)
}

// hasJoined reports whether snap has a leader, and lists this nimbus among those that must copy what is submitted.
func (s *server) hasJoined(snap *etcdstate.Snapshot) bool {
	return s.hasLeader(snap) && snap.Nimbuses[s.self.GetId()].GetAddress() == s.self.GetAddress()
}

// hasLeader reports whether snap names a leader other than an earlier run of this nimbus.
func (s *server) hasLeader(snap *etcdstate.Snapshot) bool {
	leader := snap.Leader
	return leader != nil && (leader.GetId() != s.self.GetId() || leader.GetAddress() == s.self.GetAddress())
}
