package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/logs"
)

func remaskCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remask --config FILE",
		Short: "Apply the current masks to the records that are already stored",
		Long: "Apply the sources' current masks to the records in the sinks, original bytes and ids included.\n" +
			"Masked text cannot be recovered. It can run beside the pipeline, and be run again after a failure.",
	}
	var request logs.Remask
	flags := cmd.Flags()
	names := flags.StringSlice("sink", nil, "only the sink with this `name`; repeat it for several")
	flags.BoolVar(&request.DryRun, "dry-run", false, "count the records that would change, and change none")
	flags.BoolVar(&request.All, "all", false, "also mask the records that none of a sink's sources can have read")
	flags.BoolVar(&request.EraseUnreadable, "erase-unreadable", false, "remove the text of the records that a mask cannot read")
	format := outputFlag(cmd, "table", "json")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		sinks, err := findAll(*names, cfg.Sink)
		if err != nil {
			return err
		}
		if len(sinks) == 0 {
			sinks = cfg.Sinks
		}
		if sinks = slices.DeleteFunc(slices.Clone(sinks), func(s *logs.Sink) bool { return !s.Masked() }); len(sinks) == 0 {
			return errors.New("there is no mask to apply: add one to a source's clean")
		}
		var left []error
		for _, sink := range sinks {
			request.Read = new(atomic.Int64)
			stop := showProgress(func() string { return fmt.Sprintf("%s: read %d records", sink.Name(), request.Read.Load()) })
			done, err := sink.Remask(cmd.Context(), request)
			stop()
			if errors.Is(err, logs.ErrImmutable) {
				left = append(left, fmt.Errorf("%s: %w", sink.Name(), err))
				continue
			}
			if err != nil {
				return fmt.Errorf("%s: stopped after %d records, and can be run again: %w", sink.Name(), done.Changed, err)
			}
			if err := printRemasked(sink, done, request.DryRun, format); err != nil {
				return err
			}
			left = append(left, leftUnmasked(sink.Name(), done)...)
		}
		if len(left) > 0 {
			return partial(errors.Join(left...))
		}
		return nil
	})
}

func printRemasked(sink *logs.Sink, done logs.Remasked, dryRun bool, format *cmdline.Format) error {
	if format.IsJSON() {
		return output.JSONLine(os.Stdout, struct {
			Sink string `json:"sink"`
			logs.Remasked
		}{sink.Name(), done})
	}
	if dryRun {
		fmt.Printf("%s: would change %d\n", sink.Name(), done.Changed)
		return nil
	}
	fmt.Printf("%s: changed %d\n", sink.Name(), done.Changed)
	if sink.Kind() == "hbase" && done.Changed > 0 {
		fmt.Println("HBase drops the old cells from its files at the next major compaction. To have one now, in its shell:")
		for _, table := range done.Rewritten {
			fmt.Printf("  flush '%s'; major_compact '%[1]s'\n", table)
		}
	}
	return nil
}

// leftUnmasked says which records may still hold a secret.
func leftUnmasked(sink string, done logs.Remasked) (left []error) {
	if done.Others > 0 {
		left = append(left, fmt.Errorf("%s: left %d records that none of its sources can have read: --all masks them too",
			sink, done.Others))
	}
	if done.Unreadable > 0 {
		left = append(left, fmt.Errorf("%s: left %d records that a mask cannot read, the first %s\n"+
			"--erase-unreadable removes their text", sink, done.Unreadable, done.Reason))
	}
	if len(done.Telling) > 0 {
		left = append(left, fmt.Errorf("%s: these are named after a system that a mask hides, and their records "+
			"have moved to the system other, so delete them: %s", sink, strings.Join(done.Telling, ", ")))
	}
	if len(done.Closed) > 0 {
		left = append(left, fmt.Errorf("%s: left the closed indices %s: open them with 'indices open'",
			sink, strings.Join(done.Closed, ", ")))
	}
	return left
}
