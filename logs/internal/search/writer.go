package search

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/topology"
)

const (
	// cacheTTL is how long the writer relies on what the server has reported
	// about indices.
	cacheTTL = time.Minute
	// maxCached bounds each cache, because records can name any number of
	// systems.
	maxCached = 4096
)

// Writer stores the records of one task.
type Writer struct {
	*Store
	log       *slog.Logger
	admission admission

	// Only Item uses these.
	systems map[string]*system
	date    [3]int  // of the latest record
	period  *Period // of that date
	current bool    // whether that period was current when it was cached

	mu     sync.Mutex
	series map[string]*series // by stem; only those that were admitted
}

// A system is Item's cache entry for one system name.
type system struct {
	name, stem string
	series     *series // nil until it is known to have indices
}

// An Item is a document on its way to an index.
type Item struct {
	ID     string
	Source []byte
	// Inputs holds the indices, in the owner's claims, of the inputs that may
	// have produced the record.
	Inputs []int
	// Queue names the group of items that are best written together: the item's
	// index, if that is known. The number of queues is bounded, whatever systems
	// and times the records have.
	Queue string

	system *system
	period *Period
	time   time.Time
}

var undatedPeriod = Period{Name: undated}

// NewWriter returns a writer for one task.
func (s *Store) NewWriter(log *slog.Logger) *Writer {
	return &Writer{
		Store: s, log: log, admission: admission{store: s, pending: map[string]bool{}},
		systems: map[string]*system{}, series: map[string]*series{},
	}
}

// Item returns the item for a record, leaving ID, Source and Inputs to the
// caller. It fails if the record is too old to keep, or if its system is known
// to exceed MaxSystems. Only one goroutine may call it.
func (w *Writer) Item(systemName string, t time.Time) (Item, error) {
	it, current := Item{system: w.systemOf(systemName), period: &undatedPeriod, time: t}, true
	if !t.IsZero() {
		w.setDate(t)
		it.period, current = w.period, w.current
	}
	if age := w.DeleteAfter; age > 0 && it.period.dated() && !it.period.ancient() && time.Since(t) > age {
		return it, fmt.Errorf("the record's time, %s, is older than the sink's delete_after", t.UTC().Format(time.RFC3339))
	}
	stem := it.system.stem
	if it.system.series == nil {
		known, queue, err := w.admission.classify(stem)
		if !known {
			it.Queue = queue
			return it, err
		}
		it.system.series = w.seriesOf(it.system)
	}
	if current || it.system.series.view.Load().hasIndex(*it.period) {
		it.Queue = stem + "-" + it.period.Name
	} else {
		it.Queue = stem + "-" + outliers
	}
	return it, nil
}

func (w *Writer) setDate(t time.Time) {
	year, month, day := t.In(w.Zone).Date()
	if date := [3]int{year, int(month), day}; date != w.date {
		period := w.Roll.periodOfDate(year, int(month), day, w.Zone)
		w.date, w.period, w.current = date, &period, period.current(time.Now())
	}
}

func (w *Writer) systemOf(name string) *system {
	if !w.perSystem() {
		name = ""
	}
	if known := w.systems[name]; known != nil {
		return known
	}
	s := &system{stem: w.stem(name)}
	if len(name) > 256 {
		s.name = strings.TrimSuffix(strings.TrimPrefix(s.stem, w.prefix), w.suffix) // as the stem spells it
		return s
	}
	if len(w.systems) >= maxCached {
		clear(w.systems)
	}
	s.name = strings.Clone(name) // otherwise the cache would keep the record's text alive
	w.systems[s.name] = s
	return s
}

func (w *Writer) seriesOf(sys *system) *series {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.series[sys.stem] == nil {
		w.series[sys.stem] = &series{Writer: w, stem: sys.stem, system: sys.name, newPeriods: map[string]Period{}}
		w.series[sys.stem].view.Store(new(view))
	}
	return w.series[sys.stem]
}

// Write is the bolt.Writer for items. Too many systems, a closed index and an
// invalid document are permanent errors. Any other error is blamed on the
// server or its set-up and counts as an outage, so the records are retried.
func (w *Writer) Write(ctx context.Context, items []Item) error {
	b := &batch{items: items}
	var outage error // an error that stops one new series from starting would stop the next too
	for _, at := range groupBy(b.all(), func(i int) string { return items[i].system.stem }) {
		sys := items[at[0]].system
		decided, err := w.admission.decided(sys.stem)
		if !decided && outage != nil {
			err = outage
		} else if !decided {
			err = w.admission.admit(ctx, sys.stem, func() error { return w.seriesOf(sys).start(ctx, b.periodsOf(at)) })
		}
		if err == nil {
			w.seriesOf(sys).store(ctx, b, at)
			continue
		}
		b.fail(err, at...)
		if !topology.IsPermanent(err) {
			outage = err
		}
	}
	if slices.ContainsFunc(b.errs, func(err error) bool { return err != nil }) {
		return b.errs
	}
	return nil
}
