package logs

import (
	"context"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/search"
)

// Index describes one index of an `elasticsearch` sink.
type Index struct {
	Name string
	// System is empty if the sink keeps all systems together.
	System string
	// From is the start of the index's period, and To that of the next. Both are zero for -all, -undated and
	// -outliers.
	From, To time.Time
	Closed   bool
	// OpenUntil is set for an index that was opened again. Until then, close_after does not apply to it.
	OpenUntil time.Time
	// Records and Bytes leave out replicas. They are zero for a closed index.
	Records, Bytes int64
	// Partial reports that some of an open index's shards did not answer, so that Records and Bytes are too low.
	Partial bool
	// Own reports that this sink has written to the index. Others describes the other sinks that have, or is empty.
	Own    bool
	Others string
}

// ErrNotOwner is wrapped by the error of [Sink.CloseIndex] for an index that another sink would keep open.
var ErrNotOwner = search.ErrNotOwner

// ClosedError comes with an incomplete result. The result has all that the open indices hold, but closed indices may
// hold more. Open them with [Sink.OpenIndex].
type ClosedError struct {
	// Indices names the closed indices whose periods were asked for.
	Indices []string
}

// Error names the indices.
func (e *ClosedError) Error() string {
	return "records may be missing, because closed indices were not read: " + abridged(e.Indices)
}

// Indices returns the indices of an `elasticsearch` sink, by name. An index that the sink's template did not make is
// not among them, whatever its name.
func (s *Sink) Indices(ctx context.Context) (indices []Index, err error) {
	err = s.spec.WithStore(func(store *search.Store) error {
		found, err := store.Indices(ctx)
		if err != nil {
			return err
		}
		sizes, err := store.Sizes(ctx, found)
		if err != nil {
			return err
		}
		for _, ix := range found {
			size := sizes[ix.Name]
			own, others := store.Writers(ix)
			indices = append(indices, Index{
				Name: ix.Name, System: ix.System, From: ix.Period.Start, To: ix.Period.End, Closed: ix.Closed,
				OpenUntil: ix.OpenUntil, Records: size.Records, Bytes: size.Bytes, Partial: !ix.Closed && !size.Complete,
				Own: own, Others: strings.Join(others, "; "),
			})
		}
		return nil
	})
	return indices, err
}

// CloseIndex takes one of the sink's indices out of its aliases, and then closes it. Records for a closed index become
// dead letters. An index that is closed already is no error. If another sink has written to the index, that sink's
// close_after must allow the closing too.
func (s *Sink) CloseIndex(ctx context.Context, name string) error {
	return s.spec.WithStore(func(store *search.Store) error { return store.CloseIndex(ctx, name) })
}

// OpenIndex opens one of the sink's indices and puts it back in its aliases. Until the given time, the sink does not
// close it for its age; delete_after still applies. It may be open already.
func (s *Sink) OpenIndex(ctx context.Context, name string, until time.Time) error {
	return s.spec.WithStore(func(store *search.Store) error { return store.OpenIndex(ctx, name, until) })
}

// AdoptIndex makes this sink the only one whose close_after and delete_after count for an index, until another sink
// writes to it. It is for the indices of a pipeline that is retired, or of an input that the sink no longer reads.
func (s *Sink) AdoptIndex(ctx context.Context, name string) error {
	return s.spec.WithStore(func(store *search.Store) error { return store.AdoptIndex(ctx, name) })
}
