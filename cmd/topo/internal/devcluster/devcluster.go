// Package devcluster runs a whole cluster in one process: etcd, a nimbus and two supervisors, whose workers are
// processes as on any cluster.
package devcluster

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/cluster/home"
	"github.com/topo/topo/internal/cluster/localetcd"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/nimbus"
	"github.com/topo/topo/supervisor"
)

const supervisors = 2

// Config describes the cluster. Its fields mean what they do in nimbus.Config and supervisor.Config.
type Config struct {
	Dir      string
	Listen   string // the address of nimbus's API
	Web      string // the address of the web page; etcd and the supervisors stay on loopback
	Insecure bool
	Metrics  string
	Labels   map[string]string // for both supervisors, which also have supervisor=1 and supervisor=2
	EnvDir   string
	EnvFiles map[string][]string
	PassEnv  map[string][]string
	Logger   *slog.Logger
	// AllowUsers applies to nimbus, the supervisors and etcd.
	AllowUsers []string
	// Checkpoints defaults to a folder in Dir.
	Checkpoints string
	// Ready is called once a topology can be submitted.
	Ready func(Addresses)
}

// Addresses says where a running cluster is.
type Addresses struct {
	Nimbus string `json:"nimbus"`
	Web    string `json:"web"`
	Etcd   string `json:"etcd"`
	Dir    string `json:"dir"`
}

// Run runs the cluster until ctx ends, and then drains its workers. The topologies stay in the folder, and the next
// Run on it resumes them.
func Run(ctx context.Context, cfg Config) error {
	trust, err := endpoint.DaemonTrust(pki.Etcd, nil, cfg.AllowUsers)
	if err != nil {
		return err
	}
	dir, err := home.Claim("topo dev", cfg.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	etcd, err := localetcd.StartFor(ctx, dir.Dir, trust, cmp.Or(cfg.Logger, slog.Default()))
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer etcd.Close()

	at := Addresses{Etcd: etcd.Addr(), Dir: dir.Dir}
	g, ctx := errgroup.WithContext(ctx)
	ready := make(chan struct{}, 1+supervisors)
	// start runs one daemon, and waits until it is ready or the cluster is stopping.
	start := func(run func() error) {
		g.Go(run)
		select {
		case <-ready:
		case <-ctx.Done():
		}
	}

	start(func() error {
		return nimbus.Run(ctx, nimbus.Config{
			Etcd: []string{etcd.Addr()}, Dir: filepath.Join(dir.Dir, "nimbus"), AllowUsers: cfg.AllowUsers,
			Listen: cfg.Listen, Web: cfg.Web, Metrics: cfg.Metrics, Insecure: cfg.Insecure, Logger: cfg.Logger,
			Ready: func(n nimbus.Addresses) {
				at.Nimbus, at.Web = n.API, n.Web
				ready <- struct{}{}
			},
			FailoverAfter: time.Minute, // a supervisor in this process is never lost, only late
		})
	})
	// The supervisors run even if the cluster is already stopping, to drain any workers that a killed run left.
	for i := range supervisors {
		n := strconv.Itoa(i + 1)
		labels := map[string]string{"supervisor": n}
		maps.Copy(labels, cfg.Labels)
		start(func() error {
			return supervisor.Run(ctx, supervisor.Config{
				Etcd: []string{etcd.Addr()}, Dir: filepath.Join(dir.Dir, "supervisor-"+n), AllowUsers: cfg.AllowUsers,
				Labels: labels, Drain: true, Logger: cfg.Logger,
				EnvDir: cfg.EnvDir, EnvFiles: cfg.EnvFiles, PassEnv: cfg.PassEnv,
				Checkpoints: cmp.Or(cfg.Checkpoints, filepath.Join(dir.Dir, "checkpoints")),
				Ready:       func(string) { ready <- struct{}{} },
			})
		})
	}
	if ctx.Err() == nil {
		cfg.Ready(at)
	}
	return g.Wait()
}
