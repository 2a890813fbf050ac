package logs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
)

// Remask says how [Sink.Remask] goes about it.
type Remask struct {
	// DryRun only counts.
	DryRun bool
	// All also masks the records that none of the sink's sources can have read, with the masks of them all.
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
	// Others counts those that a mask would change, and that were left because none of the sink's sources read them.
	Others int64 `json:"left_of_other_sources"`
	// Unreadable counts those that may still hold a secret, since a mask cannot read them. Reason is why for the first.
	Unreadable int64  `json:"left_unreadable"`
	Reason     string `json:"reason,omitempty"`
	// Rewritten names the tables or indices that had a record changed, and Closed the indices that were not read.
	Rewritten []string `json:"rewritten,omitempty"`
	Closed    []string `json:"closed,omitempty"`
	// Telling names those that are named after a system which a mask hides.
	Telling []string `json:"telling,omitempty"`
}

// Masked reports whether one of the sink's sources has a mask.
func (s *Sink) Masked() bool {
	return slices.ContainsFunc(s.from, func(source *Source) bool { return source.cleaning.masks })
}

// Remask applies the present masks of the sink's sources to what the sink has stored. Each record gets the masks of its
// own source, loses its original bytes, and takes the id that reading it again would give it. It keeps its age.
//
// A new row is written before the old one is deleted, so after an error or a crash nothing is lost, and another call
// finishes the work. It can run beside the pipeline.
func (s *Sink) Remask(ctx context.Context, how Remask) (Remasked, error) {
	out, ok := s.output.(remaskable)
	if !ok {
		return Remasked{}, fmt.Errorf("what the %s sink %q has written cannot be changed", s.kind, s.name)
	}
	run := &remaskRun{Remask: how, sink: s, masksByOrigin: map[storedOrigin][]*sourceMasks{}}
	if run.Read == nil {
		run.Read = new(atomic.Int64)
	}
	for _, source := range s.from {
		m := &sourceMasks{Source: source, author: source.authorOf(), system: source.onlySystem()}
		if source.cleaning.masks {
			var err error
			if m.remasker, err = conf.Resolve(source.newRemasker); err != nil {
				return Remasked{}, err
			}
		}
		run.sources = append(run.sources, m)
	}
	err := out.remask(ctx, run)
	return run.Remasked, err
}

// A remaskable is an output whose records can be rewritten. It passes each through the run's apply.
type remaskable interface {
	remask(ctx context.Context, run *remaskRun) error
}

// A remaskRun is one call of [Sink.Remask].
type remaskRun struct {
	Remask
	Remasked
	sink          *Sink
	sources       []*sourceMasks
	masksByOrigin map[storedOrigin][]*sourceMasks
}

type sourceMasks struct {
	*Source
	remasker *remasker // nil if it has no mask
	author   func(rowOrigin) author
	system   string // of all its records, or ""
}

// A storedOrigin is what tells the source of a stored record.
type storedOrigin struct {
	rowOrigin
	bound bool // it came from an earlier hop
}

// wrote extends the judgement of retention, which doubts in favour of keeping, with what else can tell a source.
func (m *sourceMasks) wrote(o storedOrigin) author {
	in, isKafka := m.input.(*kafkaInput)
	switch who := m.author(o.rowOrigin); {
	case o.bound && isKafka && in.trustHeaders:
		return perhapsThisSink
	case o.bound:
		return anotherSink
	case m.system == "" || who == thisSink && o.system == m.system:
		return who
	case who == thisSink || o.system == m.system:
		// Only one of the two fits. The other may have changed since, or another source may read the same topic.
		return perhapsThisSink
	}
	return anotherSink
}

// sourcesOf returns the sources that are likeliest to have read a record, or none.
func (run *remaskRun) sourcesOf(r *Record) []*sourceMasks {
	o := storedOrigin{rowOrigin{system: r.System, file: r.Origin.File, topic: r.Origin.Topic}, layout.SplitID(r.ID).Binding != ""}
	sources, known := run.masksByOrigin[o]
	if known {
		return sources
	}
	for _, who := range []author{thisSink, perhapsThisSink} {
		if sources = slices.DeleteFunc(slices.Clone(run.sources), func(m *sourceMasks) bool { return m.wrote(o) != who }); len(sources) > 0 {
			break
		}
	}
	if len(run.masksByOrigin) >= 1024 { // each key keeps a record's text alive
		clear(run.masksByOrigin)
	}
	run.masksByOrigin[o] = sources
	return sources
}

// apply returns the record to put in place of a stored one, if it is to be replaced.
func (run *remaskRun) apply(json, raw []byte, in string) (_ Record, replace bool) {
	run.Read.Add(1)
	r, err := decodeRecord(string(json))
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

// mask returns an error if the record may still hold a secret. It may have been changed even so.
func (run *remaskRun) mask(r *Record, sources []*sourceMasks) (changed bool, doubt error) {
	for _, source := range sources {
		if source.remasker == nil {
			continue
		}
		masked := *r
		more, err := source.remasker.apply(&masked)
		if err == nil {
			*r, changed = masked, changed || more
			err = checkReadable(r)
		}
		if err != nil && run.EraseUnreadable {
			*r = Record{ID: r.ID, System: r.System, Time: r.Time, Message: "***", Origin: r.Origin, OmitRaw: true}
			r.Origin.Key, changed = "", true
			err = source.remasker.ids.apply(r)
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
