package main

// This file holds what the daemons share: the commands dev, nimbus and supervisor.

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/endpoint"
)

const (
	insecureUsage  = "allow connections without TLS to and from other machines"
	healthUsage    = "the `address` at which to serve /healthz and /readyz"
	metricsUsage   = "the `address` at which to serve /metrics for Prometheus, such as 127.0.0.1:7690"
	advertiseUsage = "the `host` by which others reach this one, if not that of --listen"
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
