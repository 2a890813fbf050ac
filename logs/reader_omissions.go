package logs

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/topo/topo/internal/base/printable"
)

// Omissions says what an answer leaves out.
type Omissions struct {
	// Closed names the closed indices whose periods were asked for.
	Closed []string
	// Failures has an error for each table, or set of shards, that could not be read.
	Failures []error
	// Unreadable counts the rows or documents that are damaged, or that a newer release wrote.
	Unreadable int64
	// FirstUnreadable names the first unreadable row or document, and says what is wrong with it.
	FirstUnreadable error
	// Undated counts the records that From or To left out because they have no time. HBase does not count those that
	// arrived over a day before From.
	Undated int64
	// Foreign counts, by table or index, the rows of other programs that were skipped. They are not records, so the
	// answer is complete without them.
	Foreign map[string]int64
}

// Err returns nil if the answer is complete, a [*ClosedError] if it lacks only what closed indices hold, and otherwise
// a [*PartialError].
func (o Omissions) Err() error {
	err := &PartialError{o}
	switch each := err.Unwrap(); {
	case len(each) == 0:
		return nil
	case len(each) == 1 && len(o.Closed) > 0:
		return each[0]
	}
	return err
}

// PartialError comes with an answer that has all that could be read, but may lack records.
type PartialError struct{ Omissions }

// Error has a line for each omission.
func (e *PartialError) Error() string { return errors.Join(e.Unwrap()...).Error() }

// Unwrap returns an error for each omission. The error for closed indices is a [*ClosedError].
func (e *PartialError) Unwrap() (errs []error) {
	if len(e.Closed) > 0 {
		errs = append(errs, &ClosedError{e.Closed})
	}
	for _, failure := range e.Failures {
		errs = append(errs, fmt.Errorf("records may be missing, because %w", failure))
	}
	if e.Unreadable > 0 {
		errs = append(errs, fmt.Errorf("left out %s that cannot be read, such as %w",
			english.Plural(int(e.Unreadable), "record", ""), e.FirstUnreadable))
	}
	if e.Undated > 0 {
		errs = append(errs, fmt.Errorf("left out %s with no time, which no range of time selects",
			english.Plural(int(e.Undated), "record", "")))
	}
	return errs
}

// abridged joins the first of many names, for a message.
func abridged(names []string) string {
	clipped := make([]string, len(names))
	for i, name := range names {
		clipped[i] = fmt.Sprintf("%.300s", name)
	}
	return printable.List(clipped, 20)
}
