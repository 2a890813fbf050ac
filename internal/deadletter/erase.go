package deadletter

// A purge normally writes a new segment, for which a full disk has no room. In that case it overwrites the letters in
// place, with records of zeros that readers skip. Their space is freed when the segment is next rewritten.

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

func isErased(payload []byte) bool { return len(bytes.TrimLeft(payload, "\x00")) == 0 }

// eraseInPlace overwrites records of a segment. The caller holds the folder's lock. A crash can damage only the
// records that are being erased.
func eraseInPlace(dir string, name segmentName, records []span) error {
	// The backup assumes that a file with the same name and size is unchanged, so the segment needs a new name.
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
