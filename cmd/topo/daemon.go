package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/nimbus"
	"github.com/topo/topo/supervisor"
)

// This file holds the commands nimbus and supervisor, and what they share with the command dev.

const (
	insecureUsage    = "allow connections without TLS to and from other machines"
	healthUsage      = "the `address` at which to serve /healthz and /readyz"
	metricsUsage     = "the `address` at which to serve /metrics for Prometheus, such as 127.0.0.1:7690"
	advertiseUsage   = "the `host` by which others reach this one, if not that of --listen"
	keepBlobsUsage   = "how long to keep a binary or a file that is no longer needed"
	checkpointsUsage = "the `URL` of the store for topologies' state and dead letters: " +
		"a folder that all hosts share, or s3://BUCKET/PREFIX"
)

func etcdFlags(cmd *cobra.Command, endpoints *[]string, prefix *string) {
	cmd.Flags().StringSliceVar(endpoints, "etcd", []string{"127.0.0.1:2379"}, "the `addresses` of etcd's members")
	cmd.Flags().StringVar(prefix, "etcd-prefix", etcdstate.DefaultPrefix, "the `prefix` of this cluster's keys in etcd")
}

func allowUserFlag(cmd *cobra.Command, users *[]string) {
	cmd.Flags().StringSliceVar(users, "allow-user", nil,
		"other `users` of this machine who may use the cluster without certificates; * for all")
}

// warnOfOpenEtcd warns of an etcd without TLS, which gives access to the cluster that the daemons cannot restrict.
func warnOfOpenEtcd(log *slog.Logger, members []string, certs string) {
	if open := endpoint.OpenEtcd(members, certs); len(open) > 0 {
		log.Warn("an etcd without TLS lets every user who reaches its port change what this cluster runs: "+
			"give it certificates, or a socket in a private folder, as in --etcd unix:///run/etcd/etcd.sock",
			"etcd", strings.Join(open, ","))
	}
}

