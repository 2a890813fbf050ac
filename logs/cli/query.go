package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/cmdline"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/logs"
)

func queryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query --config FILE",
		Short: "Print stored records in time order",
		Example: `  logtopology query --config logs.yaml --system shop --key 1042
  logtopology query --config logs.yaml --from 2026-03-01 --to 2026-03-02T12:00:00+08:00 -o json
  logtopology query --config logs.yaml --system shop,pay --from 15m --count
  logtopology query --config logs.yaml --sink search --text 航班取消 --field type=航班`,
	}
	var q logs.Query
	flags := cmd.Flags()
	systems := systemsFlag(cmd, "only this `system`; repeat it, or use commas, for any of several")
	flags.StringArrayVar(&q.Keys, "key", nil, "only this business `key`; repeat it for any of several")
	flags.Func("from", "from this `time` on: RFC 3339, a date (in UTC), or an age such as 15m", cmdline.Time(&q.From))
	flags.Func("to", "up to this `time`, and not including it", cmdline.Time(&q.To))
	flags.StringArrayVar(&q.Texts, "text", nil,
		"only with these `words` in the message, the key or a field, ignoring case; repeat it to require several")
	fields := flags.StringArray("field", nil, "only with this field, as `NAME=VALUE`; repeat it to require several")
	flags.IntVar(&q.Limit, "limit", 0, "only the first `N` records; 0 is no limit")
	count := flags.Bool("count", false, "print only the number of records")
	format := outputFlag(cmd, "table", "json", "raw")

	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case q.Limit < 0:
			return errors.New("--limit cannot be negative")
		case slices.Contains(q.Keys, "") || slices.Contains(*systems, ""):
			return errors.New("--key and --system cannot be empty: leave the flag out to select all")
		case slices.ContainsFunc(q.Texts, func(text string) bool { return strings.TrimSpace(text) == "" }):
			return errors.New("--text cannot be blank: leave the flag out to select all")
		}
		for _, field := range *fields {
			name, value, ok := strings.Cut(field, "=")
			if !ok {
				return fmt.Errorf("write --field as NAME=VALUE, not %.80q", field)
			}
			q.Fields = append(q.Fields, logs.Field{Name: name, Value: value})
		}
		return checkRange(q.From, q.To)
	}
	return withReader(cmd, func(reader *logs.Reader) (err error) {
		ctx := cmd.Context()
		if q.Systems, err = systems.resolve(ctx, reader); err != nil {
			return err
		}
		q.Omitted = new(logs.Omissions)
		var found int64
		switch {
		case *count:
			found, err = reader.Count(ctx, q)
			if err == nil {
				_, err = fmt.Println(found)
			}
		case *format == "table":
			found, err = printTable(reader.Records(ctx, q))
		default:
			found, err = printLines(reader.Records(ctx, q), *format == "raw")
		}
		if err != nil {
			return err
		}
		// Notes and warnings follow the records, so that a long list does not scroll them out of sight.
		for _, table := range slices.Sorted(maps.Keys(q.Omitted.Foreign)) {
			note("skipped the rows of %s that another program wrote (%d)", table, q.Omitted.Foreign[table])
		}
		if err := q.Omitted.Err(); err != nil || found > 0 {
			return asPartial(err)
		}
		return explainEmpty(ctx, reader, q)
	})
}

// asPartial gives a reader's error the exit status of an incomplete answer, if the reader has answered in spite of it.
func asPartial(err error) error {
	if _, closed := errors.AsType[*logs.ClosedError](err); closed {
		return partial(fmt.Errorf("%w\nopen them with '%s indices open INDEX...'", err, name))
	}
	if _, incomplete := errors.AsType[*logs.PartialError](err); incomplete {
		return partial(err)
	}
	return err
}

func tablesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tables --config FILE", Short: "List a sink's tables, and count their rows"}
	format := outputFlag(cmd, "table", "json")
	return withReader(cmd, func(reader *logs.Reader) error {
		tables, err := reader.Tables(cmd.Context())
		err = asPartial(err)
		if _, answered := errors.AsType[cmdline.ExitError](err); err != nil && !answered {
			return err
		}
		var rows [][]any
		for _, t := range tables {
			rows = append(rows, []any{t.Name, t.System, t.Rows})
		}
		return cmp.Or(printRows(format, rows, "table", "system", "rows"), err)
	})
}

