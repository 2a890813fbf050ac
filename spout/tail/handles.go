package tail

import (
	"errors"
	"fmt"
	"io"
)

// This file is about reaching a file that is known, and about what follows when that fails.

// errReplaced says that an inode no longer holds the bytes that it did.
var errReplaced = errors.New("the file has been truncated or rewritten")

func (f *file) verify(o *opened) error {
	same, err := f.Content.starts(o)
	if err == nil && !same {
		return errReplaced
	}
	return err
}

// using calls use with f open. If f is not held, it is opened at its path, and stays open if there is room.
func (r *follower) using(f *file, use func(*opened) error) error {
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

// hold makes o the handle of f, or closes it.
func (r *follower) hold(f *file, o *opened) {
	if r.held >= maxHeld || f.finished() && !f.live {
		o.close()
		return
	}
	f.handle = o
	r.held++
}

func (r *follower) release(f *file) {
	if f.handle != nil {
		f.handle.close()
		f.handle = nil
		r.held--
	}
}

// refresh learns whether f has grown, and whether it is still there.
func (r *follower) refresh(f *file) {
	r.judge(f, r.using(f, func(o *opened) error { return r.measure(f, o) }))
}

// measure extends f's fingerprint to the end of o, if o still is f.
func (r *follower) measure(f *file, o *opened) error {
	info, err := o.Stat()
	if err != nil {
		return err
	}
	if isDeleted(info) && f.deleted.IsZero() && o == f.handle {
		f.deleted = r.now()
	}
	if f.looksLike(info) {
		return nil
	}
	if info.Size() < f.Content.Size {
		return errReplaced
	}
	// The new fingerprint comes first: if the old one holds afterwards, there was no truncation in between.
	content, err := takeFingerprint(o, info.Size())
	if errors.Is(err, io.EOF) {
		return errReplaced
	} else if err != nil {
		return err
	}
	if err := f.verify(o); err != nil {
		return err
	}
	if content.Size > f.Content.Size {
		f.changed, f.live, f.copied = r.now(), true, false
	}
	f.Content, f.Modified, r.dirty = content, info.ModTime().UTC(), true
	return nil
}

// judge takes the outcome of an attempt to use f. If f was not there, the next scan looks for it.
func (r *follower) judge(f *file, err error) {
	switch {
	case errors.Is(err, errReplaced):
		r.release(f)
		f.Truncated, r.dirty = true, true
		fallthrough
	case errors.Is(err, errMoved):
		if f.err = nil; f.missing.IsZero() {
			f.missing, r.mustScan = r.now(), true
		}
	default:
		f.err = err
	}
}

// bury forgets a file that will not be seen again, and emits the record of it that was in progress.
func (r *follower) bury(f *file, why string) {
	if f.splitter != nil {
		r.last = append(r.last, f.track(f.splitter.flush(nil)))
	}
	r.mourn(f, why)
	r.release(f)
	f.dead, f.Buried, r.dirty = true, true, true
}

// mourn reports the bytes of f that cannot be read, once.
func (r *follower) mourn(f *file, why string) {
	if f.partition != nil {
		f.Emitted = f.partition.read
	}
	if !f.Lost && !f.ignored {
		r.lose(f.Name, f.left(), why)
		f.Lost, r.dirty = true, true
	}
}

func (r *follower) lose(name string, bytes int64, why string) {
	if bytes <= 0 {
		return
	}
	r.host.Add(lostBytes, uint64(bytes))
	r.host.Logger().Warn("a file was not read to its end: "+why, "path", name, "lost_bytes", bytes)
	if r.cfg.StopAtEnd {
		r.losses["lost "+name] = fmt.Errorf("%d bytes of %q were not read: %s", bytes, name, why)
	}
}