// logger logs to stderr, in JSON if that is the output's format.
func (c *cli) logger(cmd *cobra.Command) *slog.Logger {
	// Ctrl-C also ends the reader in `topo dev 2>&1 | tee log`, and the next line logged must not end the drain.
	// Workers would inherit an ignored signal, so it is caught instead.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	options := &slog.HandlerOptions{ReplaceAttr: nameFlagsInLog}
	if c.output.IsJSON() {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}

// nameFlagsInLog words a log line's errors for the command line.
func nameFlagsInLog(_ []string, a slog.Attr) slog.Attr {
	if err, ok := a.Value.Any().(error); ok {
		return slog.Any(a.Key, advice.ForCLI(err))
	}
	return a
}

// ready prints the first line that a daemon writes to stdout, for which a script can wait. The address of the web page
// follows, if there is one. In JSON the value has that address.
func (c *cli) ready(cmd *cobra.Command, value any, text, page string) {
	if c.output.IsJSON() {
		_ = output.JSONLine(cmd.OutOrStdout(), value) // a closed stdout must not stop the daemon
		return
	}
	fmt.Fprintln(cmd.OutOrStdout(), cmd.CommandPath(), "is ready:", printable.Line(text))
	if page != "" {
		fmt.Fprintln(cmd.OutOrStdout(), "Its web page is at", printable.Line(page))
	}
}

// labels parses --label into m.
func labels(m map[string]string) func(string) error {
	return cmdline.EachItem(func(label string) error {
		key, value, ok := strings.Cut(label, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !ok || key == "" {
			return fmt.Errorf("write the label %q as KEY=VALUE", label)
		}
		if old, given := m[key]; given && old != value {
			return fmt.Errorf("the label %q has two values, and a host can have only one", key)
		}
		m[key] = value
		return nil
	})
}

// workerUsers parses --worker-user into users, by topology. The user for all other topologies is stored under "".
func workerUsers(users map[string]string) func(string) error {
	return cmdline.EachItem(func(entry string) error {
		topology, user, ok := strings.Cut(entry, "=")
		if !ok {
			topology, user = "", entry
		}
		topology, user = strings.TrimSpace(topology), strings.TrimSpace(user)
		if user == "" {
			return fmt.Errorf("write %q as USER or TOPOLOGY=USER", entry)
		}
		if old, given := users[topology]; given && old != user {
			return fmt.Errorf("the same workers cannot run as both %s and %s", old, user)
		}
		users[topology] = user
		return nil
	})
}

// etcdTimeout is how long `systemctl start` is kept waiting for a daemon that has not heard from etcd.
const etcdTimeout = 15 * time.Second

// notifySystemd returns the function that tells systemd that the daemon has started, if systemd started it.
//
// A bad flag or certificate ends the daemon before that call, and so makes `systemctl start` fail. An unavailable etcd
// must not have that effect, because systemd would then stop the supervisor that is restarting this host's workers. So
// systemd is notified after etcdTimeout in any case.
func notifySystemd() (started func()) {
	notify := func() { _, _ = systemd.SdNotify(false, systemd.SdNotifyReady) } // systemd itself reports a missing notification
	time.AfterFunc(etcdTimeout, notify)
	return notify
}

// workerEnvFlags adds the flags that say which variables workers get.
func workerEnvFlags(flags *pflag.FlagSet, dir *string, files, pass *map[string][]string) {
	*files, *pass = map[string][]string{}, map[string][]string{}
	flags.StringVar(dir, "env-dir", "", "a `folder` in which TOPOLOGY.env has that topology's secrets, as NAME=VALUE lines")
	flags.Func("env-file", "a `TOPOLOGY=FILE` with one topology's secrets, or a FILE with variables for all (repeatable)",
		func(list string) error {
			if _, err := os.Stat(list); err == nil { // a file's name may have a comma or an = too
				(*files)[""] = append((*files)[""], list)
				return nil
			}
			return addByTopology(*files, list)
		})
	flags.Func("pass-env", "a `TOPOLOGY=NAME` of a variable that a topology inherits, or a NAME for all; AWS_* is a pattern (repeatable)",
		func(list string) error { return addByTopology(*pass, list) })
}

// addByTopology parses a comma-separated list of TOPOLOGY=VALUE and VALUE into values. A VALUE with no topology is for
// all topologies, and is stored under "".
func addByTopology(values map[string][]string, list string) error {
	if list == "" {
		return nil
	}
	for entry := range strings.SplitSeq(list, ",") {
		topology, value, named := strings.Cut(entry, "=")
		topology = strings.TrimSpace(topology)
		if !named || name.Check("topology", topology) != nil {
			topology, value = "", entry
		}
		if value = strings.TrimSpace(value); value == "" {
			return errors.New("an entry is empty, or has nothing after its =")
		}
		values[topology] = append(values[topology], value)
	}
	return nil
}

func requireDir(cmd *cobra.Command, _ []string) error {
	if !cmd.Flags().Changed("dir") {
		return errors.New("give --dir, the daemon's data folder")
	}
	return nil
}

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
			return advice.ForCLI(nimbus.Run(cmd.Context(), cfg))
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
	cmd.PreRunE = requireDir
	return cmd
}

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
			return advice.ForCLI(supervisor.Run(cmd.Context(), cfg))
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
	flags.Func("memory", "the memory that tasks may claim here, as a `size` such as 8GiB (default: the machine's)",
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
	flags.StringVar(&cfg.Listen, "listen", "127.0.0.1:0", "the `address` that this supervisor listens on; workers listen on the same host")
	flags.StringVar(&cfg.Advertise, "advertise", "", advertiseUsage)
	flags.StringVar(&cfg.Health, "health", "", healthUsage)
	flags.BoolVar(&cfg.Insecure, "insecure", false, insecureUsage)
	flags.BoolVar(&cfg.Drain, "drain", false, "drain the workers on stopping, for when the whole cluster stops together")
	cmd.PreRunE = requireDir
	return cmd
}
