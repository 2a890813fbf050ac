package tail

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"
)

// This file handles a rotated file that collects one period after another, as with cat app.log >> app.log.old or gzip
// -c app.log >> app.log.gz. The bytes that were already read from the log are recorded as a repeat, and the remaining
// bytes are read from the rotated file.

// An appendedRange is the range by which a rotated file last grew.
type appendedRange struct {
	Range
	log      *file // the log that the range was copied from, until the repeat has been recorded
	repeated int64 // how many bytes of the range were read from that log; -1 while the log still exists
}

// noteRotation records that f has left the path at which it was written. The bytes that it has by now are its own, so
// only later growth can be a copy of another log.
func (f *file) noteRotation() {
	if !f.Rotated {
		f.Rotated, f.appended = true, appendedRange{Range: Range{To: f.Content.Size}}
	}
}

// awaitsLog reports whether the new bytes of f must not be read yet, because they are a copy of a log that is still
// being read. Once that log is gone and its records are acked, awaitsLog records the repeat and returns false.
func (r *follower) awaitsLog(f *file) bool {
	a := &f.appended
	if size := f.Content.Size; size > max(a.To, f.segmentsEnd()) && (a.log == nil || a.repeated < 0) {
		if a.log == nil {
			a.From = max(a.To, f.segmentsEnd())
		}
		a.To, a.repeated = size, -1
		a.log = r.findAppended(f, a.Range)
	}
	log := a.log
	if log == nil {
		return false
	}
	if a.repeated < 0 {
		if log.readable() {
			r.refresh(log)
		}
		if !log.missing.IsZero() && r.scanned.Before(log.missing) { // the next scan may still find the log, or a copy of it
			return true
		}
		if log.Rotated || log.missing.IsZero() && (log.deleted.IsZero() || log.handle != nil && r.hasWriter(log)) {
			if log.Rotated || r.truncationOverdue(r.now(), f.changed, f.Modified, 0) {
				a.log = nil
			}
			return a.log != nil
		}
		a.repeated = min(log.resume(), a.To-a.From)
		log.addRepeat(Range{log.resume(), min(log.Content.Size, a.To-a.From)})
		r.markGone(log, "it was written to after it had been copied")
	}
	if log.unacked() && !r.cfg.StopAtEnd { // after a crash, the unacked records must be read from f
		return true
	}
	f.addRepeat(Range{a.From, a.From + a.repeated})
	a.log, f.copied, r.dirty = nil, f.Content.Size == a.To, true
	return false
}

// findAppended returns the log whose bytes were appended to f in the given range, or nil.
func (r *follower) findAppended(f *file, added Range) (found *file) {
	if added.From == 0 || !f.isClosed() {
		return nil
	}
	for _, log := range r.logsBehind(f.Path) {
		if log.Gone || log.ignored || log.Lost || log.superseded || log.isClosed() || !log.isNamedAfter(f.Path) {
			continue
		}
		if log.Name != f.Name && filepath.Dir(log.Path) != filepath.Dir(f.Path) { // another program's log has the same name
			continue
		}
		_ = r.withOpen(f, func(o *openFile) error { // a read error is reported when f itself is read
			defer o.idle()
			size := min(added.To-added.From, log.Content.Size)
			content, err := takeFingerprint(io.NewSectionReader(o, added.From, size), size)
			if err == nil && (log.Content.equal(content) || log.Content.grewFrom(content)) {
				found = log
			}
			return err
		})
		if found != nil {
			break
		}
	}
	return found
}

// addRepeat records that the records in a range are emitted under another origin.
func (p *position) addRepeat(repeat Range) {
	if repeat.From < repeat.To {
		p.Repeats = append(p.Repeats, repeat)
		slices.SortFunc(p.Repeats, func(a, b Range) int { return cmp.Compare(a.To, b.To) })
	}
}