// withReader is withConfig for a command that reads the sink that --sink names.
func withReader(cmd *cobra.Command, run func(*logs.Reader) error) *cobra.Command {
	sinkName := cmd.Flags().String("sink", "", "the sink to read, by name or kind (default: the first that can be read)")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		sink, err := chooseSink(cfg, *sinkName, (*logs.Sink).Readable)
		if err != nil {
			return err
		}
		reader, err := sink.Open(cmd.Context())
		if err != nil {
			return err
		}
		defer reader.Close()
		err = run(reader)
		if errors.Is(err, logs.ErrUnknownSystem) && *sinkName == "" && len(cfg.Sinks) > 1 {
			return fmt.Errorf("%w\nchoose another sink with --sink", err)
		}
		return err
	})
}

// chooseSink returns the sink with the given name, or else the only sink whose kind is that name. With no name it
// returns the first suitable sink. If none is suitable it returns the first sink, and using that one explains the
// problem.
func chooseSink(cfg *logs.Config, name string, suits func(*logs.Sink) bool) (*logs.Sink, error) {
	if name == "" {
		return cfg.Sinks[max(0, slices.IndexFunc(cfg.Sinks, suits))], nil
	}
	sink, err := cfg.Sink(name)
	ofKind := slices.DeleteFunc(slices.Clone(cfg.Sinks), func(s *logs.Sink) bool { return s.Kind() != name })
	if err != nil && len(ofKind) == 1 {
		return ofKind[0], nil
	}
	return sink, err
}

// printTable prints the records as a table, and returns their number.
func printTable(records iter.Seq2[logs.Record, error]) (n int64, _ error) {
	out := output.NewTable(os.Stdout, "TIME", "SYSTEM", "KEY", "MESSAGE")
	for r, err := range records {
		if err != nil && n == 0 {
			return 0, err
		}
		if err != nil || out.Err() != nil {
			return n, errors.Join(err, out.Flush())
		}
		when := "<none>"
		if !r.Time.IsZero() {
			when = r.Time.Format("2006-01-02T15:04:05.000Z07:00")
		}
		out.Row(when, r.System, cmp.Or(r.Key, "<none>"), r.Message)
		n++
	}
	if n == 0 {
		fmt.Fprintln(os.Stderr, "No records found.")
		return 0, nil
	}
	return n, out.Flush()
}

// printLines prints each record as JSON or as its original bytes, and returns the number of records. The original bytes
// are escaped only on a terminal.
func printLines(records iter.Seq2[logs.Record, error], raw bool) (n int64, _ error) {
	out := bufio.NewWriter(os.Stdout)
	terminal := term.IsTerminal(int(os.Stdout.Fd()))
	for r, err := range records {
		line := r.Raw
		switch {
		case err != nil:
		case !raw:
			line, err = r.MarshalJSON()
		case len(line) == 0 && r.Message != "":
			err = fmt.Errorf("the original bytes of record %s were not kept: use -o json", r.ID)
		case terminal:
			line = []byte(printable.Line(string(line)))
		}
		if err == nil {
			_, err = fmt.Fprintf(out, "%s\n", line)
		}
		if err != nil {
			return n, cmp.Or(out.Flush(), err)
		}
		n++
	}
	return n, out.Flush()
}

// explainEmpty prints a note on each flag that may not mean what the user intended, after a query that found nothing.
// Without such a note, an empty answer looks like proof that a record never arrived.
func explainEmpty(ctx context.Context, reader *logs.Reader, q logs.Query) error {
	for _, key := range q.Keys {
		if strings.Contains(key, ",") {
			note("%q is taken as one key: repeat --key for several", key)
		}
	}
	for _, text := range q.Texts {
		if strings.ContainsAny(text, "*|") {
			note("--text is not a pattern: %q must occur as it is written", text)
		}
	}
	unfiltered := logs.Query{Systems: q.Systems, Keys: q.Keys, From: q.From, To: q.To}
	var checked []string
	for _, f := range q.Fields {
		if slices.Contains(checked, f.Name) {
			note("a record must have every --field, and so each value of %q: run a query for each", f.Name)
			continue
		}
		checked = append(checked, f.Name)
		switch found, err := reader.HasField(ctx, unfiltered, f.Name); {
		case err != nil:
			return err
		case found:
		case slices.Contains([]string{"host", "file", "topic", "partition", "offset"}, f.Name):
			note(`none of the records searched has a field %q: did you mean "origin.%s"?`, f.Name, f.Name)
		default:
			note("none of the records searched has a field %q", f.Name)
		}
	}
	return nil
}
