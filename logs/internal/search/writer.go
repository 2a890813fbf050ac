package search

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/topology"
)

const (
	// trust is how long what the server has said about indices is relied on.
	trust = time.Minute
	// maxCached bounds each cache, since records can invent systems.
	maxCached = 4096
)

// Writer stores the records of one task.
type Writer struct {
	*Store
	log    *slog.Logger
	census census

	// Only Item uses these.
	systems map[string]*system
	date    [3]int  // of the latest record
	period  *Period // of that date
	current bool    // whether that period was current then

	mu     sync.Mutex
	series map[string]*series // by stem; only those that were admitted
}

// A system is what Item keeps of one.
type system struct {
	name, stem string
	series     *series // nil until it is known to have indices
}

// An Item is a document on its way to an index.
type Item struct {
	ID     string
	Source []byte
	// Inputs has the places, among the owner's claims, of the inputs that may have given the record.
	Inputs []int
	// Queue names the items that are best written together. Their number is bounded, whatever systems and times the
	// records invent. It is the name of the item's index, if that is known.
	Queue string

	system *system
	period *Period
	time   time.Time
}

var undatedPeriod = Period{Name: undated}

// NewWriter returns a writer for one task.
func (s *Store) NewWriter(log *slog.Logger) *Writer {
	return &Writer{
		Store: s, log: log, census: census{store: s, newcomers: map[string]bool{}},
		systems: map[string]*system{}, series: map[string]*series{},
	}
}

// Item returns the item of a record, but for its ID, Source and Inputs. It fails if the record is too old to keep, or
// if its system is known to be one too many. One goroutine calls it.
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
		known, queue, err := w.census.classify(stem)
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
		s.name = w.Naming.systemOf(s.stem)
		return s
	}
	if len(w.systems) >= maxCached {
		clear(w.systems)
	}
	s.name = strings.Clone(name) // it is a part of the record's text
	w.systems[s.name] = s
	return s
}

func (w *Writer) seriesOf(of *system) *series {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.series[of.stem] == nil {
		w.series[of.stem] = newSeries(w, of.stem, of.name)
	}
	return w.series[of.stem]
}

// Write is the bolt.Writer of items. Too many systems, a closed index and a fault in a document are permanent errors.
// Anything else is the fault of the server or the set-up, and makes records wait.
func (w *Writer) Write(ctx context.Context, items []Item) error {
	b := &batch{items: items}
	var stuck error // what has kept one new series from starting would keep the next too
	for _, at := range groupBy(b.all(), func(i int) string { return items[i].system.stem }) {
		of := items[at[0]].system
		settled, err := w.census.settled(of.stem)
		if !settled && stuck != nil {
			err = stuck
		} else if !settled {
			err = w.census.admit(ctx, of.stem, func() error { return w.seriesOf(of).start(ctx, b.periodsOf(at)) })
		}
		if err == nil {
			w.seriesOf(of).store(ctx, b, at)
			continue
		}
		b.fail(err, at...)
		if !topology.IsPermanent(err) {
			stuck = err
		}
	}
	return b.result()
}
