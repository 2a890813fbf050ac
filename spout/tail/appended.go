package tail

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"
)

// This file is about a rotated file that collects one period after another, as with cat app.log >> app.log.old or
// gzip -c app.log >> app.log.gz. What was read from the log is noted as a repeat, and the rest is read from there.

// An appendix is the latest growth of a rotated file.
type appendix struct {
	Range
	log      *file // the log that it is a copy of, until that is settled
	repeated int64 // how much of it was read from that log; -1 until the log has gone
}

// noteRotation records that f has left the path at which it was written. What it got there is its own, and no appendix.
func (f *file) noteRotation() {
	if !f.Rotated {
		f.Rotated, f.appendix = true, appendix{Range: Range{To: f.Content.Size}}
	}
}

// awaitsLog reports whether the new bytes of f must not be read yet, since they are a copy of a log.
func (r *follower) awaitsLog(f *file) bool {
	a := &f.appendix
	if size := f.Content.Size; size > max(a.To, f.noted()) && (a.log == nil || a.repeated < 0) {
		if a.log == nil {
			a.From = max(a.To, f.noted())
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
		if !log.missing.IsZero() && r.scanned.Before(log.missing) { // a scan may yet find it, or a copy of its own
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
		r.bury(log, "it was written to after it had been copied")
	}
	if log.unacked() && !r.cfg.StopAtEnd { // after a crash, those records have to be read from f
		return true
	}
	f.addRepeat(Range{a.From, a.From + a.repeated})
	a.log, f.copied, r.dirty = nil, f.Content.Size == a.To, true
	return false
}

// findAppended returns the log whose bytes f has in a range, if there is one.
func (r *follower) findAppended(f *file, added Range) (found *file) {
	if added.From == 0 || !f.isClosed() {
		return nil
	}
	for _, log := range r.logsBehind(f.Path) {
		if log.Buried || log.ignored || log.Lost || log.superseded || log.isClosed() || !log.isNamedAfter(f.Path) {
			continue
		}
		if log.Name != f.Name && filepath.Dir(log.Path) != filepath.Dir(f.Path) { // another program's log has the same name
			continue
		}
		_ = r.using(f, func(o *opened) error { // a file that cannot be read is reported in its turn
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

// addRepeat notes that the records of a range are emitted under another origin.
func (p *position) addRepeat(repeat Range) {
	if repeat.From < repeat.To {
		p.Repeats = append(p.Repeats, repeat)
		slices.SortFunc(p.Repeats, func(a, b Range) int { return cmp.Compare(a.To, b.To) })
	}
}
