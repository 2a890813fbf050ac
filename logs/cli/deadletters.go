package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// replayName names the topology that replays dead letters. Because it has its own folder it can run beside the
// pipeline, and the lock on that folder prevents two replays at once.
const replayName = name + "-replay"

func deadLettersCommand(wire WireFunc) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List and replay the dead letters in the Kafka topic that dead_letters names",
		Long: "List and replay the dead letters in the Kafka topic that dead_letters names.\n" +
			"For the dead letters in the local store, use `topo dead-letters`.",
		Args: cobra.NoArgs,
		RunE: needsVerb("list or replay"),
	}
	cmd.AddCommand(listLettersCommand(), replayLettersCommand(wire))
	return cmd
}

// withLetterTopic is withConfig for a command that needs the dead-letter topic. It fails early if the topic cannot be
// read.
func withLetterTopic(cmd *cobra.Command, run func(*logs.Config) error) *cobra.Command {
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		if cfg.DeadLetters == nil {
			return errors.New("the configuration has no dead_letters: kafka, so the dead letters are in the local store: " +
				"use `topo dead-letters`")
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 20*time.Second)
		defer cancel()
		if err := cfg.DeadLetters.CheckReplay(ctx); err != nil {
			return fmt.Errorf("cannot read the dead letters (a topic that is created on first use is missing until "+
				"there is one): %w", err)
		}
		return run(cfg)
	})
}

func listLettersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list --config FILE", Short: "Print the dead letters that wait for a replay"}
	var from, to time.Time
	flags := cmd.Flags()
	all := flags.Bool("all", false, "also those that have been replayed")
	components := flags.StringSlice("component", nil,
		"only those of this `component`, such as SOURCE.parse or a sink; repeat it, or use commas, for any of several")
	reasons := flags.StringArray("reason", nil,
		"only those whose error contains this `text`, ignoring case; repeat it to require several")
	flags.Func("from", "only dead letters made at this `time` or later", cmdline.Time(&from))
	flags.Func("to", "only dead letters made before this `time`", cmdline.Time(&to))
	format := outputFlag(cmd, "table", "json")

	cmd.PreRunE = func(*cobra.Command, []string) error { return checkRange(from, to) }

	selects := func(l topology.DeadLetter) bool {
		lacks := func(reason string) bool { return !strings.Contains(strings.ToLower(l.Error), strings.ToLower(reason)) }
		return (len(*components) == 0 || slices.Contains(*components, l.Component)) && !slices.ContainsFunc(*reasons, lacks) &&
			!l.Time.Before(from) && (to.IsZero() || l.Time.Before(to))
	}
	return withLetterTopic(cmd, func(cfg *logs.Config) error {
		rows, lines := output.NewTable(os.Stdout, "ID", "TIME", "COMPONENT", "ERROR"), bufio.NewWriter(os.Stdout)
		found := false
		for l, err := range cfg.DeadLetters.Letters(cmd.Context(), *all, slog.Default()) {
			switch {
			case err != nil:
			case !selects(l):
				continue
			case format.IsJSON():
				err = printLetter(lines, l)
			default:
				rows.Row(l.ID, l.Time.UTC().Format(time.RFC3339), l.Component, fmt.Sprintf("%.200s", l.Error))
				err = rows.Err()
			}
			found = true
			if err != nil {
				return err
			}
		}
		switch {
		case format.IsJSON():
			return lines.Flush()
		case !found:
			fmt.Fprintln(os.Stderr, "No dead letters found.")
			return nil
		}
		return rows.Flush()
	})
}

// printLetter prints a line of JSON that is safe on a terminal.
func printLetter(w io.Writer, l topology.DeadLetter) error {
	line, err := l.MarshalJSON()
	if err == nil {
		_, err = fmt.Fprintln(w, printable.JSON(string(line)))
	}
	return err
}

func replayLettersCommand(wire WireFunc) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay --config FILE",
		Short: "Send each waiting dead letter to the stage where it failed, once",
		Long: "Send each waiting dead letter to the stage where it failed, under the present configuration, and exit.\n" +
			"No source is read, and the pipeline may be running meanwhile. A record that fails again becomes a new dead letter.",
	}
	format := outputFlag(cmd, "table", "json")
	return withLetterTopic(cmd, func(cfg *logs.Config) error {
		t, err := wire.build(replayName, cfg, (*logs.Source).ReadNothing)
		if err != nil {
			return err
		}
		spout := cfg.DeadLetters.Replay(t)
		topology.Main(t)
		return printSummary(cmd, cfg, t, replayName, spout, format)
	})
}
