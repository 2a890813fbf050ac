package cli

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
	"github.com/topo/topo/spout/kafka"
)

// A verdict is the outcome of checking one source or sink, or the topic of dead letters.
type verdict struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings,omitempty"`

	check func(context.Context) error
	kafka *kafka.Config // of a Kafka source
	lost  bool
}

func checkCommand(wire WireFunc) *cobra.Command {
	cmd := &cobra.Command{Use: "check --config FILE", Short: "Validate the configuration, then try each connection"}
	timeout := cmd.Flags().Duration("timeout", 20*time.Second, "how long to wait for the connections")
	output := outputFlag(cmd, "table", "json")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *timeout <= 0 {
			return errors.New("--timeout must be above zero")
		}
		return nil
	}
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		t, err := wire.build(name, cfg, (*logs.Source).Read)
		if err != nil {
			return err
		}
		if _, err := t.Graph(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		groups := make(chan error, 1)
		go func() { groups <- bounded(ctx, cfg.CheckGroups) }()
		verdicts := checkAll(ctx, cfg)

		errs := []error{<-groups}
		out := newTable("KIND", "NAME", "STATUS")
		for _, v := range verdicts {
			for _, warning := range v.Warnings {
				fmt.Fprintln(os.Stderr, printable(fmt.Sprintf("warning: %s %s: %s", v.Kind, v.Name, warning)))
			}
			status := "ok"
			if v.lost {
				status = "has lost records"
			}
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
		v := &verdict{Kind: "source", Name: source.Name(), Warnings: source.Warnings(), check: source.Check}
		if settings, err := source.Kafka(); err == nil {
			v.kafka = &settings
		}
		verdicts = append(verdicts, v)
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
			if err := bounded(ctx, v.check); err != nil {
				v.Error = err.Error()
			} else if v.kafka != nil {
				v.checkOffsets(ctx)
			}
		})
	}
	checks.Wait()
	return verdicts
}

// checkOffsets warns of lost records. They do not fail the check, since the source can still run.
func (v *verdict) checkOffsets(ctx context.Context) {
	var positions []kafka.GroupOffset
	err := bounded(ctx, func(ctx context.Context) (err error) {
		positions, err = kafka.Offsets(ctx, *v.kafka)
		return err
	})
	if err != nil {
		v.Warnings = append(v.Warnings, "it is not known whether records have expired unread: "+err.Error())
		return
	}
	found := gaps(positions)
	v.Warnings, v.lost = append(v.Warnings, found...), len(found) > 0
}

// bounded returns check's error, but gives up on it soon after ctx ends. Not all that a check does can be interrupted: a
// walk of a huge folder, or a read from a network disk that hangs. Such a check ends with the process.
func bounded(ctx context.Context, check func(context.Context) error) error {
	const grace = 500 * time.Millisecond // for a check that was interrupted to say what it was waiting for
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
