package sink

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/logs/internal/audit"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/spout/kafka"
)

// An AuditTarget takes the records that an audit finds in one sink. In the embedded Sink, the output also describes how
// it can come to lack a record, such as by expiry.
type AuditTarget struct {
	audit.Sink
	// From and To are the audit's period, and Began is when the audit began.
	From, To, Began time.Time
	// ExcludedSystems are the systems whose records belong to another target.
	ExcludedSystems []string
	// Add takes one stored record. Expiring reports that the record is about to expire, so that its neighbours in the
	// source may be gone already.
	Add func(id string, t time.Time, expiring bool) error
	// Closed is set to the closed indices of the period, whose records cannot be read.
	Closed []string
}

// Audit reads the keys of the tables' rows.
func (out *HBase) Audit(ctx context.Context, to *AuditTarget) error {
	return auditTables(ctx, out, out.TTL, to)
}

// Audit reads the keys of the file's rows.
func (out *SQLite) Audit(ctx context.Context, to *AuditTarget) error {
	return unlessMissing(auditTables(ctx, out, out.TTL, to))
}

// auditTables reads the keys of a sink's rows, which hold the records' ids and times.
func auditTables(ctx context.Context, out Output, ttl time.Duration, to *AuditTarget) error {
	if ttl > 0 {
		to.ExpiresInOrder = true
		to.MayHaveExpired = func(_, earliestArrival time.Time) bool { return time.Since(earliestArrival) >= ttl }
	}
	opened, err := out.Open(ctx)
	if err != nil {
		return err
	}
	defer opened.Close()
	store := opened.(*reader.Tables)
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

// tablesIn returns the tables that hold the target's records. It looks at each table's first record, since a table's
// name may also fit another sink's template.
func (s *AuditTarget) tablesIn(ctx context.Context, store *reader.Tables) (own []string, _ error) {
	tables, err := store.Candidates(ctx, nil)
	for _, table := range tables {
		if !store.Names.IsNamed[table] {
			system, err := store.FirstSystem(ctx, table)
			if err != nil {
				return nil, err
			}
			if system == "" || slices.Contains(s.ExcludedSystems, system) {
				continue
			}
		}
		own = append(own, table)
	}
	return own, err
}

func (s *AuditTarget) addRows(rows iter.Seq2[layout.Row, error], ttl time.Duration) error {
	// The margin allows for neighbours in a source being written at slightly different times, and for their tables
	// being read at different times.
	margin := min(ttl/10, time.Hour) + 2*time.Second
	for row, err := range rows {
		if err != nil {
			return err
		}
		t, id, ok := layout.SplitRowKey(row.Key)
		if !ok {
			continue
		}
		expiring := ttl > 0 && time.Since(row.Stamp)+time.Since(s.Began)+margin >= ttl
		if err := s.Add(id, t, expiring); err != nil {
			return err
		}
	}
	return nil
}

// Audit reads the ids and times of the documents in the open indices.
func (out *Elastic) Audit(ctx context.Context, to *AuditTarget) error {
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
			if slices.Contains(to.ExcludedSystems, ix.System) {
				continue
			}
			if ix.Closed {
				closed = append(closed, ix)
				continue
			}
			if err := store.EachEntry(ctx, ix, func(id string, t time.Time) error { return to.Add(id, t, false) }); err != nil {
				return err
			}
		}
		to.noteClosed(closed)
		return nil
	})
}

func (s *AuditTarget) noteClosed(closed []search.Index) {
	for _, ix := range closed {
		if p := ix.Period; p.End.IsZero() || p.End.After(s.From) && (s.To.IsZero() || p.Start.Before(s.To)) {
			s.Closed = append(s.Closed, ix.Name)
		}
	}
	if len(s.Closed) == 0 {
		return
	}
	s.Unreadable = func(t time.Time) bool {
		return slices.ContainsFunc(closed, func(ix search.Index) bool {
			return t.IsZero() || ix.Period.End.IsZero() || !t.Before(ix.Period.Start) && t.Before(ix.Period.End)
		})
	}
}

// Audit reads the ids in the headers of the sink's topics.
func (out *Kafka) Audit(ctx context.Context, to *AuditTarget) error {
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
			r := kafkaio.ToRecord(m)
			if kafkaio.AdoptCarried(&r, &m) && !slices.Contains(to.ExcludedSystems, r.System) {
				if err := to.Add(r.ID, r.Time, false); err != nil {
					return err
				}
			}
		}
		return nil
	})
	// Kafka removes each partition's oldest records at its own pace, so the records do not expire in the order of their
	// source.
	var removedUntil time.Time
	for i, log := range logs {
		if until := cmp.Or(oldest[i], to.Began); log.Earliest > 0 && until.After(removedUntil) {
			removedUntil = until
		}
	}
	to.MayHaveExpired = func(_, earliestArrival time.Time) bool { return earliestArrival.Before(removedUntil) }
	return err
}

// reader returns the settings that read what the sink has written. No offset is committed in their group.
func (out *Kafka) reader() (kafka.Config, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return kafka.Config{}, err
	}
	cfg := kafka.Config{Brokers: s.Brokers, Pattern: s.Topics.Pattern(), Group: "logtopology.audit", Properties: s.Properties}
	_, err = out.AddFile(cfg.Properties, kafka.ReadProperties) // it would warn about each property of a producer
	return cfg, err
}
