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

func (l *lettersCommand) list(cmd *cobra.Command) error {
	out := l.newItems(cmd)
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

func (l *lettersCommand) show(cmd *cobra.Command) error {
	l.query.Values = true
	out := l.newItems(cmd)
	return out.end(l.each(cmd, out, func(letter *topov1.Letter, value []byte) {
		if full := view.NewLetter(letter, value); out.json {
			out.addJSON(full)
		} else {
			out.addText(full.Table())
		}
	}))
}

// each calls f with the letters that were asked for, for as long as out takes them.
func (l *lettersCommand) each(cmd *cobra.Command, out *items, f func(*topov1.Letter, []byte)) error {
	var n uint
	problems, err := admin.Each(cmd.Context(), l.store, &l.query, func(letter *topov1.Letter, value []byte) bool {
		f(letter, value)
		n++
		return n != l.limit && out.err == nil
	})
	if err = errors.Join(err, problems.Err()); n == 0 && err == nil && !out.json {
		none := l.query.GetTopology() + " has no dead letters"
		if admin.Filters(&l.query) {
			none += " that pass the filters"
		}
		fmt.Fprintln(cmd.ErrOrStderr(), none)
	}
	return err
}

func (l *lettersCommand) purge(cmd *cobra.Command) error {
	tally, err := admin.Purge(cmd.Context(), l.store, &l.query)
	if err != nil {
		return interrupted(cmd, err, "some letters may have been purged")
	}
	purge := view.NewPurge(tally)
	return errors.Join(l.print(cmd, purge, purge.Table()), purge.Err())
}

func (l *lettersCommand) replay(cmd *cobra.Command) error {
	if l.detach {
		l.timeout = 0
	}
	say("Replaying the dead letters of " + l.query.GetTopology())
	outcome, err := admin.Replay(cmd.Context(), l.store, &l.query, admin.Waiting{Idle: l.idle, Timeout: l.timeout})
	if err != nil {
		return interrupted(cmd, err, "letters that were queued stay queued, as `list` shows")
	}
	if outcome.Waiting > 0 && outcome.Idle == "" && !l.detach {
		var standing string
		if l.client != nil {
			standing = l.client.Standing(cmd.Context(), l.query.GetTopology())
		}
		err = fmt.Errorf("not every letter was seen replayed within %v; the rest stay queued, and the replay goes on%s",
			l.timeout, standing)
	}
	replay := view.NewReplay(outcome)
	return errors.Join(l.print(cmd, replay, replay.Table()), err, outcome.Problems.Err())
}

// interrupted adds to err what has been left behind, if the user caused it.
func interrupted(cmd *cobra.Command, err error, left string) error {
	if cmd.Context().Err() != nil {
		return fmt.Errorf("%w; %s", err, left)
	}
	return err
}

// items prints a result that may not fit in memory: a JSON array with one item a line, or texts with a line between.
type items struct {
	json  bool
	w     *bufio.Writer
	begun bool
	err   error
}

func (l *lettersCommand) newItems(cmd *cobra.Command) *items {
	return &items{json: l.output == "json", w: bufio.NewWriter(cmd.OutOrStdout())}
}

func (o *items) write(first, later, text string) {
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
func (o *items) addText(text string) { o.write("", "\n", text) }

func (o *items) addJSON(value any) {
	doc, err := json.Marshal(value)
	o.err = errors.Join(o.err, err)
	o.write("[\n", ",\n", printable.JSON(string(doc)))
}

// end finishes the output, and returns err with any error of its own. A failure before the first item prints nothing.
func (o *items) end(err error) error {
	if o.json && (o.begun || err == nil) {
		o.write("[", "\n", "]\n")
	}
	return errors.Join(err, cmp.Or(o.err, o.w.Flush()))
}
