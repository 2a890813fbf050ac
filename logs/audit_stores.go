package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/logs/internal/audit"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// readStores gives the auditor the dead letters, and then what each sink holds.
func (run *auditRun) readStores(ctx context.Context) error {
	for _, letters := range run.DeadLetters {
		if err := run.readLetters(letters); err != nil {
			return err
		}
	}
	if topic := run.config.DeadLetters; topic != nil {
		if err := run.readLetterTopic(ctx, topic); err != nil {
			return err
		}
	}
	for _, store := range run.stores {
		if err := store.sink.output.audit(ctx, store); err != nil {
			return fmt.Errorf("the sink %q: %w", store.sink.name, err)
		}
	}
	return nil
}

// readLetterTopic does not wait for a topic that cannot be read. It may not exist until there is a letter.
func (run *auditRun) readLetterTopic(ctx context.Context, topic *DeadLetterTopic) error {
	checking, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if err := topic.CheckReplay(checking); err != nil {
		run.noteUnreadLetters(err)
		return nil
	}
	return run.readLetters(topic.Letters(ctx, false, slog.New(slog.DiscardHandler)))
}

func (run *auditRun) noteUnreadLetters(err error) {
	run.letterProblems = append(run.letterProblems, fmt.Errorf("a record that is not stored may be a dead letter: %w", err))
}

