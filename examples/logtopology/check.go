package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/logs"
)

// A verdict is the outcome of checking one source or sink, or the topic of dead letters.
type verdict struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings,omitempty"`

	check func(context.Context) error
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check --config FILE", Short: "Validate the configuration, then try each connection"}
	timeout := cmd.Flags().Duration("timeout", 20*time.Second, "how long to wait for the connections")
	output := outputFlag(cmd, "table", "json")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		t, err := build(name, cfg, (*logs.Source).Read)
		if err != nil {
			return err
		}
		if _, err := t.Graph(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		verdicts := checkAll(ctx, cfg)

		var errs []error
		out := newTable("KIND", "NAME", "STATUS")
		for _, v := range verdicts {
			for _, warning := range v.Warnings {
				fmt.Fprintln(os.Stderr, printable(fmt.Sprintf("warning: %s %s: %s", v.Kind, v.Name, warning)))
			}
			status := "ok"
			if v.Error != "" {
				status = "failed"
				for line := range strings.SplitSeq(v.Error, "\n") {
					errs = append(errs, fmt.Errorf("%s %s: %s", v.Kind, v.Name, line))
				}
			}
			errs = append(errs, out.row(v.Kind, v.Name, status))
		}
		if output.chosen == "json" {
			return errors.Join(append(errs, json.NewEncoder(os.Stdout).Encode(verdicts))...)
		}
		return errors.Join(append(errs, out.flush())...)
	})
}

// checkAll tries every connection at once, so that their time-outs do not add up.
func checkAll(ctx context.Context, cfg *logs.Config) []*verdict {
	var verdicts []*verdict
	for _, source := range cfg.Sources {
		verdicts = append(verdicts,
			&verdict{Kind: "source", Name: source.Name(), Warnings: source.Warnings(), check: source.Check})
	}
	for _, sink := range cfg.Sinks {
		verdicts = append(verdicts,
			&verdict{Kind: "sink", Name: sink.Name(), Warnings: sink.Warnings(), check: sink.Check})
	}
	if d := cfg.DeadLetters; d != nil {
		verdicts = append(verdicts,
			&verdict{Kind: "dead_letters", Name: d.Topic(), Warnings: d.Warnings(), check: d.Check})
	}
	var checks sync.WaitGroup
	for _, v := range verdicts {
		checks.Go(func() {
			if err := v.check(ctx); err != nil {
				v.Error = err.Error()
			}
		})
	}
	checks.Wait()
	return verdicts
}
