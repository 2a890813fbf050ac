// Package output prints the results of commands as tables and as JSON. Logs and workers choose much of that text, so
// everything that could control a terminal is escaped.
package output

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/topo/topo/internal/base/printable"
)

// pageBytes is how much of a table is aligned at a time, so that a long table needs no more memory than a short one.
const pageBytes = 1 << 20

// A Table prints aligned columns. Like a bufio.Writer it keeps its first error, so a caller may check only Flush.
type Table struct {
	w        *tabwriter.Writer
	buffered int // bytes
	err      error
}

// NewTable returns a table with the given header, which writes to w.
func NewTable(w io.Writer, header ...any) *Table {
	t := &Table{w: tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)}
	t.Row(header...)
	return t
}

// Row adds a row. Each cell is formatted as by fmt.Sprint, except that nil is a dash.
func (t *Table) Row(cells ...any) {
	if t.err != nil {
		return
	}
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if cell == nil {
			cell = "-"
		}
		texts[i] = printable.Line(fmt.Sprint(cell))
	}
	n, err := fmt.Fprintln(t.w, strings.TrimRight(strings.Join(texts, "\t"), " "))
	t.buffered, t.err = t.buffered+n, err
	if t.buffered > pageBytes {
		t.err = t.Flush()
	}
}

// Err returns the first error in writing, after which the table drops its rows.
func (t *Table) Err() error { return t.err }

// Flush writes the buffered rows, and returns the table's first error.
func (t *Table) Flush() error {
	if t.err == nil {
		t.buffered, t.err = 0, t.w.Flush()
	}
	return t.err
}

// TableText returns the rows as a table. The first row is the header.
func TableText(rows [][]any) string {
	var text strings.Builder
	t := NewTable(&text, rows[0]...)
	for _, row := range rows[1:] {
		t.Row(row...)
	}
	_ = t.Flush() // a Builder does not fail
	return text.String()
}

// JSONLine writes value as one line of JSON.
func JSONLine(w io.Writer, value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // so that grep finds <, > and & in the output
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, printable.JSON(line.String()))
	return err
}
