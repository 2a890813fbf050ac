package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/spout/kafka"
)

func offsetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offsets show|set",
		Short: "Show or move the offsets of a Kafka source's group",
		Args:  cobra.NoArgs,
		RunE:  needsVerb("show or set"),
	}
	cmd.FParseErrWhitelist.UnknownFlags = true // so that the error names the missing verb, not a verb's flag
	cmd.AddCommand(showOffsetsCommand(), setOffsetsCommand())
	return cmd
}

// withKafka gives cmd the flags that choose a Kafka source, and makes it call run with that source's settings.
func withKafka(cmd *cobra.Command, run func(kafka.Config) error) *cobra.Command {
	name := cmd.Flags().String("source", "", "the source's `name`, if there are several")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		source, err := cfg.Source(*name)
		if err != nil {
			return err
		}
		settings, err := source.Kafka()
		if err != nil {
			return err
		}
		return run(settings)
	})
}

func showOffsetsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show --config FILE", Short: "Print each partition's committed offset, ends and lag"}
	format := outputFlag(cmd, "table", "json")
	return withKafka(cmd, func(cfg kafka.Config) error {
		positions, err := kafka.Offsets(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		columns := []string{"topic", "partition", "committed", "earliest", "latest", "lag"}
		if slices.ContainsFunc(positions, func(p kafka.GroupOffset) bool { return lost(p) > 0 }) {
			columns = append(columns, "lost")
		}
		var rows [][]any
		for _, p := range positions {
			row := []any{p.Topic, p.Partition, known(p.Committed), p.Earliest, p.Latest, lag(p, p.Committed), lost(p)}
			rows = append(rows, row[:len(columns)])
		}
		if err := printRows(format, rows, columns...); err != nil {
			return err
		}
		for _, gap := range gaps(positions) {
			warn("%s", gap)
		}
		return nil
	})
}

func setOffsetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set --config FILE (--to PLACE | --offset [TOPIC:]PARTITION=OFFSET... | --storm FILE)",
		Short: "Choose where the next run starts; the topology must be stopped",
		Example: `  logtopology offsets set --config logs.yaml --to 2026-03-01T09:30:00+08:00 --dry-run
  logtopology offsets set --config logs.yaml --offset 0=1500,1=1730
  logtopology offsets set --config logs.yaml --storm zookeeper.json`,
	}
	var (
		seek  kafka.Seek
		typed []kafka.Offset
	)
	flags := cmd.Flags()
	flags.Func("to", "move all partitions to a `place`: earliest, latest, a time (RFC 3339), a date (in UTC) or an age",
		func(s string) (err error) { seek.To, err = parsePlace(s); return err })
	flags.Func("offset", "the next record to read, as `[TOPIC:]PARTITION=OFFSET`; repeat it, or use commas",
		func(s string) (err error) { typed, err = appendOffsets(typed, s); return err })
	storm := flags.StringArray("storm", nil, "a `file` of the JSON that storm-kafka left in ZooKeeper; --offset overrides it")
	flags.BoolVar(&seek.DryRun, "dry-run", false, "check and print the move, and change nothing")
	format := outputFlag(cmd, "table", "json")
	cmd.PreRunE = cmdline.RefuseIf(func() bool { return flags.Changed("to") == (len(typed)+len(*storm) > 0) },
		"give either --to, or offsets with --offset and --storm")

	return withKafka(cmd, func(cfg kafka.Config) (err error) {
		if seek.Offsets, err = gatherOffsets(cfg, typed, *storm); err != nil {
			return err
		}
		seek.OnMembers = func(members int, wait time.Duration) {
			next := fmt.Sprintf("waiting up to %v, in case they were killed and Kafka has yet to notice", wait)
			if seek.DryRun {
				next = "the move will be refused while they run"
			}
			fmt.Fprintf(os.Stderr, "The group %q has members (%d): %s.\n", cfg.Group, members, next)
		}
		moves, err := kafka.SetOffsets(cmd.Context(), cfg, seek)
		if err != nil {
			return err
		}
		var rows [][]any
		for _, m := range moves {
			from := known(m.Committed)
			rows = append(rows, []any{m.Topic, m.Partition, from, m.To, m.Earliest, m.Latest, lag(m.GroupOffset, m.To)})
		}
		if err := printRows(format, rows, "topic", "partition", "from", "to", "earliest", "latest", "lag"); err != nil {
			return err
		}
		if seek.DryRun {
			fmt.Fprintln(os.Stderr, "This was a dry run: nothing was changed.")
		}
		if len(seek.Offsets) == 0 {
			return nil
		}
		// Warn of a partition that the cut-over has left out, since it would silently be read again or skipped.
		positions, err := kafka.Offsets(cmd.Context(), cfg)
		for _, p := range positions {
			if p.Committed < 0 && !slices.ContainsFunc(seek.Offsets, samePartition(p.Topic, p.Partition)) {
				warn("%s[%d] has no offset, so it begins at the source's start", p.Topic, p.Partition)
			}
		}
		return err
	})
}

