package tail

import (
	"fmt"
	"slices"
)

// This file handles files that are gone: it counts the bytes that were lost with them, and keeps their history.

// maxHistory is how many gone files the history keeps. Files that had losses have a separate quota of the same size.
const maxHistory = 256

// markGone closes a file that will not be seen again, and reports its unread bytes as lost.
func (r *follower) markGone(f *file, why string) {
	r.markLost(f, why)
	r.release(f)
	f.Gone, r.dirty = true, true
	r.advanceLineage()
}

// markLost emits f's record in progress, and reports f's unread bytes as lost unless they already have been.
func (r *follower) markLost(f *file, why string) {
	if f.splitter != nil && f.resume() < f.read() {
		lines := f.splitter.flush(nil)
		r.lookBack(f, lines)
		r.last = append(r.last, f.track(f.withoutRepeats(lines)))
	}
	r.noteLostEnd(f)
	if f.partition != nil {
		f.Emitted = f.partition.read
	}
	if !f.Lost && !f.ignored {
		r.recordLoss(f, Range{f.read(), f.Content.Size}, why)
		f.Lost, r.dirty = true, true
	}
}

// clearLoss retracts the loss of a file that has been found again.
func (f *file) clearLoss() {
	if f.Lost {
		f.Lost, f.Overrun, f.Vanished, f.Losses = false, false, false, without(f.Losses, Range{0, f.Content.Size})
	}
}

// recordLoss records and reports a range of f that will not be read. It ignores known losses and repeats.
func (r *follower) recordLoss(f *file, lost Range, why string) {
	if lost.From >= lost.To {
		return
	}
	ranges := []Range{lost}
	for _, known := range slices.Concat(f.Losses, f.Repeats) {
		ranges = without(ranges, known)
	}
	var bytes int64
	for _, lost := range ranges {
		f.Losses, bytes = append(f.Losses, lost), bytes+lost.To-lost.From
		r.dirty, r.mustSave = true, true
	}
	r.reportLoss(f.Name, bytes, why)
}

// without returns the parts of the ranges that lie outside gap.
func without(ranges []Range, gap Range) (rest []Range) {
	for _, r := range ranges {
		for _, part := range []Range{{r.From, min(r.To, gap.From)}, {max(r.From, gap.To), r.To}} {
			if part.From < part.To {
				rest = append(rest, part)
			}
		}
	}
	return rest
}

func (r *follower) reportLoss(name string, bytes int64, why string) {
	if bytes <= 0 {
		return
	}
	r.host.Add(lostBytes, uint64(bytes))
	r.host.Logger().Warn("a file was not read to its end: "+why, "path", name, "lost_bytes", bytes)
	if r.cfg.StopAtEnd {
		r.losses["lost "+name] = fmt.Errorf("%d bytes of %q were not read: %s", bytes, name, why)
	}
}

// reportGap warns if a log has disappeared without a successor, and later periods of it have been rotated meanwhile.
// The rotator has then deleted the rest of the log, and perhaps whole periods, whose size is unknown.
// Without such later periods, the log may have vanished: see vanished.go.
func (c *scan) reportGap(f *file) {
	if f.Lost || f.ignored || f.superseded || f.isClosed() {
		return
	}
	if !slices.ContainsFunc(c.formsOf(f), func(next *file) bool {
		return next.admitted.After(f.missing.Add(-searchFor)) && next.Modified.After(f.Modified) &&
			next.isClosed() && !isBackupName(next.Path) && f.isNamedAfter(next.Path)
	}) {
		c.noteVanished(f)
		return
	}
	if !f.Overrun {
		c.host.Add(lostUnseen, 1)
	}
	f.Overrun, c.dirty = true, true
	const why = "it was rotated more often than old files are kept, and what it got after it was last read is gone"
	c.host.Logger().Warn("lines of a file may be missing: "+why, "path", f.Name, "last_write_seen", f.Modified)
	if c.cfg.StopAtEnd {
		c.losses["gap "+f.Name] = fmt.Errorf("lines of %q may be missing: %s", f.Name, why)
	}
}

// forget moves f into the history if it is gone and all its records are acked, and reports whether it did.
func (r *follower) forget(f *file) bool {
	if !f.Gone || f.unacked() {
		return false
	}
	if r.resumed {
		r.addTombstone(f)
	}
	r.dropChecksums(f)
	if !f.ignored && !f.onlyRepeats() {
		p := f.position
		p.Segments, p.Start, p.Repeats, p.Forgotten = nil, nil, nil, forgotten{}
		r.store.remember(&p)
	}
	r.dirty = true
	return true
}

// remember adds a file to the history, and drops the oldest file of the same quota if that is full.
func (s *store) remember(p *position) {
	s.History = append(s.History, p)
	var alike []int
	for i, other := range s.History {
		if other.hadLosses() == p.hadLosses() {
			alike = append(alike, i)
		}
	}
	if len(alike) > maxHistory {
		s.History = slices.Delete(s.History, alike[0], alike[0]+1)
	}
}

func (p *position) hadLosses() bool { return len(p.Losses) > 0 || p.Overrun || p.Vanished }

// bytesReadBefore returns how many leading bytes of a new file were already read from a file in the history. A rotated
// file reappears in that way when it is compressed much later, or is restored.
func (c *scan) bytesReadBefore(in *candidate) (read int64) {
	if in.archive == nil && in.match.rotatedFrom == "" {
		return 0
	}
	for _, p := range c.store.History {
		if p.Offset <= read || !p.Content.sharesHead(in.head) {
			continue
		}
		compressed := in.archive != nil && plainName(realPath(in.match.name)) == p.Path &&
			!in.hasKeptTime() && !isRepetitive(in.head)
		sure := sameTime(p.Modified, in.info.ModTime()) || p.Content.distinctive() && (compressed || hasTimestamps(in.head))
		if sure && in.startsWith(p.Content) {
			read = min(p.Offset, p.Content.Size)
		}
	}
	return read
}
