package deadletter

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/internal/base/durable"
)

// A pendingSegment is a segment that is being written to a temporary file. It appears in its folder whole, or not at
// all.
type pendingSegment struct {
	dir    string
	name   segmentName
	file   *renameio.PendingFile // nil until it has a letter
	out    *bufio.Writer
	record []byte
	size   int
}

func (p *pendingSegment) open() (err error) {
	if err := durable.MkdirAll(p.dir); err != nil {
		return err
	}
	if p.file, err = renameio.NewPendingFile(p.name.path(p.dir), renameio.WithTempDir(p.dir)); err != nil {
		return err
	}
	p.out = bufio.NewWriterSize(p.file, 64<<10)
	return nil
}

// add appends a record for a letter, given in its stored form.
func (p *pendingSegment) add(payload []byte) error {
	p.record = p.record[:0]
	if p.file == nil {
		if err := p.open(); err != nil {
			return err
		}
		p.record = header()
	}
	p.record = appendPayload(p.record, p.name.marker, payload)
	p.size += len(p.record)
	_, err := p.out.Write(p.record)
	return err
}

// rollAt commits the segment if it has reached size, and starts a new one whose name sorts right after it.
func (p *pendingSegment) rollAt(size int) error {
	if p.size < size {
		return nil
	}
	if err := p.commit(); err != nil {
		return err
	}
	binary.BigEndian.PutUint64(p.name.marker[:], binary.BigEndian.Uint64(p.name.marker[:])+1)
	p.file, p.size = nil, 0
	return nil
}

// sync writes the segment out without committing it, which shows whether the disk has room for it.
func (p *pendingSegment) sync() error {
	if err := p.out.Flush(); err != nil {
		return err
	}
	return p.file.Sync()
}

func (p *pendingSegment) commit() error {
	if err := p.out.Flush(); err != nil {
		return err
	}
	return errors.Join(p.file.CloseAtomicallyReplace(), durable.SyncDir(p.dir))
}

// commitNew commits the segment, unless an earlier try has left one of the same name. That segment is kept, since a
// worker may have begun to replay it.
func (p *pendingSegment) commitNew() error {
	return locked(p.dir, func() error {
		_, err := os.Stat(p.name.path(p.dir))
		if errors.Is(err, fs.ErrNotExist) {
			return p.commit()
		}
		return errors.Join(err, durable.SyncDir(p.dir))
	})
}

func (p *pendingSegment) discard() {
	if p.file != nil {
		_ = p.file.Cleanup() // at worst a hidden temporary file stays
	}
}
