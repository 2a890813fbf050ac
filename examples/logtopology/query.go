package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topo/topo/logs"
)

func queryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query --config FILE",
		Short: "Print stored records in time order",
		Example: `  logtopology query --config logs.yaml --system shop --key 1042
  logtopology query --config logs.yaml --from 2026-03-01 --to 2026-03-02T12:00:00+08:00 -o json
  logtopology query --config logs.yaml --from 15m --count
  logtopology query --config logs.yaml --sink search --text 航班取消 --field type=航班`,
	}
	var q logs.Query
	flags := cmd.Flags()
	flags.StringVar(&q.System, "system", "", "only this system")
	flags.StringVar(&q.Key, "key", "", "only this business key")
	flags.Var((*timeValue)(&q.From), "from", "from this time on: RFC 3339, a date (in UTC), or an age such as 15m")
	flags.Var((*timeValue)(&q.To), "to", "up to this time, and not including it")
	flags.StringVar(&q.Text, "text", "", "only with these `words` in the message, the key or a field, in any letter case")
	fields := flags.StringArray("field", nil, "only with this field, as `NAME=VALUE`; repeat it for several")
	flags.IntVar(&q.Limit, "limit", 0, "only the first `N` records; 0 is no limit")
	count := flags.Bool("count", false, "print only the number of records")
	output := outputFlag(cmd, "table", "json", "raw")

	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case q.Limit < 0:
			return errors.New("--limit cannot be negative")
		case !q.To.IsZero() && q.To.Before(q.From):
			return errors.New("--to is before --from: swap them")
		case q.Key == "" && flags.Changed("key"), q.System == "" && flags.Changed("system"):
			return errors.New("--key and --system cannot be empty: leave the flag out to select all")
		case strings.TrimSpace(q.Text) == "" && flags.Changed("text"):
			return errors.New("--text cannot be blank: leave the flag out to select all")
		}
		for _, field := range *fields {
			name, value, ok := strings.Cut(field, "=")
			if !ok {
				return fmt.Errorf("write --field as NAME=VALUE, not %.80q", field)
			}
			q.Fields = append(q.Fields, logs.Field{Name: name, Value: value})
		}
		return nil
	}
	return withReader(cmd, func(reader *logs.Reader) error {
		if *count {
			n, err := reader.Count(cmd.Context(), q)
			if err = warnIfClosed(err); err == nil {
				fmt.Println(n)
			}
			return err
		}
		var closed error // it is told after the records, where a long list does not hide it
		defer func() { _ = warnIfClosed(closed) }()
		records := func(yield func(logs.Record, error) bool) {
			for r, err := range reader.Records(cmd.Context(), q) {
				if _, isClosed := errors.AsType[*logs.ClosedError](err); isClosed {
					closed = err
				} else if !yield(r, err) {
					return
				}
			}
		}
		if output.chosen == "table" {
			return printTable(records)
		}
		return printLines(records, output.chosen == "raw")
	})
}

// warnIfClosed turns the error of a result that left out closed indices into a warning, and returns any other.
func warnIfClosed(err error) error {
	if _, closed := errors.AsType[*logs.ClosedError](err); !closed {
		return err
	}
	fmt.Fprintf(os.Stderr, "warning: %v\nOpen them with '%s indices open INDEX...'.\n", err, name)
	return nil
}

func tablesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tables --config FILE", Short: "List a sink's tables, and count their rows"}
	output := outputFlag(cmd, "table", "json")
	return withReader(cmd, func(reader *logs.Reader) error {
		tables, err := reader.Tables(cmd.Context())
		if err = warnIfClosed(err); err != nil {
			return err
		}
		if output.chosen == "json" {
			list := []map[string]any{}
			for _, t := range tables {
				list = append(list, map[string]any{"table": t.Name, "system": t.System, "rows": t.Rows})
			}
			return json.NewEncoder(os.Stdout).Encode(list)
		}
		out := newTable("TABLE", "SYSTEM", "ROWS")
		for _, t := range tables {
			err = errors.Join(err, out.row(t.Name, t.System, t.Rows))
		}
		return errors.Join(err, out.flush())
	})
}

// withReader is withConfig for a command that reads the sink that --sink names.
func withReader(cmd *cobra.Command, run func(*logs.Reader) error) *cobra.Command {
	sinkName := cmd.Flags().String("sink", "", "the sink to read, by name or kind (default: the first that can be read)")
	return withConfig(cmd, func(cfg *logs.Config, _ []string) error {
		sink, err := chooseSink(cfg, *sinkName, func(s *logs.Sink) bool { return s.Kind() != "kafka" })
		if err != nil {
			return err
		}
		reader, err := sink.Open(cmd.Context())
		if err != nil {
			return err
		}
		defer reader.Close()
		return run(reader)
	})
}

// chooseSink returns the sink with a name, or else the only one of that kind. With no name it returns the first that
// suits; if none does, the first of all, whose use will say why it does not.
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

func printTable(records iter.Seq2[logs.Record, error]) error {
	out, found := newTable("TIME", "SYSTEM", "KEY", "MESSAGE"), false
	for r, err := range records {
		if err != nil && !found {
			return err
		}
		when := "<none>"
		if !r.Time.IsZero() {
			when = r.Time.Format("2006-01-02T15:04:05.000Z07:00")
		}
		if found = true; err == nil {
			err = out.row(when, r.System, cmp.Or(r.Key, "<none>"), r.Message)
		}
		if err != nil {
			return errors.Join(err, out.flush())
		}
	}
	if !found {
		fmt.Fprintln(os.Stderr, "No records found.")
		return nil
	}
	return out.flush()
}

// printLines prints each record as JSON, or as its original bytes, which are escaped only for a terminal.
func printLines(records iter.Seq2[logs.Record, error], raw bool) error {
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
			line = []byte(printable(string(line)))
		}
		if err == nil {
			_, err = fmt.Fprintf(out, "%s\n", line)
		}
		if err != nil {
			return cmp.Or(out.Flush(), err)
		}
	}
	return out.Flush()
}

// timeValue is the value of --from or --to.
type timeValue time.Time

func (v *timeValue) Type() string { return "time" }

func (v *timeValue) String() string {
	if time.Time(*v).IsZero() {
		return ""
	}
	return time.Time(*v).Format(time.RFC3339Nano)
}

func (v *timeValue) Set(s string) error {
	if age := ageValue(0); age.Set(s) == nil {
		*v = timeValue(time.Now().Add(-time.Duration(age)))
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			*v = timeValue(t)
			return nil
		}
	}
	return errors.New("write a time such as 2026-03-01T09:30:00+08:00, a date such as 2026-03-01, or an age such as 15m")
}
