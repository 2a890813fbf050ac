package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/logs"
)

// An auditReport prints accounts as they come: as a table with the gaps below each row, or as one JSON object.
type auditReport struct {
	total    logs.AuditCounts
	accounts int
	notes    []string

	json *bufio.Writer
	rows *output.Table
	gaps []string // not printed yet
}

// maxHeldGaps limits the gap lines that are buffered until the table ends. Beyond it, the table and its gaps are
// printed and a new table begins.
const maxHeldGaps = 10_000

func (r *auditReport) add(a logs.Account) error {
	r.total.Add(a.AuditCounts)
	r.accounts++
	if r.json != nil {
		before := ",\n"
		if r.accounts == 1 {
			before = `{"accounts":[` + "\n"
		}
		return r.writeJSON(before, a)
	}

	if r.rows == nil {
		r.rows = output.NewTable(os.Stdout, "SOURCE", "PARTITION OR FILE", "SINK", "STORED", "DEAD-LETTERED", "DROPPED", "EXPIRED", "LOST",
			"UNREAD", "MISSING")
	}
	place, lost := a.File, fmt.Sprint(a.Lost)
	switch {
	case a.Partition != nil:
		place = fmt.Sprintf("%s[%d]", a.Topic, *a.Partition)
	case a.Gone:
		place += " (gone)"
	}
	if a.LostBytes > 0 {
		lost = fmt.Sprintf("%d bytes", a.LostBytes)
	}
	r.rows.Row(a.Source, place, a.Sink, a.Stored, a.DeadLettered, a.Dropped, a.Expired, lost, a.Unread, a.Missing)
	for _, gap := range a.Gaps {
		r.gaps = append(r.gaps, fmt.Sprintf("%s to %s: %s", place, a.Sink, describeGap(gap)))
	}
	if a.Surplus > 0 {
		r.gaps = append(r.gaps, fmt.Sprintf("%s to %s: %d SURPLUS rows repeat its records, under ids that begin with %s",
			place, a.Sink, a.Surplus, strings.Join(a.SurplusPrefixes, " or ")))
	}
	if a.MoreGaps > 0 {
		r.gaps = append(r.gaps, fmt.Sprintf("%s to %s: %d more gaps; --from and --to narrow the audit", place, a.Sink, a.MoreGaps))
	}
	if len(r.gaps) > maxHeldGaps {
		return r.flushTable()
	}
	return r.rows.Err()
}

var fateWords = map[string]string{
	"lost": "lost before reading", "unread": "not yet read", "skipped": "before where the pipeline began",
	"unknown": "not in the sink, for a reason that can no longer be seen", "expired": "expired", "missing": "MISSING",
}

func describeGap(g logs.Gap) string {
	span := func(unit string, first, last int64) string {
		if first == last {
			return fmt.Sprintf("%s %d", unit, first)
		}
		return fmt.Sprintf("%ss %d to %d", unit, first, last)
	}
	where := span("offset", g.First, g.Last)
	switch {
	case g.Scattered:
		return fmt.Sprintf("%d of the records in %s: %s", g.Records, span("byte", g.First, g.Last), fateWords[g.Fate])
	case g.Records == 0:
		where = span("byte", g.First, g.Last)
	case g.FirstLine > 0:
		where = fmt.Sprintf("%s, at %s", span("line", g.FirstLine, g.LastLine), where)
	}
	if g.Records > 1 {
		where += fmt.Sprintf(" (%d records)", g.Records)
	}
	return where + ": " + fateWords[g.Fate]
}

func (r *auditReport) writeJSON(before string, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = r.json.WriteString(before + printable.JSON(string(text)))
	}
	return err
}

func (r *auditReport) flushTable() error {
	if r.rows == nil {
		return nil
	}
	err := r.rows.Flush()
	fmt.Println()
	for _, gap := range r.gaps {
		fmt.Println(printable.Line(gap))
	}
	r.rows, r.gaps = nil, nil
	return err
}

// finish prints the totals.
func (r *auditReport) finish() error {
	if r.json != nil {
		before := "\n],"
		if r.accounts == 0 {
			before = `{"accounts":[],`
		}
		err := r.writeJSON(before+`"total":`, r.total)
		_, _ = r.json.WriteString("}\n") // Flush reports an error
		return errors.Join(err, r.json.Flush())
	}
	err := r.flushTable()
	t := r.total
	parts := []string{fmt.Sprint("stored ", t.Stored)}
	for _, count := range []struct {
		format string
		n      int64
	}{
		{"dead-lettered %d", t.DeadLettered}, {"dropped %d", t.Dropped}, {"expired %d", t.Expired}, {"lost %d", t.Lost},
		{"lost %d bytes of files", t.LostBytes}, {"not yet read %d", t.Unread}, {"skipped %d", t.Skipped},
		{"unknown %d", t.Unknown}, {"%d offsets with no record", t.NoRecord}, {"surplus %d", t.Surplus},
	} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprintf(count.format, count.n))
		}
	}
	fmt.Printf("%s, missing %d\n", strings.Join(parts, ", "), t.Missing)
	return err
}

// failure returns an error if some record will never arrive, or is stored twice.
func (r *auditReport) failure() error {
	var errs []error
	if r.total.Missing > 0 {
		errs = append(errs, fmt.Errorf("records that the pipeline has passed are missing from a sink: %d", r.total.Missing))
	}
	if r.total.Lost > 0 || r.total.LostBytes > 0 {
		errs = append(errs, errors.New("some records were gone before they could be read"))
	}
	if r.total.Surplus > 0 {
		errs = append(errs, fmt.Errorf("records of files are stored twice, as after the loss of the data folder: %d; "+
			"delete only the rows whose ids begin as listed, in the way that docs/logs/audit.md shows", r.total.Surplus))
	}
	return errors.Join(errs...)
}
