package sink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/sqlite"
	"github.com/topo/topo/topology"
)

// ttlSubject is the subject of a sink's problem with retention.
const ttlSubject = "ttl"

// retentionEvery is how often a sink applies its ttl.
const retentionEvery = time.Minute

// A sqliteWriter is written to by one goroutine at a time. In the background it deletes the expired rows, and checks
// that the file is still at its path.
type sqliteWriter struct {
	SQLiteFile
	task topology.Task

	mu       sync.Mutex
	store    *sqlite.Store // nil from the loss of a file until the next write
	existing []string      // the file's tables, as last listed or made
	listedAt time.Time

	open       context.Context // ends when the writer closes
	stop       context.CancelFunc
	background sync.WaitGroup
}

// newWriter opens or creates the file, and starts the writer's background work.
func (f *SQLiteFile) newWriter(ctx context.Context, task topology.Task) (*sqliteWriter, error) {
	store, err := sqlite.Create(ctx, f.path, f.owner)
	if sqlite.IsOutage(err) {
		return nil, topology.Unavailable(err)
	} else if err != nil {
		return nil, err
	}
	w := &sqliteWriter{SQLiteFile: *f, task: task, store: store}
	w.open, w.stop = context.WithCancel(context.Background())
	w.background.Go(w.watch)
	if f.owner.TTL > 0 {
		w.background.Go(func() { w.keepExpiring(ctx) })
	}
	return w, nil
}

// Write stores rows that all belong in one table. If the file has been moved, it writes to a new file at the path.
func (w *sqliteWriter) Write(ctx context.Context, rows []layout.Row) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.write(ctx, rows)
	if errors.Is(err, sqlite.ErrMoved) {
		w.closeIfMoved()
		err = w.write(ctx, rows)
	}
	switch {
	case topology.IsPermanent(err):
		return bolt.ItemErrors(slices.Repeat([]error{err}, len(rows)))
	case w.store == nil || sqlite.IsOutage(err):
		return bolt.StoreDown(err)
	}
	return topology.Unavailable(err) // each row has been checked, so the fault is the table's
}

func (w *sqliteWriter) write(ctx context.Context, rows []layout.Row) (err error) {
	if w.store == nil {
		if w.store, err = sqlite.Create(ctx, w.path, w.owner); err != nil {
			return err
		}
	}
	table := rows[0].Table
	// At max_tables, many rows are refused in a row, and a list of tables that is two seconds old will do for those.
	if !slices.Contains(w.existing, table) && (time.Since(w.listedAt) > 2*time.Second || w.tables.Admit(table, w.existing) == nil) {
		if w.existing, err = w.store.Tables(ctx); err != nil {
			return err
		}
		w.listedAt = time.Now()
	}
	if slices.Contains(w.existing, table) {
		return w.store.Write(ctx, rows)
	}
	if err := w.tables.Admit(table, w.existing); err != nil {
		return topology.Permanent(err)
	}
	if err := w.store.Write(ctx, rows); err != nil {
		return err
	}
	w.existing = append(w.existing, table)
	return nil
}

// watch closes a file that is moved while the sink is idle, so that the moved file is complete at once.
func (w *sqliteWriter) watch() {
	for wait.Sleep(w.open, time.Second) {
		w.mu.Lock()
		w.closeIfMoved()
		w.mu.Unlock()
	}
}

func (w *sqliteWriter) closeIfMoved() {
	if w.store == nil || w.store.CheckInPlace() == nil {
		return
	}
	log := w.task.Logger().With("path", w.path)
	log.Warn("the SQLite file has been removed, moved or replaced; new rows go to the file that is at its path, or to a new one")
	if err := w.store.Close(); err != nil {
		log.Warn("closing the old SQLite file", "error", err)
	}
	w.store, w.existing, w.listedAt = nil, nil, time.Time{}
}

