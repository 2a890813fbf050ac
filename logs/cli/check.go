package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/spout/kafka"
)

// A checkResult is the outcome of checking one source or sink, or the topic of dead letters.
type checkResult struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings,omitempty"`

	check  func(context.Context) error
	kafka  *kafka.Config // of a Kafka source
	source *logs.Source  // nil unless Kind is "source"
	lost   bool          // the source's group has lost records
}

func checkCommand(wire WireFunc) *cobra.Command {
	cmd := &cobra.Command{Use: "check --config FILE", Short: "Validate the configuration, then try each connection"}
	timeout := cmd.Flags().Duration("timeout", 20*time.Second, "how long to wait for the connections")
	format := outputFlag(cmd, "table", "json")
	cmd.PreRunE = cmdline.RefuseIf(func() bool { return *timeout <= 0 }, "--timeout must be above zero")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		t, err := wire.build(name, cfg, (*logs.Source).Read)
		if err != nil {
			return err
		}
		if _, err := t.Graph(); err != nil {
			return err
		}
		dataDir, err := cfg.DataDir()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		groups := make(chan error, 1)
		go func() { groups <- bounded(ctx, cfg.CheckGroups) }()
		results := checkAll(ctx, cfg, filepath.Join(dataDir, name))

		errs := []error{<-groups}
		out := output.NewTable(os.Stdout, "KIND", "NAME", "STATUS")
		for _, r := range results {
			for _, warning := range r.Warnings {
				warn("%s %s: %s", r.Kind, r.Name, warning)
			}
			status := "ok"
			if r.lost {
				status = "has lost records"
			}
			if r.Error != "" {
				status = "failed"
				for line := range strings.SplitSeq(r.Error, "\n") {
					errs = append(errs, fmt.Errorf("%s %s: %s", r.Kind, r.Name, line))
				}
			}
			out.Row(r.Kind, r.Name, status)
		}
		if format.IsJSON() {
			return errors.Join(append(errs, output.JSONLine(os.Stdout, results))...)
		}
		return errors.Join(append(errs, out.Flush())...)
	})
}

// checkAll tries every connection at once, so that their time-outs do not add up. folder is the topology's folder.
func checkAll(ctx context.Context, cfg *logs.Config, folder string) []*checkResult {
	var results []*checkResult
	for _, source := range cfg.Sources {
		r := &checkResult{Kind: "source", Name: source.Name(), Warnings: source.Warnings(), check: source.Check, source: source}
		if settings, err := source.Kafka(); err == nil {
			r.kafka = &settings
		}
		results = append(results, r)
	}
	for _, sink := range cfg.Sinks {
		results = append(results,
			&checkResult{Kind: "sink", Name: sink.Name(), Warnings: sink.Warnings(), check: sink.Check})
	}
	if d := cfg.DeadLetters; d != nil {
		results = append(results,
			&checkResult{Kind: "dead_letters", Name: d.Topic(), Warnings: d.Warnings(), check: d.Check})
	}
	var checks sync.WaitGroup
	for _, r := range results {
		checks.Go(func() {
			if err := bounded(ctx, r.check); err != nil {
				r.Error = err.Error()
			} else if r.kafka != nil {
				r.checkOffsets(ctx)
			} else if r.source != nil {
				r.checkFiles(ctx, folder)
			}
		})
	}
	checks.Wait()
	return results
}

// checkOffsets warns of lost records. They do not fail the check, since the source can still run.
func (r *checkResult) checkOffsets(ctx context.Context) {
	var positions []kafka.GroupOffset
	err := bounded(ctx, func(ctx context.Context) (err error) {
		positions, err = kafka.Offsets(ctx, *r.kafka)
		return err
	})
	if err != nil {
		r.Warnings = append(r.Warnings, "it is not known whether records have expired unread: "+err.Error())
		return
	}
	found := gaps(positions)
	r.Warnings, r.lost = append(r.Warnings, found...), len(found) > 0
}

// checkFiles fails the check if a run would meet a rotated file or an archive that it cannot read. Large archives may
// outlast the time-out, which is only a warning, since it shows nothing wrong with the source.
func (r *checkResult) checkFiles(ctx context.Context, folder string) {
	var problems []error
	err := bounded(ctx, func(ctx context.Context) (err error) {
		problems, err = r.source.FileProblems(ctx, folder)
		return err
	})
	switch {
	case err != nil && ctx.Err() != nil:
		r.Warnings = append(r.Warnings, "not all rotated files and archives were verified: raise --timeout")
	case err != nil:
		r.Error = err.Error()
	case len(problems) > 0:
		r.Error = errors.Join(problems...).Error()
	}
}

// bounded returns check's error, but stops waiting for it soon after ctx ends. Some work cannot be interrupted, such as
// a walk of a huge folder or a read from a network disk that hangs. Such a check runs until the process exits.
func bounded(ctx context.Context, check func(context.Context) error) error {
	const grace = 500 * time.Millisecond // lets an interrupted check report what it was waiting for
	done := make(chan error, 1)
	go func() { done <- check(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(grace):
		return errors.New("the check did not end within --timeout")
	}
}
