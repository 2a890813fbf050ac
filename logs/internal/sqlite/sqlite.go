// Package sqlite keeps the log pipeline's tables and rows in one SQLite file.
//
// The file is in write-ahead mode, so other processes can read it while it is written. On a network file
// system it has a rollback journal instead.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/topo/topo/logs/internal/layout"
)

// applicationID, in the file's header, marks the file as Topo's. The
// user_version beside it is layout.Version.
const applicationID = 0x546f706f // "Topo"

// Store is an open file. It is safe for concurrent use.
type Store struct {
	db    *sql.DB
	path  string
	files openFiles // empty for a read-only Store
	owner Owner
	ids   []int64 // the id of the owner's claim for each input; empty for a read-only Store
	now   func() time.Time

	examined map[string]position // by table: the last row that ExpireUnowned has read
}

// Open opens a file for reading. If there is none, the error is fs.ErrNotExist.
func Open(ctx context.Context, path string, owner Owner) (*Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("nothing has been written to the SQLite file %s yet: %w", path, fs.ErrNotExist)
	}
	if err := mountOf(path).checkReadable(path); err != nil {
		return nil, err
	}
	return open(ctx, path, owner, "mode=ro")
}

// Create opens a file for writing and reading. It creates the file and its
// folder if necessary, with access for their owner only.
func Create(ctx context.Context, path string, owner Owner) (*Store, error) {
	return createOn(ctx, path, owner, mountOf)
}

func createOn(ctx context.Context, path string, owner Owner, mountOf func(path string) mount) (*Store, error) {
	fileNamesMu.Lock()
	defer fileNamesMu.Unlock()
	if err := makePrivate(path); err != nil {
		return nil, err
	}
	journal, err := mountOf(path).journalMode(path)
	if err != nil {
		return nil, err
	}
	// A write is acked when it returns, so each commit is synced.
	s, err := open(ctx, path, owner, "mode=rw&_txlock=immediate&_pragma=synchronous(full)&_pragma=cache_size(-16384)"+
		"&_pragma=journal_size_limit(67108864)&_pragma=wal_autocheckpoint(8192)&_pragma=secure_delete(on)")
	if err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(1)
	if err := s.prepare(ctx, journal); err != nil {
		return nil, errors.Join(s.wrap(err), s.Close())
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context, journal string) error {
	if _, err := s.db.ExecContext(ctx, "PRAGMA journal_mode = "+journal); err != nil {
		return err
	}
	err := s.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, layout.Version))
		if err != nil {
			return err
		}
		return s.register(ctx, tx)
	})
	if err != nil {
		return err
	}
	s.files, err = statFiles(s.path, journal)
	return err
}

func (s *Store) transact(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// IsOutage reports whether err affects the whole file and may be temporary: a
// full or failing disk, or another writer's lock.
func IsOutage(err error) bool {
	if e, ok := errors.AsType[*driver.Error](err); ok {
		const primary = 0xff // the part of an extended code
		return slices.Contains([]int{codes.SQLITE_FULL, codes.SQLITE_IOERR, codes.SQLITE_BUSY}, e.Code()&primary)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func open(ctx context.Context, path string, owner Owner, options string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(10000)&" + options}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, path: path, owner: owner, now: time.Now, examined: map[string]position{}}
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

// Close closes the file. If the file has been moved, it still gets all the rows
// that were written to it.
func (s *Store) Close() error {
	if s.CheckInPlace() != nil {
		return s.wrap(s.closeMoved())
	}
	return s.wrap(s.db.Close())
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
