package logs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/sqlite"
	"github.com/topo/topo/topology"
)

// sqliteOutput is a sink's `sqlite`.
type sqliteOutput struct {
	tableSettings
	path conf.Text
}

func readSQLiteOutput(m *conf.Map, systems systemList) output {
	out := &sqliteOutput{readTableSettings(m, systems), m.Need("path").Text("")}
	m.Close()
	conf.Validate(m, out.settings)
	return out
}

// sqliteSettings is a sqliteOutput with its variables expanded.
type sqliteSettings struct {
	path   string
	tables *tables
}

func (out *sqliteOutput) settings(env *conf.Env) (s sqliteSettings, err error) {
	s.path = env.Expand(out.path)
	if s.tables, err = out.tables(env, strings.ToLower); err != nil { // SQLite's names ignore letter case
		return s, err
	}
	if err := sqlite.CheckRow(layout.Row{Table: s.tables.of(otherSystem)}); err != nil {
		return s, out.template.Errorf("%v", err)
	}
	if s.path == "" {
		return s, out.path.Errorf("the path is empty")
	}
	return s, checkLocalPath(out.path, s.path)
}

func (out *sqliteOutput) addBolt(t *topology.Topology, sink *Sink, in topology.Input[Record]) {
	// A file takes one writer at a time, so more tasks would only wait for each other.
	topology.AddBolt(t, sink.name, in, out.newBolt, topology.OnHost(sink.hosts))
}

func (out *sqliteOutput) newBolt(ctx context.Context, task topology.Task) (topology.Bolt[Record, topology.None], error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	batches := bolt.BatchConfig[layout.Row]{
		MaxItems:    5000, // each batch costs a sync
		FlushAfter:  out.flush,
		MaxWrites:   1,
		Destination: func(r layout.Row) string { return r.Table },
		Size:        layout.Row.Size,
	}
	rows := s.tables.rowMaker()
	convert := func(r Record) (layout.Row, error) {
		row, err := rows.row(r)
		if err != nil {
			return row, err
		}
		return row, topology.Permanent(sqlite.CheckRow(row))
	}
	return bolt.BatchOf(convert, batches, func(ctx context.Context, task topology.Task) (*sqliteWriter, error) {
		store, err := sqlite.Create(ctx, s.path)
		if err != nil {
			return nil, err
		}
		w := &sqliteWriter{store: store, tables: s.tables, ttl: out.ttl, admitted: map[string]bool{}}
		if w.stop = make(chan struct{}); out.ttl > 0 {
			w.expiry.Go(func() { w.keepExpiring(ctx, task) })
		}
		return w, nil
	})(ctx, task)
}

// check opens the file if there is one, and asks whether it, or the folder that would hold it, can be written.
func (out *sqliteOutput) check(ctx context.Context) error {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return err
	}
	if store, err := sqlite.Open(ctx, s.path, out.ttl); err == nil {
		_ = store.Close() // it was only read
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for path := s.path; ; path = filepath.Dir(path) {
		switch err := unix.Access(path, unix.W_OK); {
		case err == nil:
			return nil
		case !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path):
			return fmt.Errorf("cannot write to %s: %w", path, err)
		}
	}
}

func (out *sqliteOutput) open(ctx context.Context) (archive, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	store, err := sqlite.Open(ctx, s.path, out.ttl)
	if err != nil {
		return nil, err
	}
	return newTableArchive(store, s.tables), nil
}

// A sqliteWriter is written to by one goroutine at a time. With a time to live, another deletes the expired rows.
type sqliteWriter struct {
	store    *sqlite.Store
	tables   *tables
	ttl      time.Duration
	admitted map[string]bool

	stop   chan struct{}
	expiry sync.WaitGroup
}

func (w *sqliteWriter) Write(ctx context.Context, rows []layout.Row) error {
	table := rows[0].Table
	if !w.admitted[table] {
		existing, err := w.store.Tables(ctx)
		if err != nil {
			return topology.Unavailable(err)
		}
		if err := w.tables.admit(table, existing); err != nil && !slices.Contains(existing, table) {
			return bolt.ItemErrors(slices.Repeat([]error{topology.Permanent(err)}, len(rows)))
		}
	}
	// Each row has been checked, so a failure is the file's: a full disk, or another writer's lock.
	if err := w.store.Write(ctx, rows); err != nil {
		return topology.Unavailable(err)
	}
	w.admitted[table] = true
	return nil
}

func (w *sqliteWriter) keepExpiring(ctx context.Context, task topology.Task) {
	for {
		task.SetProblem("ttl", w.expire(ctx))
		select {
		case <-w.stop:
			return
		case <-time.After(time.Minute):
		}
	}
}

// expire leaves alone the tables of other sinks in the same file, which have their own times to live.
func (w *sqliteWriter) expire(ctx context.Context) error {
	own, err := newTableArchive(w.store, w.tables).ownTables(ctx)
	for _, table := range own {
		err = errors.Join(err, w.store.Expire(ctx, table, w.ttl))
	}
	return err
}

// Close lets a round of expiry finish, or runs that are all short would never free any space.
func (w *sqliteWriter) Close() error {
	close(w.stop)
	w.expiry.Wait()
	return w.store.Close()
}