func parsePlace(s string) (kafka.Start, error) {
	switch strings.ToLower(s) {
	case "earliest":
		return kafka.Earliest, nil
	case "latest":
		return kafka.Latest, nil
	}
	var t time.Time
	if err := cmdline.Time(&t)(s); err != nil {
		return kafka.Start{}, fmt.Errorf("it is not earliest or latest: %w", err)
	}
	return kafka.At(t), nil
}

var typedOffset = regexp.MustCompile(`^\s*(?:([\w.-]+):)?(\d{1,9})\s*[=:]\s*(\d{1,18})\s*$`)

// appendOffsets parses a value of --offset. The topic is empty where none is named.
func appendOffsets(offsets []kafka.Offset, list string) ([]kafka.Offset, error) {
	for item := range strings.SplitSeq(list, ",") {
		m := typedOffset.FindStringSubmatch(item)
		if m == nil {
			return nil, errors.New("write PARTITION=OFFSET or TOPIC:PARTITION=OFFSET, such as 0=1500 or orders:0=1500")
		}
		partition, _ := strconv.ParseInt(m[2], 10, 32) // the pattern has bounded both
		offset, _ := strconv.ParseInt(m[3], 10, 64)
		offsets = append(offsets, kafka.Offset{Topic: m[1], Partition: int32(partition), Offset: offset})
	}
	return offsets, nil
}

// gatherOffsets returns the offsets from --offset, and the offsets in Storm's files for all other partitions.
func gatherOffsets(cfg kafka.Config, typed []kafka.Offset, files []string) ([]kafka.Offset, error) {
	for i, o := range typed {
		if o.Topic != "" {
			continue
		}
		if len(cfg.Topics) != 1 {
			return nil, fmt.Errorf("the source has several topics, or a pattern: write --offset TOPIC:%d=%d",
				o.Partition, o.Offset)
		}
		typed[i].Topic = cfg.Topics[0]
	}
	all := slices.Clone(typed)
	for _, path := range files {
		saved, err := readStormOffsets(path)
		if err != nil {
			return nil, err
		}
		for _, o := range saved {
			if !slices.ContainsFunc(typed, samePartition(o.Topic, o.Partition)) {
				all = append(all, o)
			}
		}
	}
	return all, nil
}

func samePartition(topic string, partition int32) func(kafka.Offset) bool {
	return func(o kafka.Offset) bool { return o.Topic == topic && o.Partition == partition }
}

// known returns the offset as a table cell, which is nil if the group has not committed one.
func known(offset int64) any {
	if offset < 0 {
		return nil
	}
	return offset
}

// lag counts the records from offset to the partition's end. Like Kafka's own tools, it includes records that have
// expired.
func lag(p kafka.GroupOffset, offset int64) any {
	if offset < 0 {
		return nil
	}
	return max(0, p.Latest-offset)
}

// expired counts the unread records that Kafka has removed, and whose loss the group has not recorded yet.
func expired(p kafka.GroupOffset) int64 {
	if p.Committed < 0 {
		return 0
	}
	return max(0, p.Earliest-p.Committed)
}

// lost counts the offsets that the group has not read, and never will.
func lost(p kafka.GroupOffset) int64 { return p.Lost + expired(p) }

// gaps describes each partition in which the group has lost records.
func gaps(positions []kafka.GroupOffset) (all []string) {
	for _, p := range positions {
		if n := expired(p); n > 0 {
			all = append(all, fmt.Sprintf("%s[%d]: the committed offset, %d, is before the earliest, %d: "+
				"%d records expired before they were read", p.Topic, p.Partition, p.Committed, p.Earliest, n))
		}
		if p.Lost > 0 {
			all = append(all, fmt.Sprintf("%s[%d]: %d records were gone before the group could read them; "+
				"'offsets set' clears this count", p.Topic, p.Partition, p.Lost))
		}
	}
	return all
}