func (run *auditRun) readLetters(letters iter.Seq2[topology.DeadLetter, error]) error {
	for l, err := range letters {
		if err != nil {
			run.noteUnreadLetters(err)
			continue
		}
		var r Record
		if l.Decode(&r) != nil || r.ID == "" {
			continue // a bolt of the user's own takes another type
		}
		run.Progress.Found.Add(1)
		for _, store := range run.stores {
			if !store.wouldHaveGot(l.Component, r.System) {
				continue
			}
			if err := run.auditor.Found(audit.Find{ID: r.ID, Time: r.Time, Sink: store.index, Letter: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

// An auditedStore takes what one sink holds. The sink also says there how it can come to lack a record.
//
// Sources that read one topic give its records the same ids. So each of them has a store of its own, which leaves out
// what is known to be the others'.
type auditedStore struct {
	audit.Sink
	run   *auditRun
	index int
	sink  *Sink

	rivals       []*Source // the sink's other sources that read the same topic
	rivalSystems []string  // the systems that only they give their records
}

func newAuditedStore(run *auditRun, index int, sink *Sink, source *Source, rivals []*Source) *auditedStore {
	s := &auditedStore{run: run, index: index, sink: sink, rivals: rivals}
	for _, rival := range rivals {
		if system := rival.onlySystem(); system != "" && system != source.onlySystem() {
			s.rivalSystems = append(s.rivalSystems, system)
		}
	}
	return s
}

// wouldHaveGot reports whether a record that is a dead letter of the component was on its way to the store.
func (s *auditedStore) wouldHaveGot(component, system string) bool {
	stage, _, _ := strings.Cut(component, ".")
	if sink, err := s.run.config.Sink(stage); err == nil && stage != "" {
		return sink == s.sink && !slices.Contains(s.rivalSystems, system)
	}
	source, err := s.run.config.Source(stage)
	return err != nil || slices.Contains(s.sink.from, source) && !slices.Contains(s.rivals, source)
}

func (s *auditedStore) add(id string, t time.Time, expiring bool) error {
	s.run.Progress.Found.Add(1)
	return s.run.auditor.Found(audit.Find{ID: id, Time: t, Sink: s.index, Expiring: expiring})
}

func (out *hbaseOutput) audit(ctx context.Context, to *auditedStore) error {
	return auditTables(ctx, out, out.ttl, to)
}

func (out *sqliteOutput) audit(ctx context.Context, to *auditedStore) error {
	err := auditTables(ctx, out, out.ttl, to)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a file that is gone holds no record
	}
	return err
}

// auditTables reads the keys of a sink's rows, which hold the records' ids and times.
func auditTables(ctx context.Context, out output, ttl time.Duration, to *auditedStore) error {
	if ttl > 0 {
		to.ExpiresInOrder = true
		to.MayHaveExpired = func(_, earliestArrival time.Time) bool { return time.Since(earliestArrival) >= ttl }
	}
	opened, err := out.open(ctx)
	if err != nil {
		return err
	}
	defer opened.Close()
	store := opened.(*tableArchive)
	tables, err := to.tablesIn(ctx, store)
	if err != nil {
		return err
	}
	// Several scans at once keep the server at work while this process takes in the keys.
	const scans = 4
	bounds := slices.Concat([][]byte{nil}, layout.SplitKeys(scans), [][]byte{nil})
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scans)
	for _, table := range tables {
		for i := range scans {
			spec := layout.Scan{Table: table, Start: bounds[i], Stop: bounds[i+1], KeysOnly: true}
			group.Go(func() error { return to.addRows(store.Scan(ctx, spec), ttl) })
		}
	}
	return group.Wait()
}

// tablesIn returns the tables that hold the store's records. A name alone may also fit another sink's template.
func (s *auditedStore) tablesIn(ctx context.Context, store *tableArchive) (own []string, _ error) {
	tables, err := store.candidates(ctx, nil)
	for _, table := range tables {
		if !store.tables.isNamed(table) {
			system, err := store.firstSystem(ctx, table)
			if err != nil {
				return nil, err
			}
			if system == "" || slices.Contains(s.rivalSystems, system) {
				continue
			}
		}
		own = append(own, table)
	}
	return own, err
}

func (s *auditedStore) addRows(rows iter.Seq2[layout.Row, error], ttl time.Duration) error {
	// Neighbours in a source are written a little apart, and their tables are read apart too.
	margin := min(ttl/10, time.Hour) + 2*time.Second
	for row, err := range rows {
		if err != nil {
			return err
		}
		t, id, ok := layout.SplitRowKey(row.Key)
		if !ok {
			continue
		}
		expiring := ttl > 0 && time.Since(row.Stamp)+time.Since(s.run.began)+margin >= ttl
		if err := s.add(id, t, expiring); err != nil {
			return err
		}
	}
	return nil
}

func (out *elasticOutput) audit(ctx context.Context, to *auditedStore) error {
	return out.withStore(func(store *search.Store) error {
		if store.DeleteAfter > 0 {
			to.MayHaveExpired = store.MayHaveExpired
		}
		indices, err := store.Indices(ctx)
		if err != nil {
			return err
		}
		var closed []search.Index
		for _, ix := range indices {
			if slices.Contains(to.rivalSystems, ix.System) {
				continue
			}
			if ix.Closed {
				closed = append(closed, ix)
				continue
			}
			for entry, err := range store.Entries(ctx, ix) {
				if err == nil {
					err = to.add(entry.ID, entry.Time, false)
				}
				if err != nil {
					return err
				}
			}
		}
		to.noteClosed(closed)
		return nil
	})
}

func (s *auditedStore) noteClosed(closed []search.Index) {
	var names []string
	for _, ix := range closed {
		if p := ix.Period; p.End.IsZero() || p.End.After(s.run.From) && (s.run.To.IsZero() || p.Start.Before(s.run.To)) {
			names = append(names, ix.Name)
		}
	}
	if len(names) == 0 {
		return
	}
	s.run.sinkProblems = append(s.run.sinkProblems,
		fmt.Errorf("the sink %q has closed indices, whose records count as unknown: %s", s.sink.name, abridged(names)))
	s.Unreadable = func(t time.Time) bool {
		return slices.ContainsFunc(closed, func(ix search.Index) bool {
			return t.IsZero() || ix.Period.End.IsZero() || !t.Before(ix.Period.Start) && t.Before(ix.Period.End)
		})
	}
}

// audit reads the ids in the headers of the sink's topics.
func (out *kafkaOutput) audit(ctx context.Context, to *auditedStore) error {
	cfg, err := out.reader()
	if err != nil {
		return err
	}
	logs, err := kafka.Logs(ctx, cfg)
	if err != nil {
		return err
	}
	oldest := make([]time.Time, len(logs))
	err = kafka.Scan(ctx, cfg, logs, func(i int, batch []kafka.Record) error {
		for _, m := range batch {
			if oldest[i].IsZero() {
				oldest[i] = m.Time
			}
			r := recordOfKafka(m)
			if adoptCarried(&r, &m) && !slices.Contains(to.rivalSystems, r.System) {
				if err := to.add(r.ID, r.Time, false); err != nil {
					return err
				}
			}
		}
		return nil
	})
	// Each partition loses its oldest records at a pace of its own, so their order in the source says nothing.
	var removedUntil time.Time
	for i, log := range logs {
		if until := cmp.Or(oldest[i], to.run.began); log.Earliest > 0 && until.After(removedUntil) {
			removedUntil = until
		}
	}
	to.MayHaveExpired = func(_, earliestArrival time.Time) bool { return earliestArrival.Before(removedUntil) }
	return err
}

// reader returns the settings that read what the sink has written. No offset is committed in their group.
func (out *kafkaOutput) reader() (kafka.Config, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return kafka.Config{}, err
	}
	cfg := kafka.Config{Brokers: s.Brokers, Pattern: s.topics.Pattern(), Group: "logtopology.audit", Properties: s.Properties}
	_, err = out.addFile(cfg.Properties, kafka.ReadProperties) // it warns of every producer's key, to no purpose
	return cfg, err
}
