package logs

import (
	"context"
	"os"
	"slices"

	"github.com/topo/topo/logs/internal/audit"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/spout/tail"
)

// isStray reports whether an id may be that of a file's record, under an origin that none of the audited files has.
func (run *auditRun) isStray(text string) bool {
	if len(run.origins) == 0 {
		return false
	}
	id := layout.SplitID(text)
	if id.Place == "" || id.HasHash() {
		return false
	}
	origin, _ := id.Numbers()
	return !run.origins[origin]
}

// readStrays gives the auditor the strays that came from the audited paths on this host. Their keys do not show that, so
// it reads the whole records, but only of a store that has a stray.
func (s *auditedStore) readStrays(ctx context.Context) error {
	if !s.hasStray.Load() || !s.sink.Readable() {
		return nil
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	store, err := s.sink.spec.Output.Open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	selection := &reader.Selection{Query: search.Query{From: s.From, To: s.To}}
	selection.Fields = []search.Pair{{Name: "origin.host", Value: host}}
	var failure error
	err = store.Records(ctx, selection, func(r record.Record) bool {
		_, isPart := r.Field(record.PartOfField)
		if !isPart && s.run.isStray(r.ID) &&
			slices.ContainsFunc(s.run.paths, func(c tail.Config) bool { return c.PatternOf(r.Origin.File) != "" }) {
			failure = s.run.auditor.FoundStray(s.index, r.ID, r.Time, audit.ContentOf(r.System, r.Message))
		}
		return failure == nil
	})
	if failure != nil {
		return failure
	}
	return err
}
