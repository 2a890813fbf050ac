package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// outputFormat is the value of -o: one of a command's choices.
type outputFormat struct {
	chosen  string
	choices []string
}

// outputFlag gives cmd the -o flag. The first choice is the default.
func outputFlag(cmd *cobra.Command, choices ...string) *outputFormat {
	f := &outputFormat{choices[0], choices}
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(choices, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *outputFormat) String() string { return f.chosen }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(s string) error {
	if f.chosen = strings.ToLower(s); !slices.Contains(f.choices, f.chosen) {
		return fmt.Errorf("choose from %s", strings.Join(f.choices, ", "))
	}
	return nil
}

// A table prints aligned columns, a page at a time so that a long one needs no more memory than a short one.
type table struct {
	w       *tabwriter.Writer
	pending int // bytes
}

func newTable(header ...any) *table {
	t := &table{w: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	_ = t.row(header...) // it is only buffered
	return t
}

func (t *table) row(cells ...any) error {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	n, err := fmt.Fprintln(t.w, strings.TrimRight(strings.Join(texts, "\t"), " "))
	t.pending += n
	if err == nil && t.pending > 1<<20 {
		return t.flush()
	}
	return err
}

func (t *table) flush() error {
	t.pending = 0
	return t.w.Flush()
}

// printable escapes whatever in s could steer a terminal or forge a line. Anyone who can write a log chooses s.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// note prints a remark on an answer that is complete.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "note:", printable(fmt.Sprintf(format, args...)))
}

// printableJSON is printable for a line from encoding/json. Of what that lets through, printable escapes all but DEL in
// a way that is JSON's too.
func printableJSON(line []byte) string {
	return printable(strings.ReplaceAll(string(line), "\x7f", `\u007f`))
}
