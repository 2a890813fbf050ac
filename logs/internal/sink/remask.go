package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/logs/internal/stage"
)

// ErrImmutable is logs.ErrImmutable.
var ErrImmutable = errors.New("the stored records cannot be changed")

// Remask mirrors logs.Remask, which documents the fields.
type Remask struct {
	DryRun, All, EraseUnreadable bool
	Read                         *atomic.Int64
}

// Remasked mirrors logs.Remasked, which documents the fields.
type Remasked struct {
	Changed, Others, Unreadable int64
	Reason                      string
	Rewritten, Closed, Telling  []string
}

// Remask implements logs.Sink.Remask.
func (s *Sink) Remask(ctx context.Context, options Remask) (Remasked, error) {
	run := &remaskRun{Remask: options, masksByOrigin: map[storedOrigin][]*sourceMasks{}}
	if run.Read == nil {
		run.Read = new(atomic.Int64)
	}
	for _, source := range s.From {
		m := &sourceMasks{Source: source, author: authorOf(source), system: source.OnlySystem()}
		if source.Masks {
			var err error
			if m.remasker, err = conf.Resolve(source.NewRemasker); err != nil {
				return Remasked{}, err
			}
		}
		run.sources = append(run.sources, m)
	}
	err := s.Output.remask(ctx, run)
	return run.Remasked, err
}

// A remaskRun is one call of [Sink.Remask].
type remaskRun struct {
	Remask
	Remasked
	sources       []*sourceMasks
	masksByOrigin map[storedOrigin][]*sourceMasks
}

type sourceMasks struct {
	*source.Source
	remasker *stage.Remasker // nil if the source has no mask
	author   func(rowOrigin) author
	system   string // the system of all the source's records, or ""
}

// A storedOrigin holds the parts of a stored record that show which source read it.
type storedOrigin struct {
	rowOrigin
	bound bool // the record came from an earlier hop
}

// wrote says how likely it is that the source read a record. It refines authorOf with the record's system and the form
// of its id. Retention uses neither, since its doubts only keep records longer.
func (m *sourceMasks) wrote(o storedOrigin) author {
	in, isKafka := m.Input.(*source.Kafka)
	switch verdict := m.author(o.rowOrigin); {
	case o.bound && isKafka && in.TrustHeaders:
		return perhapsThisSink
	case o.bound:
		return anotherSink
	case m.system == "" || verdict == thisSink && o.system == m.system:
		return verdict
	case verdict == thisSink || o.system == m.system:
		// Either the origin or the system fits, but not both. The configuration may have changed since, or another
		// source may read the same topic.
		return perhapsThisSink
	}
	return anotherSink
}

// sourcesOf returns the sources that are likeliest to have read a record, or none.
func (run *remaskRun) sourcesOf(r *record.Record) []*sourceMasks {
	o := storedOrigin{rowOrigin{system: r.System, file: r.Origin.File, topic: r.Origin.Topic}, layout.SplitID(r.ID).Binding != ""}
	sources, known := run.masksByOrigin[o]
	if known {
		return sources
	}
	for _, verdict := range []author{thisSink, perhapsThisSink} {
		sources = slices.DeleteFunc(slices.Clone(run.sources), func(m *sourceMasks) bool { return m.wrote(o) != verdict })
		if len(sources) > 0 {
			break
		}
	}
	if len(run.masksByOrigin) >= 1024 { // each key keeps a record's text alive
		clear(run.masksByOrigin)
	}
	run.masksByOrigin[o] = sources
	return sources
}

// apply masks a stored record, which is in the named table or index. It reports whether the caller is to store the
// result in its place.
func (run *remaskRun) apply(json, raw []byte, in string) (_ record.Record, replace bool) {
	run.Read.Add(1)
	r, err := record.Decode(string(json))
	if err != nil {
		run.leaveUnreadable(in, err)
		return r, false
	}
	r.Raw = raw
	system := r.System
	sources := run.sourcesOf(&r)
	foreign := len(sources) == 0
	if foreign {
		sources = run.sources
	}
	changed, err := run.mask(&r, sources)
	switch {
	case foreign && !run.All && (changed || err != nil):
		run.Others++
		return r, false
	case err != nil:
		run.leaveUnreadable(in, err)
	}
	if !changed {
		return r, false
	}
	run.Changed++
	if !slices.Contains(run.Rewritten, in) {
		run.Rewritten = append(run.Rewritten, in)
	}
	if r.System != system && strings.Contains(strings.ReplaceAll(in, "~", "-"), layout.SystemName(system)) &&
		!slices.Contains(run.Telling, in) {
		run.Telling = append(run.Telling, in)
	}
	return r, !run.DryRun
}

// mask applies the masks of the sources to r. It returns an error if the record may still hold a secret, and may have
// changed the record even then.
func (run *remaskRun) mask(r *record.Record, sources []*sourceMasks) (changed bool, doubt error) {
	for _, source := range sources {
		if source.remasker == nil {
			continue
		}
		masked := *r
		more, err := source.remasker.Apply(&masked)
		if err == nil {
			*r, changed = masked, changed || more
			err = stage.CheckReadable(r)
		}
		if err != nil && run.EraseUnreadable {
			*r = record.Record{ID: r.ID, System: r.System, Time: r.Time, Message: "***", Origin: r.Origin, OmitRaw: true}
			r.Origin.Key, changed = "", true
			err = source.remasker.MaskID(r)
		}
		doubt = cmp.Or(doubt, err)
	}
	return changed, doubt
}

func (run *remaskRun) leaveUnreadable(in string, why error) {
	run.Unreadable++
	if run.Reason == "" {
		run.Reason = fmt.Sprintf("in %s: %v", in, why)
	}
}
