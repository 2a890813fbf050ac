package logs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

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

func (out *sqliteOutput) place() string {
	s, _ := conf.Resolve(out.settings) // the path is all that matters
	return absolute(s.path)
}

func (out *sqliteOutput) location() (store, naming string) { return out.place(), out.naming() }

// A sqliteFile is a sink's file, with what retention needs to know of the sink.
type sqliteFile struct {
	sqliteSettings
	owner   sqlite.Owner
	origins *attribution
	authors *authorship
}

func (out *sqliteOutput) file(deployed string) (sqliteFile, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return sqliteFile{}, err
	}
	o, authors := out.sink.owner(deployed), newAuthorship(out.sink, s.tables)
	wrote := func(r layout.Row) []int {
		if authors.of(r) != thisSink {
			return nil
		}
		return o.inputsOfRow(r)
	}
	return sqliteFile{s, sqlite.Owner{Owner: o, TTL: out.ttl, Wrote: wrote}, o.attribution, authors}, nil
}

// row returns a record's row, or a permanent error.
func (f *sqliteFile) row(rows *rowMaker, r Record) (layout.Row, error) {
	row, err := rows.row(r)
	if err != nil {
		return row, err
	}
	row.Inputs = f.origins.inputsOf(&r)
	return row, topology.Permanent(sqlite.CheckRow(row))
}

func (out *sqliteOutput) addBolt(t *topology.Topology, sink *Sink, in topology.Input[Record]) {
	// A file takes one writer at a time, so more tasks would only wait for each other.
	topology.AddBolt(t, sink.name, in, out.newBolt, topology.OnHost(sink.hosts), topology.Configured(nil))
}

func (out *sqliteOutput) newBolt(ctx context.Context, task topology.Task) (topology.Bolt[Record, topology.None], error) {
	s, err := out.file(deployedAs(task))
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
	convert := func(r Record) (layout.Row, error) { return s.row(rows, r) }
	return bolt.BatchOf(convert, batches, func(ctx context.Context, task topology.Task) (*sqliteWriter, error) {
		return newSQLiteWriter(ctx, task, s)
	})(ctx, task)
}

// check opens the file if there is one, and asks whether it, or the folder that would hold it, can be written.
func (out *sqliteOutput) check(ctx context.Context) error {
	s, err := out.file("")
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

func (out *sqliteOutput) open(ctx context.Context) (archive, error) {
	s, err := out.file("")
	if err != nil {
		return nil, err
	}
	store, err := sqlite.Open(ctx, s.path, s.owner)
	if err != nil {
		return nil, err
	}
	return newTableArchive(store, s.tables), nil
}

// A sqliteRewriter is a rewriter. It reads by one connection and writes by another.
type sqliteRewriter struct {
	*sqlite.Store
	writer *sqlite.Store
}

func (out *sqliteOutput) openRewriter(ctx context.Context) (rewriter, *tables, error) {
	file, err := out.file("")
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

func (w sqliteRewriter) replace(ctx context.Context, rows []replacement) error {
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