func (w *sqliteWriter) keepExpiring(ctx context.Context) {
	var claimed *sqlite.Store // the file in which the sink has claimed its rows
	for more := true; more; more = wait.Sleep(w.open, retentionEvery) {
		w.mu.Lock()
		store := w.store
		w.mu.Unlock()
		if store == nil {
			continue
		}
		holding, err := w.expire(ctx, store, store != claimed)
		if err == nil {
			claimed = store
			err = errors.Join(w.checkOverdue(ctx, store), w.explain(holding))
		}
		if store.CheckInPlace() == nil {
			w.task.SetProblem(ttlSubject, err)
		}
	}
}

// expire deletes the expired rows, and returns the claims that keep rows past the ttl. It also visits tables that no
// longer fit the sink's template, since the sink may own rows in them.
func (w *sqliteWriter) expire(ctx context.Context, store *sqlite.Store, claim bool) (map[int64]retention.Claim, error) {
	holding := map[int64]retention.Claim{}
	names, err := store.Tables(ctx)
	for _, table := range names {
		if claim && w.tables.Fits(table) {
			err = errors.Join(err, store.Claim(ctx, table))
		}
		if w.tables.Fits(table) {
			err = errors.Join(err, store.ExpireUnowned(ctx, table))
		}
		found, failure := store.Expire(ctx, table)
		maps.Copy(holding, found)
		err = errors.Join(err, failure)
	}
	return holding, err
}

// explain returns a problem for each claim that keeps rows past the ttl, with the SQL that would shorten the claim.
func (f *SQLiteFile) explain(holding map[int64]retention.Claim) error {
	var problems []error
	for _, id := range slices.Sorted(maps.Keys(holding)) {
		problems = append(problems, fmt.Errorf("rows past the ttl are kept %s, because %s wrote them; "+
			"if it no longer needs them, run this on %s: %s", describeTTL(holding[id].Delete), f.owner.Describe(holding[id].Signature),
			f.path, sqlite.ShortenStatement(id, f.owner.TTL)))
	}
	return firstFew(problems)
}

// checkOverdue returns a problem for each table with rows past the ttl that name no sink and may be this sink's. The
// sink cannot claim such rows by itself, so the problem has the SQL that does.
func (f *SQLiteFile) checkOverdue(ctx context.Context, store *sqlite.Store) error {
	if f.owner.TTL == 0 {
		return nil
	}
	names, err := store.Tables(ctx)
	if err != nil {
		return err
	}
	var problems []error
	for _, table := range slices.DeleteFunc(names, func(table string) bool { return !f.tables.Fits(table) }) {
		ttl, err := store.UnownedTTL(ctx, table)
		if err != nil {
			return err
		}
		if ttl == f.owner.TTL { // they expire all the same
			continue
		}
		rows, err := store.Overdue(ctx, table)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(rows, func(r layout.Row) bool { return f.authors.of(r) == perhapsThisSink }) {
			continue
		}
		statement, err := store.ClaimStatement(ctx, table)
		if err != nil {
			return err
		}
		advice := "run this on " + f.path + ": " + statement
		if statement == "" {
			advice = "start the pipeline, which then gives the SQL that hands them to this sink"
		}
		problems = append(problems, fmt.Errorf("table %s has rows past the ttl that name no sink, so they are kept; "+
			"if all such rows are this sink's, %s", table, advice))
	}
	return firstFew(problems)
}

// firstFew joins the problems of some tables, and counts the rest.
func firstFew(problems []error) error {
	const shown = 3
	if len(problems) > shown {
		problems = append(problems[:shown:shown], fmt.Errorf("%d more tables have such a problem", len(problems)-shown))
	}
	return errors.Join(problems...)
}

// Close lets a round of expiry finish. Otherwise a series of short runs would never free any space.
func (w *sqliteWriter) Close() error {
	w.stop()
	w.background.Wait()
	w.closeIfMoved()
	if w.store == nil {
		return nil
	}
	return w.store.Close()
}
