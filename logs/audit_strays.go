package logs

import (
	"cmp"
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

// fileOrigin returns the origin in an id, and whether the id may be that of a file's record.
func fileOrigin(text string) (origin uint64, ok bool) {
	id := layout.SplitID(text)
	if id.Place == "" || id.HasHash() {
		return 0, false
	}
	origin, _ = id.Numbers()
	return origin, true
}

// mayBeSurplus reports whether an id may be that of a file's record, under an origin that none of the audited files has.
func (run *auditRun) mayBeSurplus(id string) bool {
	if len(run.surplusPaths) == 0 {
		return false
	}
	origin, ok := fileOrigin(id)
	return ok && !run.origins[origin]
}

// findSurplus compares the rows that came from the audited paths on this host. Their keys do not show which those are,
// so it reads the whole records, but only of a store that has a row of an unknown origin.
func (s *auditedStore) findSurplus(ctx context.Context) error {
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
	finder := audit.NewSurplusFinder(s.run.origins, auditBudget)
	defer finder.Close()
	selection := &reader.Selection{}
	selection.Fields = []search.Pair{{Name: "origin.host", Value: host}}
	var failure error
	err = store.Records(ctx, selection, func(r record.Record) bool {
		origin, ok := fileOrigin(r.ID)
		selects := func(c tail.Config) bool { return c.PatternOf(r.Origin.File) != "" }
		if ok && (s.run.origins[origin] || slices.ContainsFunc(s.run.surplusPaths, selects)) {
			failure = finder.Add(&r)
		}
		return failure == nil
	})
	if err := cmp.Or(failure, err); err != nil {
		return err
	}
	s.surplus, err = finder.Find(ctx)
	return err
}
