// Package depot manages the binaries and files (blobs) of a nimbus or a supervisor. It fetches a needed blob from any
// nimbus that has it, and deletes blobs that have not been needed for a while.
//
// A blob's modification time records when it was last known to be needed. The grace period before deletion therefore
// survives a restart, and also protects an upload whose submission has not reached etcd yet.
package depot

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"github.com/topo/topo/internal/storage/blob"
)

const (
	// DefaultKeep is how long a blob is kept by default after it was last needed.
	DefaultKeep = 24 * time.Hour
	// DefaultKeepLogs is how long the log of a worker that has gone is kept by default after its last line.
	DefaultKeepLogs = 7 * 24 * time.Hour
)

// Dial returns a connection to the nimbus at an address.
type Dial func(addr string) (*grpc.ClientConn, error)

// Depot is a folder of blobs. It is safe for concurrent use.
type Depot struct {
	*blob.Store

	dir     string
	dial    Dial
	fetches singleflight.Group
	// sweeping keeps Claim from running between Sweep's check of a blob's age and its deletion.
	sweeping sync.Mutex
}

// Open opens the depot in dir. It uses dial to connect to nimbuses.
func Open(dir string, dial Dial) (*Depot, error) {
	store, err := blob.Open(dir)
	if err != nil {
		return nil, err
	}
	return &Depot{Store: store, dir: dir, dial: dial}, nil
}

// Claim reports whether the blob is present and intact, and restarts its grace period.
func (d *Depot) Claim(digest string) (bool, error) {
	d.sweeping.Lock()
	err := d.touch(digest, time.Now())
	d.sweeping.Unlock()
	if err != nil {
		return false, err
	}
	return d.Has(digest)
}

// Sweep deletes the blobs that are not needed, and were last needed more than keep before now. It returns their
// digests. Files that are not blobs are left alone.
func (d *Depot) Sweep(needed map[string]bool, now time.Time, keep time.Duration) (deleted []string, err error) {
	d.sweeping.Lock()
	defer d.sweeping.Unlock()
	entries, err := os.ReadDir(d.dir)
	for _, entry := range entries {
		digest := entry.Name()
		path, notBlob := d.Path(digest)
		switch {
		case notBlob != nil:
		case needed[digest]:
			err = errors.Join(err, d.touch(digest, now))
		case Stale(entry, now, keep):
			if e := os.Remove(path); e != nil {
				err = errors.Join(err, e)
			} else {
				deleted = append(deleted, digest)
			}
		}
	}
	return deleted, err
}

func (d *Depot) touch(digest string, now time.Time) error {
	path, err := d.Path(digest)
	if err == nil {
		err = os.Chtimes(path, time.Time{}, now)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Stale reports whether entry is a regular file that was last modified more than keep before now.
func Stale(entry fs.DirEntry, now time.Time, keep time.Duration) bool {
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && now.Sub(info.ModTime()) > keep
}

// SweepEvery returns how often to sweep so that a blob is deleted soon after keep has passed.
func SweepEvery(keep time.Duration) time.Duration { return min(max(keep/10, time.Second), time.Hour) }
