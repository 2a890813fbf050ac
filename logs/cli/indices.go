package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/logs"
)

func indicesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "indices",
		Short: "List, close, open and adopt the indices of an elasticsearch sink",
		Example: `  logtopology indices list --config logs.yaml
  logtopology indices close --config logs.yaml --older-than 270d
  logtopology indices open --config logs.yaml log-shop-2025q1 --for 2d`,
		Args: cobra.NoArgs,
		RunE: needsVerb("list, close, open or adopt"),
	}

	list := withIndices("list", "List indices, with their periods, states and sizes", nil)

	closing := withIndices("close", "Take indices out of the aliases, and close them", (*logs.Sink).CloseIndex)

	keep := 7 * 24 * time.Hour
	opening := withIndices("open", "Open indices, and put them back in the aliases",
		func(sink *logs.Sink, ctx context.Context, index string) error {
			return sink.OpenIndex(ctx, index, time.Now().Add(keep))
		})
	opening.Flags().Func("for", "how long close_after leaves them open, as an `age` (default 7d)", cmdline.Age(&keep))

	adopting := withIndices("adopt", "Make this sink the owner of indices, so that only its close_after and delete_after apply to them",
		(*logs.Sink).AdoptIndex)

	cmd.AddCommand(list, closing, opening, adopting)
	return cmd
}

// An indexFilter holds the conditions in a command's arguments and flags. An index must meet all of them.
type indexFilter struct {
	names     []string
	systems   *systemsValue
	olderThan time.Duration
}

func (f indexFilter) apply(ctx context.Context, sink *logs.Sink) ([]logs.Index, error) {
	indices, err := sink.Indices(ctx)
	if err != nil {
		return nil, err
	}
	for _, index := range f.names {
		if !slices.ContainsFunc(indices, func(ix logs.Index) bool { return ix.Name == index }) {
			return nil, fmt.Errorf("the sink %q has no index %.300q: see '%s indices list'", sink.Name(), index, name)
		}
	}
	reader, err := sink.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	systems, err := f.systems.resolve(ctx, reader)
	if err != nil {
		return nil, err
	}
	if len(systems) > 0 && slices.ContainsFunc(indices, func(ix logs.Index) bool { return ix.System == "" }) {
		return nil, fmt.Errorf("the sink %q keeps all systems in the same indices: leave --system out", sink.Name())
	}
	cutoff := time.Now().Add(-f.olderThan)
	return slices.DeleteFunc(indices, func(ix logs.Index) bool {
		return len(f.names) > 0 && !slices.Contains(f.names, ix.Name) ||
			len(systems) > 0 && !slices.Contains(systems, ix.System) ||
			f.olderThan > 0 && (ix.To.IsZero() || !ix.To.Before(cutoff))
	}), nil
}

// withIndices returns a command that applies change, unless it is nil, to the selected indices, and then lists them.
func withIndices(verb, short string, change func(*logs.Sink, context.Context, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " --config FILE [INDEX...]", Short: short, Args: cobra.ArbitraryArgs}
	var filter indexFilter
	flags := cmd.Flags()
	filter.systems = systemsFlag(cmd, "only those of this `system`; repeat it, or use commas, for several")
	flags.Func("older-than", "only indices whose period ended longer ago than this `age`, such as 270d", cmdline.Age(&filter.olderThan))
	sinkName := flags.String("sink", "", "the sink (default: the first of kind elasticsearch)")
	format := outputFlag(cmd, "table", "json")

	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		filter.names = args
		switch {
		case slices.Contains(*filter.systems, ""):
			return errors.New("--system cannot be empty: leave the flag out to select all")
		case change != nil && len(args) == 0 && filter.olderThan == 0:
			return fmt.Errorf("name the indices to %s, or give --older-than", verb)
		}
		return nil
	}
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		sink, err := chooseSink(cfg, *sinkName, func(s *logs.Sink) bool { return s.Kind() == "elasticsearch" })
		if err != nil {
			return err
		}
		indices, err := filter.apply(cmd.Context(), sink)
		if err != nil {
			return err
		}
		var failures error
		if change != nil {
			for _, ix := range indices {
				err := change(sink, cmd.Context(), ix.Name)
				if errors.Is(err, logs.ErrNotOwner) && len(filter.names) == 0 {
					report("warning", fmt.Errorf("did not %w", err))
				} else {
					failures = errors.Join(failures, err)
				}
			}
			if indices, err = filter.apply(cmd.Context(), sink); err != nil {
				return errors.Join(failures, err)
			}
		}
		if err := errors.Join(failures, printIndices(indices, format.IsJSON())); err != nil || change != nil {
			return err
		}
		return undercounted(indices)
	})
}

// undercounted reports the list as incomplete if some shards did not answer, because the sizes are then too low.
func undercounted(indices []logs.Index) error {
	var names []string
	for _, ix := range indices {
		if ix.Partial {
			names = append(names, ix.Name)
		}
	}
	if names == nil {
		return nil
	}
	return partial(fmt.Errorf("some shards did not answer, so these indices may hold more: %.2000s", strings.Join(names, ", ")))
}

// An indexRow is an index as it is printed.
type indexRow struct {
	Index     string    `json:"index"`
	System    string    `json:"system"`
	From      time.Time `json:"from,omitzero"`
	To        time.Time `json:"to,omitzero"`
	Status    string    `json:"status"`
	OpenUntil time.Time `json:"open_until,omitzero"`
	Records   *int64    `json:"records"` // nil while the index is closed, as is Bytes
	Bytes     *int64    `json:"bytes"`
	Own       bool      `json:"own"`
	Others    string    `json:"others,omitempty"`
}

func newIndexRow(ix logs.Index) indexRow {
	row := indexRow{Index: ix.Name, System: ix.System, Status: "closed", Own: ix.Own, Others: ix.Others}
	if ix.To.Year() <= 9999 { // RFC 3339 has no way to write the end of the last year
		row.From, row.To = ix.From, ix.To
	}
	if !ix.Closed {
		row.Status, row.Records, row.Bytes = "open", &ix.Records, &ix.Bytes
		if ix.Partial {
			row.Status = "partial"
		}
		if ix.OpenUntil.After(time.Now()) {
			row.OpenUntil = ix.OpenUntil
		}
	}
	return row
}

func (r indexRow) writers() string {
	switch {
	case !r.Own:
		return "others"
	case r.Others != "":
		return "this and others"
	}
	return "this sink"
}

func printIndices(indices []logs.Index, asJSON bool) error {
	rows := make([]indexRow, len(indices))
	for i, ix := range indices {
		rows[i] = newIndexRow(ix)
	}
	if asJSON {
		return output.JSONLine(os.Stdout, rows)
	}
	if len(rows) == 0 {
		fmt.Fprintln(os.Stderr, "No indices found.")
		return nil
	}
	show := func(t time.Time, layout string) string {
		if t.IsZero() {
			return "-"
		}
		return t.Format(layout)
	}
	out := output.NewTable(os.Stdout, "INDEX", "SYSTEM", "FROM", "TO", "STATUS", "RECORDS", "SIZE", "WRITTEN BY", "KEPT OPEN UNTIL")
	for _, r := range rows {
		records, size := "-", "-"
		if r.Records != nil {
			records, size = strconv.FormatInt(*r.Records, 10), humanize.IBytes(uint64(*r.Bytes))
		}
		out.Row(r.Index, cmp.Or(r.System, "<all>"), show(r.From, time.DateOnly),
			show(r.To, time.DateOnly), r.Status, records, size, r.writers(), show(r.OpenUntil, time.RFC3339))
	}
	return out.Flush()
}
