// Package sqlite keeps the log pipeline's tables and rows in one SQLite file.
//
// The file is in write-ahead mode, so other processes can read it while it is written.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the driver

	"github.com/topo/topo/logs/internal/layout"
)

// applicationID, in the file's header, says whose it is. The user_version beside it is layout.Version.
const applicationID = 0x546f706f // "Topo"

// Store is an open file. It is safe for concurrent use.
type Store struct {
	db   *sql.DB
	path string
	ttl  time.Duration // older rows are not seen, unless it is 0
	now  func() time.Time
}

// Open opens a file for reading. Rows stamped more than ttl ago are not seen, unless ttl is 0.
// If there is no file, the error is fs.ErrNotExist.
func Open(ctx context.Context, path string, ttl time.Duration) (*Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("nothing has been written to the SQLite file %s yet: %w", path, fs.ErrNotExist)
	}
	return open(ctx, path, ttl, "mode=ro")
}

// Create opens a file for writing and reading, and makes it and its folder if need be.
func Create(ctx context.Context, path string) (*Store, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, fmt.Errorf("make the folder of the SQLite file: %w", err)
	}
	// A write is acked when it returns, so each commit is synced.
	s, err := open(ctx, path, 0, "_txlock=immediate&_pragma=synchronous(full)&_pragma=cache_size(-16384)"+
		"&_pragma=journal_size_limit(67108864)&_pragma=wal_autocheckpoint(8192)")
	if err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(1)
	_, err = s.db.ExecContext(ctx, fmt.Sprintf(
		"PRAGMA journal_mode = wal; BEGIN IMMEDIATE; PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
		applicationID, layout.Version))
	if err != nil {
		return nil, errors.Join(s.wrap(err), s.Close())
	}
	return s, nil
}

func open(ctx context.Context, path string, ttl time.Duration, options string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(10000)&" + options}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, path: path, ttl: ttl, now: time.Now}
	if err := s.checkHeader(ctx); err != nil {
		return nil, errors.Join(s.wrap(err), s.Close())
	}
	return s, nil
}

func (s *Store) checkHeader(ctx context.Context) error {
	var id, found, objects int64
	err := s.db.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &found, &objects)
	switch {
	case err != nil:
		return err
	case id == 0 && objects == 0: // new
		return nil
	case id != applicationID:
		return errors.New("it is another program's database: give the sink a path of its own")
	}
	if err := layout.CheckVersion(found); err != nil {
		return fmt.Errorf("it was %w", err)
	}
	return nil
}

func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("SQLite file %s: %w", s.path, err)
}

// Close closes the file.
func (s *Store) Close() error { return s.wrap(s.db.Close()) }

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// maxCell is HBase's limit, so that both stores take the same records.
const maxCell = 10 << 20

// CheckRow returns why a row can never be stored, or nil.
func CheckRow(r layout.Row) error {
	if n := len(r.Key) + max(len(r.JSON), len(r.Raw)); n > maxCell {
		return fmt.Errorf("the record is too large: a cell of %d bytes with its key, and the limit is %d (10 MiB)",
			n, maxCell)
	}
	if strings.HasPrefix(r.Table, "sqlite_") {
		return fmt.Errorf("SQLite keeps the table name %s for itself: give the sink's table another prefix", r.Table)
	}
	return nil
}

// Write stores rows, all of one table, which it creates if need be. It replaces rows that have the same keys.
// Either all of them are durable when it returns, or none was written.
func (s *Store) Write(ctx context.Context, rows []layout.Row) error {
	return s.wrap(s.write(ctx, rows))
}

func (s *Store) write(ctx context.Context, rows []layout.Row) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	table := quote(rows[0].Table)
	_, err = tx.ExecContext(ctx, fmt.Sprintf(`
		CREATE TABLE IF NOT EXISTS %[1]s (row_key BLOB PRIMARY KEY, stamp INTEGER NOT NULL, json TEXT NOT NULL, raw BLOB);
		CREATE INDEX IF NOT EXISTS %[2]s ON %[1]s (stamp)`, table, quote(rows[0].Table+" by stamp")))
	if err != nil {
		return err
	}
	insert, err := tx.PrepareContext(ctx, "INSERT OR REPLACE INTO "+table+
		" (row_key, stamp, json, raw) VALUES (?, ?, CAST(? AS TEXT), nullif(?, x''))")
	if err != nil {
		return err
	}
	defer insert.Close()
	now := s.now().UnixMilli()
	// The transaction already ends with ctx. Watching it for each row as well would start a goroutine for each.
	unwatched := context.WithoutCancel(ctx)
	for _, r := range rows {
		if _, err := insert.ExecContext(unwatched, r.Key, max(now, r.Time.UnixMilli()), r.JSON, r.Raw); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// Tables returns the names of all tables, in order.
func (s *Store) Tables(ctx context.Context) ([]string, error) {
	var names sql.NullString
	err := s.db.QueryRowContext(ctx, `SELECT group_concat(name, char(10) ORDER BY name) FROM sqlite_schema
		WHERE type = 'table' AND EXISTS (SELECT 1 FROM pragma_table_info(sqlite_schema.name) c WHERE c.name = 'row_key')`).
		Scan(&names)
	return strings.Fields(names.String), s.wrap(err)
}

// Scan yields the rows that spec selects. An error ends the sequence.
func (s *Store) Scan(ctx context.Context, spec layout.Scan) iter.Seq2[layout.Row, error] {
	return func(yield func(layout.Row, error) bool) {
		if err := s.scan(ctx, spec, yield); err != nil {
			yield(layout.Row{}, s.wrap(err))
		}
	}
}

func (s *Store) scan(ctx context.Context, spec layout.Scan, yield func(layout.Row, error) bool) error {
	columns, conditions, args := "row_key, stamp, json, raw", "1", []any{}
	if spec.KeysOnly {
		columns = "row_key, stamp, NULL, NULL"
	}
	if spec.Start != nil {
		conditions, args = conditions+" AND row_key >= ?", append(args, spec.Start)
	}
	if spec.Stop != nil {
		conditions, args = conditions+" AND row_key < ?", append(args, spec.Stop)
	}
	if s.ttl > 0 { // the plus sign keeps the planner on the index that gives the order
		conditions, args = conditions+" AND +stamp >= ?", append(args, s.now().Add(-s.ttl).UnixMilli())
	}
	rows, err := s.db.QueryContext(ctx,
		fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY row_key", columns, quote(spec.Table), conditions), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		r := layout.Row{Table: spec.Table}
		var stamp int64
		if err := rows.Scan(&r.Key, &stamp, &r.JSON, &r.Raw); err != nil {
			return err
		}
		r.Time = time.UnixMilli(stamp)
		if !yield(r, nil) {
			return nil
		}
	}
	return rows.Err()
}

// Expire deletes a table's rows that were stamped more than ttl ago, a few at a time so that writes go on.
func (s *Store) Expire(ctx context.Context, table string, ttl time.Duration) error {
	const step = 5000
	statement := fmt.Sprintf("DELETE FROM %[1]s WHERE rowid IN (SELECT rowid FROM %[1]s WHERE stamp < ? LIMIT %[2]d)",
		quote(table), step)
	for {
		result, err := s.db.ExecContext(ctx, statement, s.now().Add(-ttl).UnixMilli())
		if err != nil {
			return s.wrap(err)
		}
		if n, err := result.RowsAffected(); err != nil || n < step {
			return s.wrap(err)
		}
	}
}
