package deadletter

// A purge writes a new segment, for which a full disk has no room. It then overwrites the letters where they are, with
// records of zeros that readers skip. Their space is freed when the segment is next rewritten.

import (
	"bytes"
	"errors"
	"os"
	"syscall"

	"github.com/topo/topo/internal/base/durable"
	"github.com/topo/topo/internal/storage/disk"
)

// A span is the place of a record in its segment.
type span struct{ from, to int64 }

func noRoom(err error) bool { return disk.IsFull(err) || errors.Is(err, syscall.EFBIG) }

func isBlank(payload []byte) bool { return len(bytes.TrimLeft(payload, "\x00")) == 0 }

// blank erases records of a segment. The caller holds the folder's lock. A crash can damage only those records.
func blank(dir string, name segmentName, records []span) error {
	// A backup takes a file of the same name and size for unchanged, so the segment gets another name.
	old := name.path(dir)
	name.start = max(name.start-1, 0)
	path := name.path(dir)
	if err := os.Rename(old, path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for _, r := range records {
		zeros := make([]byte, r.to-r.from-int64(frameBytes))
		if _, err = file.WriteAt(appendPayload(nil, name.marker, zeros), r.from); err != nil {
			break
		}
	}
	return errors.Join(err, file.Sync(), file.Close(), durable.SyncDir(dir))
}
