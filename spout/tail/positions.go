package tail

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
	"github.com/topo/topo/internal/encoding/stored"
)

const positionsVersion = 1

// A position is the durable state of one file. This is a stored format.
type position struct {
	Origin  uint64 `json:"origin,string"`
	Pattern string `json:"pattern"` // the pattern that first matched the file
	Name    string `json:"name"`    // the path under which a pattern last matched it
	Path    string `json:"path"`    // where it was last seen, with links resolved

	Device   uint64      `json:"device"`
	Inode    uint64      `json:"inode"`
	Content  fingerprint `json:"content"`
	Modified time.Time   `json:"modified"`
	// Born is when the inode was created, in nanoseconds since 1970, if the file system says.
	Born int64 `json:"born,omitempty"`
	// Packed is the size on disk of an archive. All other sizes and offsets are of the bytes that it unpacks to.
	Packed int64 `json:"packed,omitempty"`
	// Rotated says that the file has left the path at which it was written.
	Rotated bool `json:"rotated,omitempty"`
	// Grew says that the file has grown since it was first found.
	Grew bool `json:"grew,omitempty"`

	// Every record before Offset has been acked.
	Offset int64 `json:"offset"`
	// Count is a lower bound on the number of records before Offset. A topology with state counts none.
	Count int64 `json:"count,omitempty"`
	// Seen is when the file was first found.
	Seen time.Time `json:"seen,omitzero"`
	// Segments cover, in order, everything that may have been emitted beyond Offset.
	Segments []segment `json:"stretches,omitempty"`

	// Skipped is where reading began, with StartAtEnd or Flume's positions.
	Skipped int64 `json:"skipped,omitempty"`
	// Losses are the ranges that were seen, but disappeared before they were read.
	Losses []Range `json:"losses,omitempty"`
	// Overrun says that rotation deleted the file, and perhaps later periods of its log, before their end could be seen.
	Overrun bool `json:"overrun,omitempty"`
	// Vanished says that the file was a growing log, and disappeared while the spout was stopped: see vanished.go.
	Vanished bool `json:"vanished,omitempty"`
	// Repeats are, in order, the bytes whose records were emitted under another origin: see edits.go.
	Repeats []Range `json:"repeats,omitempty"`

	// Truncated says that the inode holds something else now, and that a copy is being looked for.
	Truncated bool `json:"truncated,omitempty"`
	// Lost says that the search for the file has failed, and that its unread bytes have been reported.
	Lost bool `json:"lost,omitempty"`
	// Unmatched is the time since which no pattern has matched the file.
	Unmatched time.Time `json:"unmatched,omitzero"`
	// Vacated says that a scan has since found no file at all at the path of this live log.
	Vacated bool `json:"vacated,omitempty"`

	// The next three are set only in a topology with state: see resume.go.

	// Start is where the file is read from if a checkpoint does not have it.
	Start *int64 `json:"start,omitempty"`
	// Emitted is the end of the last record that had been read when the file was lost.
	Emitted int64 `json:"emitted,omitempty"`
	// Forgotten is as in tombstone.
	Forgotten forgotten `json:"forgotten,omitzero"`

	// Gone says that the file will not be seen again. It is kept only until its last record has been acked.
	Gone bool `json:"buried,omitempty"`
}

// A segment is a range of a file that is saved before its records are emitted. It fixes everything about them that
// could depend on when they are read, so that a replay gives the same records. A record belongs to the first segment
// whose End is at or after the end of the record's first line.
type segment struct {
	End  int64     `json:"end"`
	Time time.Time `json:"time"`
	Path string    `json:"path"`
	// Closed makes End the end of a line and of a record, whatever follows.
	Closed bool `json:"closed,omitempty"`
	// Paused ends the record before the line that is unfinished at End.
	Paused bool `json:"paused,omitempty"`
}

// segmentsEnd returns the offset up to which the segments reach.
func (p *position) segmentsEnd() int64 {
	if len(p.Segments) == 0 {
		return p.Offset
	}
	return p.Segments[len(p.Segments)-1].End
}

func (p *position) valid() bool {
	end := p.Offset
	for _, s := range p.Segments {
		if s.End < end {
			return false
		}
		end = s.End
	}
	return p.Origin != 0 && p.Offset >= 0 && (p.Start == nil || *p.Start >= 0) && p.Content.valid()
}

