package reader

import (
	"cmp"
	"context"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/search"
)

// A Reader reads the records of one sink. Its methods note in the selection's Omitted what they cannot read.
type Reader interface {
	Records(ctx context.Context, s *Selection, yield func(record.Record) bool) error
	// Count may stop at the selection's limit, or count past it.
	Count(ctx context.Context, s *Selection) (int64, error)
	// List returns the tables or indices that hold records. The selection must select everything.
	List(ctx context.Context, everything *Selection) ([]Table, error)
	Systems(ctx context.Context) ([]string, error)
	Close() error
}

// Table mirrors logs.Table, which documents the fields.
type Table struct {
	Name, System string
	Rows         int64
}

// Omissions mirrors logs.Omissions, which documents the fields.
type Omissions struct {
	Closed          []string
	Failures        []error
	Unreadable      int64
	FirstUnreadable error
	Undated         int64
	Foreign         map[string]int64
}

func (o *Omissions) addUnreadable(err error) {
	o.FirstUnreadable = cmp.Or(o.FirstUnreadable, err)
	o.Unreadable++
}

func (o *Omissions) addForeign(table string) {
	if o.Foreign == nil {
		o.Foreign = map[string]int64{}
	}
	o.Foreign[table]++
}

// A Selection is a logs.Query in the form that a Reader takes.
type Selection struct {
	search.Query     // each system and each key is given once
	Limit        int // or 0 for none
	CountUndated bool
	Omitted      Omissions
}

// Bounded reports whether the selection has a range of time.
func (s *Selection) Bounded() bool { return !s.From.IsZero() || !s.To.IsZero() }
