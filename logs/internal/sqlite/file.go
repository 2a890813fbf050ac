package sqlite

// SQLite keeps writing to a file that has been removed or moved, and reports
// success. So a writer remembers which files it opened, and compares them with
// the files now at the path.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// ErrMoved is in the error of a write to a file that is no longer at its path. Close the Store, and create another.
var ErrMoved = errors.New("it has been removed, moved or replaced")

// The endings of the write-ahead log's name, and of its index's.
const walSuffix, shmSuffix = "-wal", "-shm"

// fileNamesMu keeps one Store from removing the write-ahead log that another
// has just created.
var fileNamesMu sync.Mutex

// makePrivate creates the file and its folders, if they are missing, with
// access for their owner only. SQLite gives its other files the same mode.
func makePrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return fmt.Errorf("make the folder of the SQLite file: %w", err)
	}
	// A file that exists is not opened, since closing it would drop the locks that SQLite holds for this process.
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("make the SQLite file: %w", err)
	}
	return file.Close()
}

// openFiles is the files that a writer has open.
type openFiles struct {
	target string                 // the path, without links
	infos  map[string]fs.FileInfo // by the names that they had
}

func statFiles(path, journal string) (f openFiles, err error) {
	if f.target, err = filepath.EvalSymlinks(path); err != nil {
		return f, err
	}
	f.infos = map[string]fs.FileInfo{}
	names := []string{path}
	if journal == writeAhead {
		names = append(names, f.target+walSuffix, f.target+shmSuffix)
	}
	for _, name := range names {
		if f.infos[name], err = os.Stat(name); err != nil {
			return openFiles{}, err
		}
	}
	return f, nil
}

func (f openFiles) inPlace(name string) bool {
	info, err := os.Stat(name)
	return err == nil && os.SameFile(info, f.infos[name])
}

// CheckInPlace returns ErrMoved if the files that the Store writes to are no
// longer at its path.
func (s *Store) CheckInPlace() error {
	moved := s.emptied()
	for name := range s.files.infos {
		moved = moved || !s.files.inPlace(name)
	}
	if moved {
		return s.wrap(ErrMoved)
	}
	return nil
}

// emptied reports whether the file has been cut to nothing, as logrotate's copytruncate does.
func (s *Store) emptied() bool {
	info, err := os.Stat(s.path)
	return err == nil && info.Size() == 0 && os.SameFile(info, s.files.infos[s.path])
}

// closeMoved closes a file that is no longer at its path. The newest rows are
// in the write-ahead log, which still has its old name and which a new file at
// the path would discard. So they are first copied into the moved file.
func (s *Store) closeMoved() error {
	fileNamesMu.Lock()
	defer fileNamesMu.Unlock()
	var copyErr, err error
	if s.emptied() { // applying the log to the empty file would produce a damaged database
		copyErr, err = errors.New("the file was emptied"), os.Remove(s.files.target)
	} else {
		copyErr = s.truncateLog(context.Background())
	}
	wal, shm := s.files.target+walSuffix, s.files.target+shmSuffix
	switch {
	case !s.files.inPlace(wal):
	case copyErr == nil:
		err = os.Remove(wal)
	case !s.files.inPlace(s.path):
		aside := fmt.Sprintf("%s.%d", wal, time.Now().UnixMilli())
		err = errors.Join(err, os.Rename(wal, aside), fmt.Errorf("the old file lacks its newest rows (%w): to get them, "+
			"give %s that file's name with %s at the end", copyErr, aside, walSuffix))
	}
	if s.files.inPlace(shm) && !s.files.inPlace(wal) {
		err = errors.Join(err, os.Remove(shm))
	}
	return errors.Join(err, s.db.Close())
}

// truncateLog copies the write-ahead log into the file, and empties it.
func (s *Store) truncateLog(ctx context.Context) error {
	var busy, pages, copied int
	if err := s.db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &pages, &copied); err != nil {
		return err
	}
	if busy != 0 {
		return errors.New("another program is still reading it")
	}
	return nil
}

// Scrub leaves no deleted or overwritten text in the file or its write-ahead
// log. It rebuilds the file, because older pages may hold stray copies of rows,
// and needs disk space for a second copy meanwhile.
func (s *Store) Scrub(ctx context.Context) error {
	if _, err := s.db.ExecContext(ctx, "VACUUM"); err != nil {
		return s.wrap(err)
	}
	return s.wrap(s.truncateLog(ctx))
}
