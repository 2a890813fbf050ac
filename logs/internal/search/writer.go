package search

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/topology"
)

const (
	// trust is how long what the server has said about indices is relied on.
	trust = time.Minute
	// maxCached bounds each cache, since records can invent systems and times.
	maxCached = 4096
)

// Writer chooses the indices of one task's records, and makes each ready before it is written to.
type Writer struct {
	spec *Spec

	// Only Index uses these.
	stems  map[string]string // by system
	date   [3]int            // of the latest record
	period string            // of that date

	mu      sync.Mutex
	systems map[string]string    // by stem
	ready   map[string]time.Time // by index: when it was last seen to be the sink's

	// Set-up is serial, so that a task cannot overrun MaxSystems. It holds up no index that is ready.
	setUp     sync.Mutex
	installed map[string]bool // stems whose templates this writer has put in place
	series    map[string]bool // stems that have indices
	listed    time.Time       // when series was read
}

// NewWriter returns a writer for one task.
func (s *Spec) NewWriter() *Writer {
	return &Writer{
		spec: s, stems: map[string]string{}, systems: map[string]string{},
		ready: map[string]time.Time{}, installed: map[string]bool{},
	}
}

// Index returns the index of a record, or an error if it is too old to keep. One goroutine calls it.
func (w *Writer) Index(system string, t time.Time) (string, error) {
	if age := w.spec.DeleteAfter; age > 0 && !t.IsZero() && time.Since(t) > age {
		return "", fmt.Errorf("the record's time, %s, is older than the sink's delete_after", t.UTC().Format(time.RFC3339))
	}
	if t.IsZero() {
		return w.stemOf(system) + "-" + undated, nil
	}
	year, month, day := t.In(w.spec.Zone).Date()
	if date := [3]int{year, int(month), day}; date != w.date {
		w.date, w.period = date, w.spec.Roll.periodOfDate(year, int(month), day, w.spec.Zone).Name
	}
	return w.stemOf(system) + "-" + w.period, nil
}

func (w *Writer) stemOf(system string) string {
	stem, cached := w.stems[system]
	if cached {
		return stem
	}
	if stem = w.spec.stem(system); len(system) > 256 || !w.spec.perSystem() {
		return stem
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.stems) >= maxCached {
		clear(w.stems)
		clear(w.systems)
	}
	system = strings.Clone(system) // it is a part of the record's text
	w.stems[system], w.systems[stem] = stem, system
	return stem
}

// Prepare makes sure that an index exists and was made from the sink's template. It suits elastic.Config.Prepare.
// Too many systems is a permanent error. Anything else is the fault of the server or the set-up, and makes records wait.
func (w *Writer) Prepare(ctx context.Context, client *elastic.Client, index string) error {
	stem := index[:strings.LastIndexByte(index, '-')]
	w.mu.Lock()
	seen, system := w.ready[index], w.systems[stem]
	w.mu.Unlock()
	if time.Since(seen) < trust {
		return nil
	}
	if system == "" && w.spec.perSystem() {
		system = strings.TrimSuffix(strings.TrimPrefix(stem, w.spec.prefix), w.spec.suffix)
	}

	switch err := w.prepare(ctx, w.spec.On(client), index, stem, system); {
	case errors.Is(err, errTooManySystems):
		return topology.Permanent(err)
	case err != nil:
		// Only the text is kept, since the client may have marked a refusal of a request as permanent.
		return topology.Unavailable(errors.New(err.Error()))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.ready) >= maxCached {
		clear(w.ready)
	}
	w.ready[index] = time.Now()
	return nil
}

func (w *Writer) prepare(ctx context.Context, s *Store, index, stem, system string) error {
	w.setUp.Lock()
	defer w.setUp.Unlock()
	if err := w.admit(ctx, s, stem); err != nil {
		return err
	}
	_, exists, err := s.index(ctx, index)
	if err != nil {
		return err
	}
	if !exists || !w.installed[stem] {
		if err := s.install(ctx, stem, system); err != nil {
			return err
		}
		w.installed[stem] = true
	}
	if !exists {
		if err := s.create(ctx, index); err != nil {
			return err
		}
	}
	w.series[stem] = true
	return nil
}

var errTooManySystems = errors.New("raise max_systems, or list the systems")

func (w *Writer) admit(ctx context.Context, s *Store, stem string) error {
	// Other tasks add series too, so one is admitted only on a fresh count. A refusal can rest on an older one.
	catchall := s.stem(s.Catchall)
	count := func() int {
		if w.series[catchall] {
			return len(w.series) - 1
		}
		return len(w.series)
	}
	if !w.series[stem] && (count() < s.MaxSystems || time.Since(w.listed) > trust) {
		indices, err := s.Indices(ctx)
		if err != nil {
			return err
		}
		w.series, w.listed = map[string]bool{}, time.Now()
		for _, ix := range indices {
			w.series[ix.stem] = true
		}
	}
	if !w.series[stem] && stem != catchall && count() >= s.MaxSystems {
		return fmt.Errorf("no indices %s-* for this record's system: the sink has %d systems and its max_systems is %d; %w",
			stem, count(), s.MaxSystems, errTooManySystems)
	}
	return nil
}

// create makes an index rather than leave that to the first write, so that no record goes where no query would look.
func (s *Store) create(ctx context.Context, index string) error {
	err := s.client.Do(ctx, http.MethodPut, "/"+index, nil, nil)
	refusal, _ := errors.AsType[*elastic.Error](err)
	if err != nil && (refusal == nil || refusal.Type != "resource_already_exists_exception") {
		return fmt.Errorf("create the index %s: %w", index, err)
	}
	if _, ours, err := s.index(ctx, index); ours || err != nil {
		return err
	}
	return fmt.Errorf("the index %s was not made from this sink's template: it was there before, or another template "+
		"has a higher priority; remove that index and any such template, or give the sink another index", index)
}
