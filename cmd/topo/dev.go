package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/topo/topo/cmd/topo/internal/devcluster"
	"github.com/topo/topo/internal/observe/web"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
)

func (c *cli) dev() *cobra.Command {
	cfg := devcluster.Config{Labels: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster on this machine",
		Long: `Run etcd, a nimbus and two supervisors in one process, with workers as processes.

When interrupted it drains its workers. Started again on the same --dir, it resumes their topologies.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.certs != "" {
				return errors.New("topo dev has no TLS: leave out --certs and TOPO_CERTS, or run topo nimbus and topo supervisor")
			}
			// Nimbus would refuse such an address too, but only after etcd has started, and with the advice to give --certs.
			for _, addr := range []string{cfg.Listen, cfg.Web, cfg.Metrics} {
				if !cfg.Insecure && endpoint.LeavesLoopback(addr) {
					return fmt.Errorf("refusing to listen on %s, since topo dev has no TLS: listen on 127.0.0.1, pass --insecure on a "+
						"network that you trust, or run topo nimbus and topo supervisor, which have TLS", addr)
				}
			}
			ctx := cmd.Context()
			if !signal.Ignored(syscall.SIGHUP) { // closing the terminal also drains the workers, except under nohup
				var stop context.CancelFunc
				ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
				defer stop()
			}
			cfg.Logger = c.logger(cmd)
			defer context.AfterFunc(ctx, func() { cfg.Logger.Info("stopping, once the workers have drained") })()
			cfg.Ready = func(at devcluster.Addresses) { c.ready(cmd, at, "nimbus at "+at.Nimbus, at.Web) }
			if cfg.Listen != endpoint.DefaultNimbus && !cmd.Flags().Changed("web") { // it may be a second cluster
				cfg.Web = "127.0.0.1:0"
			}
			return advice.ForCLI(devcluster.Run(ctx, cfg))
		},
	}
	allowUserFlag(cmd, &cfg.AllowUsers)
	flags := cmd.Flags()
	flags.StringVar(&cfg.Dir, "dir", "topo-data/.dev", "the `folder` for the cluster's state and its topologies' data")
	flags.StringVar(&cfg.Listen, "listen", endpoint.DefaultNimbus, "nimbus's `address`; port 0 takes a free one")
	flags.StringVar(&cfg.Web, "web", web.DefaultListen,
		"the web page's `address`; with another --listen, the default is a free port")
	flags.Func("label", "a `KEY=VALUE` label for both supervisors (repeatable)", labels(cfg.Labels))
	workerEnvFlags(flags, &cfg.EnvDir, &cfg.EnvFiles, &cfg.PassEnv)
	flags.StringVar(&cfg.Checkpoints, "checkpoints", "", checkpointsUsage+" (default: checkpoints, in --dir)")
	flags.StringVar(&cfg.Metrics, "metrics", "", metricsUsage)
	flags.BoolVar(&cfg.Insecure, "insecure", false, insecureUsage)
	return cmd
}
