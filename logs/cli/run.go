package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

func runCommand(wire WireFunc) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run --config FILE [--once]",
		Short: "Run the pipeline until it is interrupted, or until it has read all that the sources have now",
		Example: `  logtopology run --config logs.yaml --once
  topo submit ./examples/logtopology --file logs.yaml -- run --config logs.yaml`,
	}
	once := cmd.Flags().Bool("once", false, "read to the present end of each source, print a summary and exit")
	var metrics topology.MetricsEndpoint
	cmd.Flags().StringVar(&metrics.Listen, "metrics", "", "the `address` of /metrics and /diagnosis, when it runs standalone")
	cmd.Flags().StringVar(&metrics.Certs, "metrics-certs", "", "a nimbus's `folder` of certificates, for TLS at that address")
	cmd.Flags().BoolVar(&metrics.Insecure, "metrics-insecure", false, "allow that address to leave loopback without TLS")
	format := outputFlag(cmd, "table", "json")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		read := (*logs.Source).Read
		if *once {
			read = (*logs.Source).ReadOnce
		}
		t, err := wire.build(name, cfg, read, topology.ServeMetrics(metrics))
		if err != nil {
			return err
		}
		if err := checkGroups(cmd.Context(), cfg); err != nil {
			return err
		}
		topology.Main(t) // on a cluster it does not return
		if err := printSummary(cmd, cfg, t, name, "", format); err != nil {
			return err
		}
		if lost := counted(t, lostRecords); *once && lost > 0 {
			return fmt.Errorf("%d records were gone from Kafka before they could be read: 'offsets show' says where", lost)
		}
		return nil
	})
}

// checkGroups refuses sources that share a consumer group, and so would divide a topic between them. It waits while
// their brokers are unavailable, except on a cluster, where the process must report to its supervisor soon.
func checkGroups(ctx context.Context, cfg *logs.Config) error {
	for {
		err := cfg.CheckGroups(ctx)
		if !topology.IsUnavailable(err) {
			return err
		}
		warn("%v", err)
		if topology.Submitted() {
			return nil
		}
		time.Sleep(5 * time.Second)
	}
}