// A tombstone replaces a gone file once a checkpoint has all its records. It holds enough to tell that an older
// checkpoint lacks some of them.
type tombstone struct {
	Origin uint64 `json:"origin,string"`
	Name   string `json:"name"`
	End    int64  `json:"end"`
	// Start is as in position. A restore lets checkpoints forget the file, so it replaces Start with Forgotten.
	Start     *int64    `json:"start,omitempty"`
	Forgotten forgotten `json:"forgotten,omitzero"`
}

// forgotten says that checkpoints leave a gone file out from Generation on. An earlier checkpoint that does not list the
// file never had it, and so lacks Bytes of it.
type forgotten struct {
	Generation int64 `json:"generation"`
	Bytes      int64 `json:"bytes"`
}

type positionsFile struct {
	Version    int         `json:"version"`
	Files      []*position `json:"files"`
	Tombstones []tombstone `json:"gone,omitempty"`
	// StateID names the state that has counted the records before the offsets: see [topology.Task.CheckpointStore].
	StateID string `json:"state_id,omitempty"`
	// Lineage tells which checkpoints this position file belongs with: see lineage.go.
	Lineage lineage `json:"lineage,omitzero"`

	// History has the files that have been forgotten, oldest first.
	History []*position `json:"history,omitempty"`
	// Since has, for each pattern, the time after which a rotated file that it does not match is read: see rotated.go.
	Since map[string]time.Time `json:"since,omitempty"`
	// Began has, for each pattern, the time of its first scan: see backdated.go.
	Began map[string]time.Time `json:"began,omitempty"`
	// OldArchives has, for some folders, the time up to which archives are not read as files of their own.
	OldArchives map[string]time.Time `json:"old_archives,omitempty"`
	// SkippedFiles has the latest files that were too old to be read, oldest first: see skipped.go.
	SkippedFiles []skippedFile `json:"passed,omitempty"`
	// Destinations are those of [Handover].
	Destinations []string `json:"destinations,omitempty"`
}

// A store is the position file. A lock lets only one spout use it at a time.
type store struct {
	positionsFile
	path    string
	lock    *flock.Flock
	savedAt time.Time // as of the load, by the file system's clock; zero if nothing has ever been saved
}

var errLocked = errors.New("another reader is using these positions: stop it, or give this one its own data folder")

// storeIn returns the store in a folder, without locking it.
func storeIn(dir string) *store {
	return &store{path: filepath.Join(dir, "positions.json"), lock: flock.New(filepath.Join(dir, "positions.lock"))}
}

func (s *store) close() error { return s.lock.Unlock() }

// load reads the saved positions, if there are any. It refuses a damaged file, because to start afresh would give every
// file a new origin, and so store every line twice.
func (s *store) load() error {
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	info, statErr := os.Stat(s.path)
	if err = cmp.Or(err, statErr); err != nil {
		return fmt.Errorf("read the saved positions: %w", err)
	}
	file, err := decodePositions(data)
	if errors.Is(err, stored.ErrNewerVersion) {
		return fmt.Errorf("the position file %s was %w", s.path, err)
	} else if err != nil {
		return fmt.Errorf("the position file %s is damaged (%w): restore it, or delete it to start as on "+
			"the first run, which stores the lines that it reads again a second time", s.path, err)
	}
	s.positionsFile, s.savedAt = file, info.ModTime()
	return nil
}

// plainOnlyUntil returns when the positions were saved, if that was by a release which read no archives. The lines of
// the archives of that time were stored before they were compressed.
func (s *store) plainOnlyUntil() time.Time {
	if len(s.Since) > 0 {
		return time.Time{}
	}
	return s.savedAt
}

func decodePositions(data []byte) (file positionsFile, _ error) {
	switch err := json.Unmarshal(data, &file); {
	case file.Version > positionsVersion: // checked before err, since a newer format's members may have other types
		return file, stored.Newer(file.Version, positionsVersion)
	case err != nil:
		return file, err
	case file.Version < 1:
		return file, errors.New("it has no version")
	}
	origins := map[uint64]bool{}
	for i, p := range slices.Concat(file.Files, file.History) {
		if p == nil || !p.valid() || origins[p.Origin] {
			return file, fmt.Errorf("its entry number %d is impossible", i+1)
		}
		origins[p.Origin] = true
	}
	return file, nil
}

// save replaces the positions atomically. They are durable when it returns.
func (s *store) save(positions []*position) error {
	s.Version, s.Files = positionsVersion, positions
	data, err := json.Marshal(s.positionsFile)
	if err != nil {
		return err
	}
	if err := durable.WriteFile(s.path, append(data, '\n')); err != nil {
		return fmt.Errorf("save the positions: %w", err)
	}
	return nil
}
