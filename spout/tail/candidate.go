package tail

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
)

// A candidate is an open file that is not known yet. If it is empty, so is its fingerprint.
type candidate struct {
	*opened
	match   match
	head    []byte
	content fingerprint
}

// A version is a file as of one write.
type version struct {
	inode
	size, modified int64
}

func versionOf(info fs.FileInfo) version {
	return version{inodeOf(info), info.Size(), info.ModTime().UnixNano()}
}

// An inspection is what it took unpacking a whole archive to learn.
type inspection struct {
	content fingerprint
	err     error
}

func notRead(name string, err error) error { return fmt.Errorf("%q is not read: %w", name, cause(err)) }

// open opens the file. A rotator renames all its archives at each rotation, so one may have another name by now.
func (m *match) open() (*opened, error) {
	number := inodeOf(m.info).number
	o, err := open(m.name, number)
	if !errors.Is(err, errMoved) || !isArchiveName(m.name) {
		return o, err
	}
	now, found := newListings().findInode(number, filepath.Dir(m.name))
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
	in := &candidate{opened: o, match: m}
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

// openCandidate unpacks an archive only once, however many scans ask for it.
// Once the follower is stopped, each file counts as moved, which leaves what becomes of it to a later scan.
func (c *scan) openCandidate(m match) (*candidate, error) {
	if c.stopped() {
		return nil, errMoved
	}
	in, err := openHead(m)
	if err != nil {
		return nil, err
	}
	id := versionOf(in.info)
	seen, known := c.inspected[id]
	if !known {
		seen, known = c.inspectedBefore[id]
	}
	if !known {
		seen = in.inspect(c.dialect, c.stopped)
	}
	if in.archive != nil {
		c.inspected[id] = seen
	}
	if seen.err != nil {
		in.close()
		return nil, notRead(m.name, seen.err)
	}
	in.content = seen.content
	return in, nil
}

func (in *candidate) inspect(d dialect, stopped func() bool) (result inspection) {
	if in.archive != nil {
		if result.err = in.archive.drain(stopped); result.err != nil {
			return result
		}
	}
	size, err := in.contentSize(in.info, 0, d)
	if err == nil && size > 0 {
		result.content, err = takeFingerprint(in, size)
	}
	result.err = err
	if errors.Is(err, io.EOF) && in.archive == nil { // it is being truncated
		result.err = errMoved
	}
	return result
}

// startsWith reports whether the candidate has all the bytes that p was taken of.
func (in *candidate) startsWith(p fingerprint) bool {
	if in.content.Size <= p.Size {
		return in.content.equal(p)
	}
	same, _ := p.starts(in) // what cannot be read is reported when it is admitted
	return same
}

// headOf returns as much of the start of a file as can be read, even if it is an unfinished archive.
// That of an archive is unpacked only once, however many scans ask for it.
func (c *scan) headOf(m match) []byte {
	id := versionOf(m.info)
	for _, heads := range []map[version][]byte{c.heads, c.headsBefore} {
		if head, known := heads[id]; known {
			c.heads[id] = head
			return head
		}
	}
	o, err := m.open()
	if err != nil {
		return nil
	}
	defer o.close()
	head, err := o.head()
	if o.archive != nil && (err == nil || c.start.Sub(o.info.ModTime()) > copyLead) { // or else it may be about to grow
		c.heads[versionOf(o.info)] = head
	}
	return head
}
