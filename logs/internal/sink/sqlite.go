package sink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/logs/internal/sqlite"
	"github.com/topo/topo/logs/internal/tablemap"
	"github.com/topo/topo/topology"
)

// SQLite is a sink's `sqlite`.
type SQLite struct {
	tablemap.Config
	sink *Sink
	Path conf.Text
}

func readSQLiteOutput(sink *Sink, m *conf.Map, systems record.Systems) Output {
	out := &SQLite{tablemap.ReadConfig(m, systems), sink, m.Need("path").Text("")}
	m.Close()
	conf.Validate(m, out.settings)
	return out
}

// sqliteSettings is a SQLite with its variables expanded.
type sqliteSettings struct {
	path   string
	tables *tablemap.Map
}

func (out *SQLite) settings(env *conf.Env) (s sqliteSettings, err error) {
	s.path = env.Expand(out.Path)
	if s.tables, err = out.Expand(env, strings.ToLower); err != nil { // SQLite's names ignore letter case
		return s, err
	}
	if err := sqlite.CheckRow(layout.Row{Table: s.tables.Of(record.OtherSystem)}); err != nil {
		return s, out.Template.Errorf("%v", err)
	}
	if s.path == "" {
		return s, out.Path.Errorf("the path is empty")
	}
	return s, source.CheckLocalPath(out.Path, s.path)
}

func (out *SQLite) place() string {
	s, _ := conf.Resolve(out.settings) // the path is all that matters
	return Absolute(s.path)
}

func (out *SQLite) location() (store, naming string) { return out.place(), out.Naming() }

// A SQLiteFile is a sink's file, with what retention needs to know of the sink.
type SQLiteFile struct {
	sqliteSettings
	owner   sqlite.Owner
	origins *attribution
	authors *authorship
	rows    *tablemap.RowMaker
}

// File expands the variables. Deployed is the result of deployedAs, or "" outside a topology.
func (out *SQLite) File(deployed string) (SQLiteFile, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return SQLiteFile{}, err
	}
	o, authors := out.sink.owner(deployed), newAuthorship(out.sink, s.tables)
	wrote := func(r layout.Row) []int {
		if authors.of(r) != thisSink {
			return nil
		}
		return o.inputsOfRow(r)
	}
	perhaps := func(r layout.Row) bool {
		verdict := authors.of(r)
		return verdict == perhapsThisSink || verdict == perhapsRelayed
	}
	owner := sqlite.Owner{Owner: o, TTL: out.TTL, Wrote: wrote, MayHaveWritten: perhaps}
	return SQLiteFile{s, owner, o.attribution, authors, s.tables.NewRowMaker()}, nil
}

// Row returns a record's row, or a permanent error.
func (f *SQLiteFile) Row(r *record.Record) (layout.Row, error) {
	inputs := f.origins.inputsOf(r) // before a list of systems can change the record
	row, err := f.rows.Row(r)
	if err != nil {
		return row, err
	}
	row.Inputs = inputs
	return row, topology.Permanent(sqlite.CheckRow(row))
}

// Bolt implements [Output]. The bolt has one task: a file takes one writer at a time, so more tasks would only wait for
// each other.
func (out *SQLite) Bolt(_ []topology.Option, hosts map[string]string) (BoltFactory, []topology.Option) {
	batches := bolt.BatchConfig[layout.Row]{
		MaxItems:    5000, // each batch costs a sync
		FlushAfter:  out.Flush,
		MaxWrites:   1,
		Destination: func(r layout.Row) string { return r.Table },
		Size:        layout.Row.Size,
	}
	return func(ctx context.Context, task topology.Task) (recordBolt, error) {
		file, err := out.File(deployedAs(task))
		if err != nil {
			return nil, err
		}
		row := func(r record.Record) (layout.Row, error) { return file.Row(&r) }
		return bolt.BatchOf(row, batches, file.newWriter)(ctx, task)
	}, []topology.Option{topology.OnHost(hosts), opaque.New[topology.Option](option.Private{ConfigKeys: map[string]string{}})}
}

// Check opens the file if there is one, and asks whether it, or the folder that would hold it, can be written.
func (out *SQLite) Check(ctx context.Context) error {
	s, err := out.File("")
	if err != nil {
		return err
	}
	if store, err := sqlite.Open(ctx, s.path, s.owner); err == nil {
		if err := errors.Join(s.checkOverdue(ctx, store), store.Close()); err != nil {
			return err
		}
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

// KeepsOrder implements [Output].
func (*SQLite) KeepsOrder() bool { return false }

// Readable implements [Output].
func (*SQLite) Readable() bool { return true }

func (out *SQLite) destination() []string { return []string{out.place()} }

// Open implements [Output].
func (out *SQLite) Open(ctx context.Context) (reader.Reader, error) {
	s, err := out.File("")
	if err != nil {
		return nil, err
	}
	store, err := sqlite.Open(ctx, s.path, s.owner)
	if err != nil {
		return nil, err
	}
	return reader.NewTables(store, s.tables), nil
}

// A sqliteRewriter is the Rewriter of a SQLite sink. It reads by one connection and writes by another.
type sqliteRewriter struct {
	*sqlite.Store
	writer *sqlite.Store
}

// OpenRewriter implements [Rewritable].
func (out *SQLite) OpenRewriter(ctx context.Context) (Rewriter, *tablemap.Map, error) {
	file, err := out.File("")
	if err != nil {
		return nil, nil, err
	}
	unexpiring := file.owner
	unexpiring.TTL = 0
	reader, err := sqlite.Open(ctx, file.path, unexpiring)
	if err != nil {
		return nil, nil, err
	}
	writer, err := sqlite.Create(ctx, file.path, file.owner)
	if err != nil {
		return nil, nil, errors.Join(err, reader.Close())
	}
	return sqliteRewriter{reader, writer}, file.tables, nil
}

func (w sqliteRewriter) Replace(ctx context.Context, rows []Replacement) error {
	written, deleted := plan(rows)
	for _, row := range written {
		if err := sqlite.CheckRow(row); err != nil {
			return err
		}
	}
	return w.writer.Replace(ctx, written, deleted)
}

// Close scrubs the file even if nothing was replaced, since an earlier run may have ended before it did.
func (w sqliteRewriter) Close() error {
	return errors.Join(w.Store.Close(), w.writer.Scrub(context.Background()), w.writer.Close())
}

// unlessMissing drops the error of a SQLite file that does not exist, since such a file holds no records.
func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
