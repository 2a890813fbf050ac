package tail

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
)

// A candidate is an open file that the follower does not know yet. An empty file has a zero fingerprint.
type candidate struct {
	*openFile
	match    match
	head     []byte
	content  fingerprint
	attached bool // a known file has taken over the descriptor
}

// close closes the descriptor, unless a known file has taken it over.
func (in *candidate) close() {
	if !in.attached {
		in.openFile.close()
	}
}

// A scanCache keeps facts about archives from one scan to the next. An entry that a scan does not use is evicted.
type scanCache[V any] struct{ current, previous map[version]V }

func (c *scanCache[V]) startScan() { c.previous, c.current = c.current, map[version]V{} }

func (c *scanCache[V]) get(id version) (V, bool) {
	if value, ok := c.previous[id]; ok {
		c.current[id] = value
	}
	value, ok := c.current[id]
	return value, ok
}

// A version identifies a file's content between two writes.
type version struct {
	inode
	size, modified int64
}

func versionOf(info fs.FileInfo) version {
	return version{inodeOf(info), info.Size(), info.ModTime().UnixNano()}
}

// An inspection is the result of unpacking a whole archive.
type inspection struct {
	content fingerprint
	err     error
}

// notRead returns the error for a file that cannot be read. It strips the path from err, since the message quotes it.
func notRead(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%q is not read: %w", name, err)
}

// open opens the matched file. A rotator renames all its archives at each rotation, so if an archive has moved, open
// looks for it in the same folder and updates m.name.
func (m *match) open() (*openFile, error) {
	number := inodeOf(m.info).number
	o, err := open(m.name, number)
	if !errors.Is(err, errMoved) || !isArchiveName(m.name) {
		return o, err
	}
	now, found := newDirCache().findInode(number, filepath.Dir(m.name))
	if !found || versionOf(now.info) != versionOf(m.info) {
		return nil, err
	}
	m.name = now.name
	return open(m.name, number)
}

// openHead returns a candidate that has no fingerprint yet. It refuses a file that is not text.
func openHead(m match) (*candidate, error) {
	o, err := m.open()
	if err != nil {
		return nil, notRead(m.name, err)
	}
	in := &candidate{openFile: o, match: m}
	if in.head, err = o.head(); err == nil {
		err = checkHead(in.head)
	}
	if err == nil && isTar(in.head) {
		err = errBundle
	}
	if err != nil {
		o.close()
		return nil, notRead(m.name, err)
	}
	return in, nil
}

// openCandidate opens and fingerprints a file. It unpacks an archive only once, however many scans ask for it. Once the
// follower is stopped it returns errMoved, which leaves the decision on the file to a later scan.
func (c *scan) openCandidate(m match) (*candidate, error) {
	if c.stopped() {
		return nil, errMoved
	}
	in, err := openHead(m)
	if err != nil {
		return nil, err
	}
	id := versionOf(in.info)
	seen, known := c.inspected.get(id)
	if !known {
		seen.content, seen.err = in.inspect(c.dialect, c.stopped)
	}
	if in.archive != nil {
		c.inspected.current[id] = seen
	}
	if seen.err != nil {
		in.close()
		return nil, notRead(m.name, seen.err)
	}
	in.content = seen.content
	return in, nil
}

// inspect returns the candidate's fingerprint. It unpacks an archive to its end, unless it is stopped first.
func (in *candidate) inspect(d dialect, stopped func() bool) (content fingerprint, _ error) {
	if in.archive != nil {
		if err := in.archive.drain(stopped); err != nil {
			return content, err
		}
	}
	size, err := in.contentSize(in.info, 0, d)
	if err == nil && size > 0 {
		content, err = takeFingerprint(in, size)
	}
	if errors.Is(err, io.EOF) && in.archive == nil { // the file is being truncated
		err = errMoved
	}
	return content, err
}

// startsWith reports whether the candidate starts with the bytes that p describes.
func (in *candidate) startsWith(p fingerprint) bool {
	if in.content.Size <= p.Size {
		return in.content.equal(p)
	}
	same, _ := p.starts(in) // a read error is reported when the candidate is admitted
	return same
}

// headOf returns as much of a file's head as can be read, even from an unfinished archive. The head of an archive is
// unpacked only once, however many scans ask for it.
func (c *scan) headOf(m match) []byte {
	if head, known := c.heads.get(versionOf(m.info)); known {
		return head
	}
	o, err := m.open()
	if err != nil {
		return nil
	}
	defer o.close()
	head, err := o.head()
	if o.archive != nil && (err == nil || c.start.Sub(o.info.ModTime()) > copyLead) { // a recent, unfinished archive may still grow
		c.heads.current[versionOf(o.info)] = head
	}
	return head
}
