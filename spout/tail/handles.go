package tail

import (
	"cmp"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// This file opens, holds and closes known files, and handles the failures.

// errReplaced says that an inode no longer holds the bytes that it did.
var errReplaced = errors.New("the file has been truncated or rewritten")

// verify returns errReplaced if o no longer starts with the bytes that p has recorded.
func (p *position) verify(o *openFile) error {
	if o.archive != nil != (p.Packed > 0) {
		return errReplaced
	}
	if o.archive != nil { // comparing its bytes would mean unpacking the archive for each chunk
		if info, err := o.file.Stat(); err != nil || p.looksLike(info) {
			return err
		}
	}
	same, err := p.Content.starts(o)
	if err == nil && !same || errors.Is(err, errBadArchive) {
		return errReplaced
	}
	return err
}

// withOpen calls use with an open descriptor of f. If f is not held, it is opened at its path, and is then held if the
// budget allows.
func (r *follower) withOpen(f *file, use func(*openFile) error) error {
	if f.handle != nil {
		return use(f.handle)
	}
	o, err := open(f.Path, f.Inode)
	if err != nil {
		return err
	}
	if err = use(o); err == nil {
		r.hold(f, o)
	} else {
		o.close()
	}
	return err
}

// hold makes o the handle of f, or closes o if f is inactive or the budget is used up. The archive that is being read
// is always held, since it would otherwise be unpacked from its start for each chunk.
func (r *follower) hold(f *file, o *openFile) {
	switch {
	case f == r.unpacking:
		r.budget.used.Add(1)
	case f.idle() && !f.live || !r.budget.take(r.held):
		o.close()
		return
	default:
		o.idle()
	}
	f.handle = o
	r.held++
}

func (r *follower) release(f *file) {
	if f.handle != nil {
		f.handle.close()
		f.handle = nil
		r.held--
		r.budget.give()
	}
}

// closeIfIdle closes a file that has been read and has stopped growing. It also gives up a deleted file that has been
// kept for too long.
func (r *follower) closeIfIdle(f *file) {
	switch quiet := r.now().Sub(f.changed); {
	case f.handle == nil:
	case f.deleted.IsZero():
		if f.idle() && (!f.live || quiet >= linger) {
			r.release(f)
		}
	case f.finished():
		r.mustScan = r.mustScan || quiet >= lineWait && !r.hasWriter(f) // the scan finds its archive, or marks it gone
	case f.idle():
	case r.cfg.KeepDeleted > 0 && r.now().Sub(f.deleted) >= r.cfg.KeepDeleted,
		r.cfg.KeepDeleted == 0 && r.now().Sub(f.deleted) >= keepOnFullDisk && r.diskIsShort(f.handle):
		r.markGone(f, "it was deleted, and was closed to free its space")
	}
}

// keepOnFullDisk is how long a deleted file is kept even if its disk is short of space.
const keepOnFullDisk = time.Hour

// diskIsShort reports whether the file's disk has less than 5% of its space free, and less than 10 GiB.
func diskIsShort(o *openFile) bool {
	var disk syscall.Statfs_t
	err := syscall.Fstatfs(int(o.file.Fd()), &disk)
	return err == nil && disk.Bavail < disk.Blocks/20 && disk.Bavail*uint64(disk.Bsize) < 10<<30
}

// refresh checks whether f has grown, and whether it still exists.
func (r *follower) refresh(f *file) {
	r.noteResult(f, r.withOpen(f, func(o *openFile) error { return r.measure(f, o) }))
}

// measure extends f's fingerprint to the end of o. It returns errReplaced if o no longer has f's bytes.
func (r *follower) measure(f *file, o *openFile) error {
	info, err := o.file.Stat()
	if err != nil {
		return err
	}
	if isDeleted(info) && f.deleted.IsZero() && o == f.handle {
		f.deleted = r.now()
	}
	if !r.skipUntil.IsZero() && r.scanned.IsZero() {
		if err := r.unpad(f, o, info); err != nil {
			return err
		}
	}
	if f.looksLike(info) {
		return nil
	}
	o.idle()
	if o.archive != nil && f.Packed == 0 || f.isWrittenAgain(o, info) {
		return errReplaced
	}
	// Take the new fingerprint first. If the old one still matches afterwards, there was no truncation in between.
	var content fingerprint
	size, err := o.contentSize(info, f.Content.Size, r.dialect)
	if err == nil && size >= f.Content.Size {
		content, err = takeFingerprint(o, size)
	}
	if errors.Is(err, io.EOF) || err == nil && size < f.Content.Size {
		return errReplaced
	}
	if err := cmp.Or(f.verify(o), err); err != nil {
		return err
	}
	if content.Size > f.Content.Size {
		f.changed, f.live, f.Grew, f.copied = r.now(), true, true, false
	}
	r.dirty = r.dirty || content.Size > f.Content.Size || !f.Modified.Equal(info.ModTime())
	f.Content, f.Modified, f.Packed, f.Born = content, info.ModTime().UTC(), o.packedSize(info), birthTime(o.file)
	return nil
}

// unpad corrects the position of a preallocated file from a release that counted its padding as read. If the file has
// been written since, there is no telling where the padding began, and it is read again under the same origin.
func (r *follower) unpad(f *file, o *openFile, info fs.FileInfo) error {
	if f.Content.Tail != crc32.ChecksumIEEE(make([]byte, tailBytes)) || f.verify(o) != nil {
		return nil
	}
	size, err := o.contentSize(info, 0, r.dialect)
	if err != nil || size == 0 || size >= f.Content.Size {
		return err
	}
	content, err := takeFingerprint(o, size)
	if err != nil {
		return err
	}
	f.Offset = min(f.Offset, size)
	if !f.looksLike(info) {
		f.Offset, f.Count = 0, 0
	}
	f.Content, f.Segments, r.dirty = content, nil, true
	return nil
}

// noteResult records the result of an attempt to use f. If f has moved or was replaced, the next scan searches for it.
func (r *follower) noteResult(f *file, err error) {
	switch {
	case errors.Is(err, errReplaced):
		r.release(f)
		f.Truncated, r.dirty = true, true
		fallthrough
	case errors.Is(err, errMoved):
		f.err = nil
		if f.missing.IsZero() {
			f.missing, r.mustScan = r.now(), true
		}
	default:
		f.err = err
	}
}

const (
	// maxHeld is the most files that a process holds open. Further files are opened briefly for each read.
	maxHeld = 4096
	// A follower that holds fewer than fewHeld files may use the last quarter of the budget, so that another follower's
	// backlog cannot starve it.
	fewHeld = 16
)

// A budget limits the file descriptors that followers keep open.
type budget struct {
	limit int64
	used  atomic.Int64
}

// processBudget is shared by the whole process, as the limit on open files is. It leaves half of that limit to sinks
// and to the engine.
var processBudget = sync.OnceValue(func() *budget {
	limit := syscall.Rlimit{Cur: 256}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for a bad argument
	return &budget{limit: int64(min(limit.Cur/2, maxHeld))}
})

// take reserves a descriptor for a follower that already holds the given number, and reports whether one was free.
func (b *budget) take(held int) bool {
	limit := b.limit
	if held >= fewHeld {
		limit -= limit / 4
	}
	if b.used.Add(1) > limit {
		b.give()
		return false
	}
	return true
}

func (b *budget) give() { b.used.Add(-1) }
