package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// pageRows is the length of one table in a list. Columns can be aligned only over the rows that are in memory.
const pageRows = 1000

func (l *deadLettersCommand) list(cmd *cobra.Command) error {
	out := l.newItemWriter(cmd)
	var page []view.LetterSummary
	endPage := func() {
		if len(page) > 0 {
			out.addText(view.LetterTable(page))
		}
		page = page[:0]
	}
	err := l.each(cmd, out, func(letter *topov1.Letter, _ []byte) {
		if summary := view.NewLetterSummary(letter); out.json {
			out.addJSON(summary)
		} else if page = append(page, summary); len(page) == pageRows {
			endPage()
		}
	})
	endPage()
	return out.end(err)
}

func (l *deadLettersCommand) show(cmd *cobra.Command) error {
	l.query.Values = true
	out := l.newItemWriter(cmd)
	return out.end(l.each(cmd, out, func(letter *topov1.Letter, value []byte) {
		if full := view.NewLetter(letter, value); out.json {
			out.addJSON(full)
		} else {
			out.addText(full.Table())
		}
	}))
}

// each calls f with each dead letter that the query selects, until --limit is reached or out fails.
func (l *deadLettersCommand) each(cmd *cobra.Command, out *itemWriter, f func(*topov1.Letter, []byte)) error {
	var n uint
	problems, err := admin.Each(cmd.Context(), l.store, &l.query, func(letter *topov1.Letter, value []byte) bool {
		f(letter, value)
		n++
		return n != l.limit && out.err == nil
	})
	if err = errors.Join(err, problems.Err()); n == 0 && err == nil && !out.json {
		none := l.query.GetTopology() + " has no dead letters"
		if admin.Filters(&l.query) {
			none += " that match the filters"
		}
		fmt.Fprintln(cmd.ErrOrStderr(), none)
	}
	return err
}

func (l *deadLettersCommand) purge(cmd *cobra.Command) error {
	tally, err := admin.Purge(cmd.Context(), l.store, &l.query)
	if err != nil {
		return interrupted(cmd, err, "some dead letters may have been purged")
	}
	purge := view.NewPurge(tally)
	return errors.Join(l.print(cmd, purge, purge.Table()), purge.Err())
}

func (l *deadLettersCommand) replay(cmd *cobra.Command) error {
	if l.detach {
		l.timeout = 0
	}
	showStep("Replaying the dead letters of " + l.query.GetTopology())
	outcome, err := admin.Replay(cmd.Context(), l.store, &l.query, admin.Waiting{Idle: l.idle, Timeout: l.timeout})
	if err != nil {
		return interrupted(cmd, err, "dead letters that were queued stay queued, as `list` shows")
	}
	if outcome.Waiting > 0 && outcome.Idle == "" && !l.detach {
		var problems string
		if l.client != nil {
			problems = l.client.ProblemLines(cmd.Context(), l.query.GetTopology())
		}
		err = fmt.Errorf("not every dead letter was replayed within %v; the rest stay queued, and the replay continues%s",
			l.timeout, problems)
	}
	replay := view.NewReplay(outcome)
	return errors.Join(l.print(cmd, replay, replay.Table()), err, replay.Err())
}

// itemWriter streams a result that may not fit in memory: either a JSON array with one item on each line, or blocks of
// text separated by blank lines.
type itemWriter struct {
	json  bool
	w     *bufio.Writer
	begun bool
	err   error
}

func (l *deadLettersCommand) newItemWriter(cmd *cobra.Command) *itemWriter {
	return &itemWriter{json: l.output.IsJSON(), w: bufio.NewWriter(cmd.OutOrStdout())}
}

// write writes text after a prefix, which is first for the first item and later for the others.
func (o *itemWriter) write(first, later, text string) {
	if o.begun {
		first = later
	}
	o.begun = true
	for _, s := range []string{first, text} {
		if o.err == nil {
			_, o.err = o.w.WriteString(s)
		}
	}
}

// addText takes text that is already safe for a terminal.
func (o *itemWriter) addText(text string) { o.write("", "\n", text) }

func (o *itemWriter) addJSON(value any) {
	doc, err := json.Marshal(value)
	o.err = errors.Join(o.err, err)
	o.write("[\n", ",\n", printable.JSON(string(doc)))
}

// end finishes the output, and returns err with any error of its own. A failure before the first item prints nothing.
func (o *itemWriter) end(err error) error {
	if o.json && (o.begun || err == nil) {
		o.write("[", "\n", "]\n")
	}
	return errors.Join(err, cmp.Or(o.err, o.w.Flush()))
}
