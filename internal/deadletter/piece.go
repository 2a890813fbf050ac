package deadletter

// The names of the objects in a backup. docs/reference/stored-formats.md lists them.

import (
	"bytes"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const (
	pieceSuffix    = ".piece"
	takenSuffix    = ".taken"
	timelineSuffix = ".timeline"
)

const (
	storedFolder = iota
	queuedFolder
	replayedFolder
)

// folders lists the folders of a store that are backed up, in the order in which letters pass through them.
var folders = []struct {
	name string
	in   func(dir string) string
}{
	storedFolder:   {"stored", func(dir string) string { return dir }},
	queuedFolder:   {"queued", QueueDir},
	replayedFolder: {"replayed", ReplayedDir},
}

// A generation is one version of a segment: a rewrite keeps the segment's name, but makes a new inode. The content of
// a generation only grows.
type generation struct {
	folder  int // an index into folders
	segment segmentName
	inode   uint64
}

// A piece is an object that holds the bytes of a generation between the offsets from and to. Both offsets are
// boundaries between records.
type piece struct {
	owner, host string
	generation
	from, to int64
}

func (p piece) String() string {
	return fmt.Sprintf("%s_%s_%s_%x_%d_%d_%s%s", p.owner, folders[p.folder].name,
		strings.TrimSuffix(p.segment.String(), suffix), p.inode, p.from, p.to, url.PathEscape(p.host), pieceSuffix)
}

// scan calls f with each readable letter in data, the piece's content, and stops at f's first error. damage reports a
// part of the piece that is unreadable or missing.
func (p piece) scan(data []byte, f func(Letter) error) (damage, _ error) {
	if size := int64(len(data)); size < p.to-p.from {
		damage = &DamageError{Path: p.String(), Offset: size, Length: p.to - p.from - size}
	}
	if p.from > 0 {
		data = append(header(), data...)
	}
	s := scanner{content: bytes.NewReader(data), path: p.String(), marker: p.segment.marker, size: int64(len(data))}
	for l, err := range s.all {
		if err != nil {
			damage = err
		} else if err := f(l); err != nil {
			return nil, err
		}
	}
	return damage, nil
}

func parsePiece(name string) (p piece, ok bool) {
	fields := strings.SplitN(strings.TrimSuffix(name, pieceSuffix), "_", 7)
	if len(fields) != 7 {
		return p, false
	}
	for i, f := range folders {
		if f.name == fields[1] {
			p.folder = i
		}
	}
	// Parse errors are ignored here, because the comparison with p.String below catches them.
	p.owner = fields[0]
	p.segment, _ = parseName(fields[2] + suffix)
	p.inode, _ = strconv.ParseUint(fields[3], 16, 64)
	p.from, _ = strconv.ParseInt(fields[4], 10, 64)
	p.to, _ = strconv.ParseInt(fields[5], 10, 64)
	p.host, _ = url.PathUnescape(fields[6])
	return p, p.String() == name && p.from < p.to
}

// takenName returns a new name for an object that lists the records that were adopted from an owner.
func takenName(owner string) string { return owner + "_" + NewID() + takenSuffix }

func isTakenFrom(owner, name string) bool {
	return strings.HasPrefix(name, owner+"_") && strings.HasSuffix(name, takenSuffix)
}

func timelineName(t Timeline) string {
	return fmt.Sprintf("%s_%d%s", t.ID, t.Now.Attempt, timelineSuffix)
}

func parseTimelineName(name string) (id string, attempt uint64, ok bool) {
	name, ok = strings.CutSuffix(name, timelineSuffix)
	id, digits, _ := strings.Cut(name, "_")
	attempt, err := strconv.ParseUint(digits, 10, 64)
	return id, attempt, ok && err == nil
}
