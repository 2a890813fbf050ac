package logs

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/topo/topo/logs/internal/sink"
)

// ErrImmutable is wrapped by the error of [Sink.Remask] for a store that cannot change its records, such as Kafka.
var ErrImmutable = sink.ErrImmutable

// Remask holds the options of [Sink.Remask].
type Remask struct {
	// DryRun counts the records that would change, and changes none.
	DryRun bool
	// All also masks the records that none of the sink's sources can have read. They get the masks of all the sources.
	All bool
	// EraseUnreadable removes the text of a record that a mask cannot read. Its system, time and origin stay.
	EraseUnreadable bool
	// Read, if not nil, counts the records as they are read.
	Read *atomic.Int64
}

// Remasked says what [Sink.Remask] has done.
type Remasked struct {
	// Changed counts the records that have been rewritten, or with DryRun would be.
	Changed int64 `json:"changed"`
	// Others counts the records that a mask would change, and that were left because none of the sink's sources read
	// them.
	Others int64 `json:"left_of_other_sources"`
	// Unreadable counts the records that may still hold a secret, since a mask cannot read them. Reason says why for
	// the first such record.
	Unreadable int64  `json:"left_unreadable"`
	Reason     string `json:"reason,omitempty"`
	// Rewritten names the tables or indices that had a record changed, and Closed the indices that were not read.
	Rewritten []string `json:"rewritten,omitempty"`
	Closed    []string `json:"closed,omitempty"`
	// Telling names the tables or indices whose own names reveal a system that a mask hides.
	Telling []string `json:"telling,omitempty"`
}

// Masked reports whether one of the sink's sources has a mask.
func (s *Sink) Masked() bool {
	return slices.ContainsFunc(s.from, func(source *Source) bool { return source.spec.Masks })
}

// Remask applies the present masks of the sink's sources to what the sink has stored. Each record gets the masks of its
// own source, loses its original bytes, and takes the id that reading it again would give it. It keeps its age.
//
// A new row is written before the old one is deleted, so after an error or a crash nothing is lost, and another call
// finishes the work. It can run beside the pipeline.
func (s *Sink) Remask(ctx context.Context, options Remask) (Remasked, error) {
	done, err := s.spec.Remask(ctx, sink.Remask(options))
	return Remasked(done), err
}
