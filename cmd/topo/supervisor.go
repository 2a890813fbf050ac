package main

import (
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/supervisor"
)

func (c *cli) supervisorDaemon() *cobra.Command {
	cfg := supervisor.Config{Labels: map[string]string{}, WorkerUsers: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "supervisor --dir FOLDER",
		Short: "Run this host's workers",
		Long: `Run the workers that nimbus assigns to this host, and restart those that die.

When it stops, its workers keep running. Started again on the same --dir, it adopts them.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Logger, cfg.Certs = c.logger(cmd), c.certs
			started := notifySystemd()
			cfg.Ready = func(host string) {
				c.ready(cmd, map[string]string{"host": host}, "host "+host, "")
				warnOfOpenEtcd(cfg.Logger, cfg.Etcd, cfg.Certs)
				started()
			}
			return nameFlags(supervisor.Run(cmd.Context(), cfg))
		},
	}
	etcdFlags(cmd, &cfg.Etcd, &cfg.EtcdPrefix)
	allowUserFlag(cmd, &cfg.AllowUsers)
	flags := cmd.Flags()
	flags.StringVar(&cfg.Dir, "dir", "", "the `folder` for this host's identity, its workers' logs and their data")
	flags.Func("label", "a `KEY=VALUE` label for this host (repeatable)", labels(cfg.Labels))
	flags.Func("worker-user",
		"the `USER` that workers run as, or TOPOLOGY=USER for one topology's (repeatable)", workerUsers(cfg.WorkerUsers))
	flags.Float64Var(&cfg.Cores, "cores", 0, "the `cores` that tasks may claim here (default: the machine's)")
	flags.Func("memory", "the `size` that tasks may claim here, such as 8GiB (default: the machine's)",
		func(size string) (err error) {
			if cfg.MemoryBytes, err = humanize.ParseBytes(size); err != nil {
				return errors.New("write it as a size, such as 512MiB or 8GB")
			}
			return nil
		})
	workerEnvFlags(flags, &cfg.EnvDir, &cfg.EnvFiles, &cfg.PassEnv)
	flags.StringVar(&cfg.Checkpoints, "checkpoints", "", checkpointsUsage)
	flags.DurationVar(&cfg.KeepBlobs, "keep-blobs", depot.DefaultKeep, keepBlobsUsage)
	flags.DurationVar(&cfg.KeepLogs, "keep-logs", depot.DefaultKeepLogs, "how long to keep the log of a worker that has gone")
	flags.StringVar(&cfg.Listen, "listen", "127.0.0.1:0", "the `address` for nimbus; workers listen on the same host")
	flags.StringVar(&cfg.Advertise, "advertise", "", advertiseUsage)
	flags.StringVar(&cfg.Health, "health", "", healthUsage)
	flags.BoolVar(&cfg.Insecure, "insecure", false, insecureUsage)
	flags.BoolVar(&cfg.Drain, "drain", false, "drain the workers on stopping, for when the whole cluster stops together")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	return cmd
}
