package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology/deadletters"
)

// auditFlags are the flags of audit that do not map directly to a field of logs.Audit.
type auditFlags struct {
	sources, sinks               []string
	name, dataDir, nimbus, certs string
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit --config FILE",
		Short: "Account for every offset and line of the sources, and print the gaps",
		Long: "Compare the Kafka partitions and the files with the sinks and the dead letters, and account for every record.\n" +
			"It changes nothing, and can run beside the pipeline. The exit status is 1 if a record is missing, lost or stored twice.",
		Example: `  logtopology audit --config logs.yaml
  logtopology audit --config logs.yaml --source bus --from 2026-03-01 --to 2026-03-02 -o json`,
	}
	var (
		request logs.Audit
		f       auditFlags
	)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.sources, "source", nil, "only the source with this `name`; repeat it for several")
	flags.StringSliceVar(&f.sinks, "sink", nil, "only the sink with this `name`; repeat it for several")
	flags.Func("from", "only records from this `time` on: RFC 3339, a date (in UTC), or an age such as 15m", cmdline.Time(&request.From))
	flags.Func("to", "only records before this `time`", cmdline.Time(&request.To))
	flags.StringVar(&f.name, "name", name, "on a cluster: the `name` under which the topology was submitted")
	flags.StringVar(&f.nimbus, "nimbus", os.Getenv("TOPO_NIMBUS"), "on a cluster: nimbus's `address`, to read the dead letters; also from TOPO_NIMBUS")
	flags.StringVar(&f.certs, "certs", os.Getenv("TOPO_CERTS"), "on a cluster: your `folder` of certificates; also from TOPO_CERTS")
	flags.StringVar(&f.dataDir, "data-dir", "", "the data `folder` on this host, such as ./topo-data, in place of data_dir")
	format := outputFlag(cmd, "table", "json")

	cmd.PreRunE = cmdline.RefuseIf(func() bool { return !request.To.IsZero() && request.To.Before(request.From) },
		"--to is before --from: swap them")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		if err := f.complete(cmd.Context(), cfg, &request); err != nil {
			return err
		}
		request.Progress = new(logs.AuditProgress)
		stop := showProgress(func() string { return describeProgress(request.Progress) })
		defer stop()
		var report auditReport
		request.Note = func(note string) { report.notes = append(report.notes, note) }
		if format.IsJSON() {
			report.json = bufio.NewWriter(os.Stdout)
		}
		err := cfg.Audit(cmd.Context(), request, func(a logs.Account) error {
			stop()
			return report.add(a)
		})
		stop()
		incomplete, isPartial := errors.AsType[*logs.IncompleteAuditError](err)
		if err != nil && !isPartial {
			return err
		}
		if err := report.finish(); err != nil {
			return err
		}
		for _, note := range report.notes {
			fmt.Fprintln(os.Stderr, note)
		}
		switch failed := report.failure(); {
		case failed != nil:
			return errors.Join(failed, err)
		case isPartial:
			return partial(incomplete)
		}
		return nil
	})
}

// complete fills in the request. It asks a cluster for dead letters if one is named, or if the pipeline has no folder
// on this host.
func (f *auditFlags) complete(ctx context.Context, cfg *logs.Config, request *logs.Audit) (err error) {
	if request.Sources, err = findAll(f.sources, cfg.Source); err != nil {
		return err
	}
	if request.Sinks, err = findAll(f.sinks, cfg.Sink); err != nil {
		return err
	}
	for _, source := range cfg.Sources {
		if len(f.sources) == 0 && !source.Auditable() {
			fmt.Fprintf(os.Stderr, "The source %s listens and keeps no records, so it is left out.\n", source.Name())
		}
	}
	dataDir := f.dataDir
	if dataDir == "" {
		if dataDir, err = cfg.DataDir(); err != nil {
			return err
		}
	}
	request.Folder = filepath.Join(dataDir, f.name)
	_, err = os.Stat(request.Folder)
	ranHere := !errors.Is(err, os.ErrNotExist)
	if ranHere {
		request.DeadLetters = append(request.DeadLetters, deadletters.InFolder(ctx, dataDir, f.name))
	}
	if !ranHere || f.nimbus != "" {
		request.DeadLetters = append(request.DeadLetters, deadletters.OnCluster(ctx, f.nimbus, f.certs, f.name))
	}
	return nil
}

// findAll looks up each name with find, and stops at the first error.
func findAll[T any](names []string, find func(string) (T, error)) (all []T, _ error) {
	for _, name := range names {
		item, err := find(name)
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

func describeProgress(p *logs.AuditProgress) string {
	doing := "reading"
	if p.Comparing.Load() {
		doing = "comparing"
	}
	return fmt.Sprintf("%s: %d records from the sources, %d from the stores", doing, p.Read.Load(), p.Found.Load())
}
