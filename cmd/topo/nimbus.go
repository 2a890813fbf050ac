package main

import (
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/nimbus"
)

const keepBlobsUsage = "how long to keep a binary or a file that is no longer needed"

func (c *cli) nimbusDaemon() *cobra.Command {
	var cfg nimbus.Config
	cmd := &cobra.Command{
		Use:   "nimbus --dir FOLDER",
		Short: "Run the scheduler and the control API",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Logger, cfg.Certs = c.logger(cmd), c.certs
			started := notifySystemd()
			cfg.Ready = func(at nimbus.Addresses) {
				c.ready(cmd, map[string]string{"nimbus": at.API, "web": at.Web}, "listening at "+at.API, at.Web)
				warnOfOpenEtcd(cfg.Logger, cfg.Etcd, cfg.Certs)
				started()
			}
			return nameFlags(nimbus.Run(cmd.Context(), cfg))
		},
	}
	etcdFlags(cmd, &cfg.Etcd, &cfg.EtcdPrefix)
	allowUserFlag(cmd, &cfg.AllowUsers)
	flags := cmd.Flags()
	flags.StringVar(&cfg.Dir, "dir", "", "the `folder` for submitted binaries and files")
	flags.DurationVar(&cfg.KeepBlobs, "keep-blobs", depot.DefaultKeep, keepBlobsUsage)
	flags.StringVar(&cfg.Listen, "listen", endpoint.DefaultNimbus, "the API's `address`; port 0 takes a free one")
	flags.StringVar(&cfg.Advertise, "advertise", "", advertiseUsage)
	flags.StringVar(&cfg.Health, "health", "", healthUsage)
	flags.StringVar(&cfg.Web, "web", "", "the `address` at which to serve the web page and the JSON API")
	flags.StringVar(&cfg.WebCert, "web-cert", "", "a `file` with the certificate and key that the page shows to browsers")
	flags.StringSliceVar(&cfg.WebHosts, "web-host", nil, "further `names` by which browsers reach the page")
	flags.StringVar(&cfg.Metrics, "metrics", "", metricsUsage)
	flags.BoolVar(&cfg.Insecure, "insecure", false, insecureUsage)
	flags.DurationVar(&cfg.FailoverAfter, "failover-after", scheduler.DefaultFailoverAfter,
		"how long a supervisor may be without its lease before its workers are moved")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	return cmd
}
