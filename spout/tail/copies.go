package tail

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// This file is about new files that repeat a file which is still there. A rotator copies app.log to app.log.1, and some
// time later truncates app.log. A compressor writes app.log.1.gz, and then deletes app.log.1.
//
// Between the two steps the copy must not be read as a new file, though it is one in every respect. After them it must
// take over the origin and the position of the original: see successors.go. Either state can be the first that the
// follower sees.

const (
	// A file that looks like a copy is admitted if it stays as it is for so long, and its original is not truncated.
	// It gets more time for its size, since a rotator syncs the copy first.
	copyWait, copyWaitAtEnd = 30 * time.Second, 5 * time.Second
	copyBytesPerSecond      = 10 << 20
)

// A suspect is a new file that may be a copy whose original has yet to be truncated.
type suspect struct {
	size     int64
	since    time.Time
	original *file // nil if that is not known yet
}

// holdBackCopies returns the strangers that can be admitted: those that are not the start of a file with a related name.
//
// If a stranger is a copy and is not held back, then its original had been truncated by the time of the comparison.
// The original is looked at again after that, and so adoptSuccessors, which comes next, knows of the truncation.
func (c *scan) holdBackCopies(strangers []match) []match {
	before := c.suspects
	c.suspects = nil
	if len(strangers) == 0 || c.firstRun && c.cfg.StartAtEnd {
		return strangers
	}
	c.byName = map[string][]match{}
	for _, m := range c.matches {
		c.byName[m.name] = append(c.byName[m.name], m)
		c.byName[filepath.Base(m.name)] = append(c.byName[filepath.Base(m.name)], m)
	}
	c.suspects, c.copiedFrom = map[inode]suspect{}, map[inode]*file{}
	return slices.DeleteFunc(slices.Clone(strangers), func(m match) bool {
		s := before[inodeOf(m.info)]
		if c.stopped() || c.isBeingCompressed(m) || c.isBeingUnpacked(m, s) || isTemporaryName(filepath.Base(m.name)) {
			return true
		}
		sources := c.possibleOriginals(m)
		if i := slices.IndexFunc(sources, func(original match) bool { return c.isStartOf(m, original) }); i >= 0 {
			return c.classifyCopy(m, sources[i], s)
		}
		if isBackupName(m.name) && s.size == m.info.Size() && s.original != nil && s.original.read() >= s.size {
			c.copies[inodeOf(m.info)] = s.size // it was a copy while its original was still there
		}
		return false
	})
}

func (c *scan) possibleOriginals(m match) []match {
	var near, far []match
	for _, name := range originals(filepath.Base(m.name)) {
		near, far = append(near, c.byName[filepath.Join(filepath.Dir(m.name), name)]...), append(far, c.byName[name]...)
	}
	if len(near) == 0 { // logrotate's olddir
		near = far
	}
	near = append(near, c.byName[m.rotatedFrom]...)
	if isBackupName(m.name) { // its original may have been rotated since
		for _, f := range c.files {
			if f.readable() && f.sharesOriginal(m.name) {
				if info, err := os.Lstat(f.Path); err == nil {
					near = append(near, match{name: f.Path, info: info})
				}
			}
		}
		backup := position{Path: m.name}
		for _, other := range c.strangers {
			if !isBackupName(other.name) && backup.sharesOriginal(other.name) {
				near = append(near, other)
			}
		}
	}
	return near
}

// awaitsTruncation reports whether the original of a copy may still be truncated as part of a rotation.
func (c *scan) awaitsTruncation(m match, s suspect) bool {
	if s.size != m.info.Size() {
		s.size, s.since = m.info.Size(), c.start
	}
	c.suspects[inodeOf(m.info)] = s
	waiting := !c.truncationOverdue(c.start, s.since, m.info.ModTime(), s.size)
	c.mustScan = c.mustScan || waiting
	return waiting
}

// truncationOverdue reports whether a copy has been unchanged for so long that no rotator will truncate its original.
// With StopAtEnd the copy's modification time counts too, since such a run cannot watch the file for long.
func (r *follower) truncationOverdue(now, unchangedSince, modified time.Time, size int64) bool {
	wait, waited := copyWait, now.Sub(unchangedSince)
	if r.cfg.StopAtEnd {
		wait, waited = copyWaitAtEnd, max(waited, now.Sub(modified))
	}
	return waited >= wait+time.Duration(size/copyBytesPerSecond)*time.Second
}

// classifyCopy decides what m is, given that the original starts with all of m's bytes. It reports whether m must be
// held back because that cannot be decided yet. Unless the original is truncated, m is one of three things:
//
//   - a copy, whose lines are stored already;
//   - an earlier period of the original, with the same lines;
//   - another log that happens to start alike, as those of two workers do.
func (c *scan) classifyCopy(m, original match, s suspect) (holdBack bool) {
	s.original = c.owner(original)
	in, err := c.openCandidate(m)
	if err != nil {
		return c.awaitsTruncation(m, s)
	}
	defer in.close()
	id, rotated := inodeOf(m.info), isRotatedFrom(m, original)
	writtenSince, longer := isWrittenAfter(original.info, in.info), original.info.Size() > in.content.Size
	severalLines := bytes.Count(in.head, []byte("\n")) > 1 || in.content.distinctive()
	switch {
	case rotated && writtenSince && original.info.Size() == in.content.Size: // truncated, and given the same bytes again
		c.copiedFrom[id] = s.original
	case c.awaitsTruncation(m, s):
		return true
	case rotated && !isTimed(in.head) && (writtenSince || longer):
		delete(c.suspects, id)
		c.copiedFrom[id] = s.original
	case isBackupName(m.name) || rotated && severalLines && longer:
		c.copies[id] = in.content.Size
	default:
		return m.rotatedFrom != "" && severalLines
	}
	return false
}

// isBeingCompressed reports whether m is an archive of a file that can still be read as it is. That is so until the
// compressor deletes the file, and for as long as the follower then holds it open.
func (c *scan) isBeingCompressed(m match) bool {
	return c.hasPlainTwin(m) || isArchiveName(m.name) && slices.ContainsFunc(c.filesStarting(c.headOf(m)), func(f *file) bool {
		if f.handle == nil || !f.sharesOriginal(m.name) {
			return false
		}
		c.refresh(f) // it may have been deleted since the scan began
		return f.handle != nil && !f.deleted.IsZero() && f.Content.sharesHead(c.headOf(m))
	})
}

// hasPlainTwin reports whether m is an archive of a file beside it that is read, or is about to be.
func (c *scan) hasPlainTwin(m match) bool {
	if !isArchiveName(m.name) {
		return false
	}
	info, err := os.Stat(plainName(m.name))
	if err != nil {
		return false
	}
	plain := match{name: plainName(m.name), info: info}
	if log := c.owner(plain); log != nil && !log.isClosed() && isWrittenAfter(info, m.info) && !isTimed(c.headOf(m)) {
		return false // the archive may be of an earlier period with the same text
	}
	read := c.owner(plain) != nil || c.strangerAt[realPath(plain.name)].info != nil
	return read && bytes.HasPrefix(c.headOf(plain), c.headOf(m))
}

// isBeingUnpacked reports whether m may be the start of what a known archive beside it holds. If it has all of that, it
// is noted as a copy.
func (c *scan) isBeingUnpacked(m match, s suspect) bool {
	path := realPath(m.name)
	files := c.filesAround(path)
	i := slices.IndexFunc(files, func(f *file) bool { return f.Packed > 0 && f.readable() && plainName(f.Path) == path })
	if i < 0 {
		return false
	}
	in, err := c.openCandidate(m)
	if err != nil {
		return false
	}
	defer in.close()
	if !in.content.distinctive() {
		return false
	}
	if f := files[i]; f.Rotated && f.Name == m.name && f.isLaterPeriod(in) { // it is the log, written anew
		return false
	}
	packed := files[i].Content
	if in.content.equal(packed) {
		c.copies[inodeOf(m.info)] = packed.Size
	}
	return packed.grewFrom(in.content) && c.awaitsTruncation(m, s)
}

// isStartOf reports whether another file starts with all that m holds. If not, that file is looked at again.
func (c *scan) isStartOf(m, original match) bool {
	if inodeOf(m.info) == inodeOf(original.info) {
		return false
	}
	in, err := c.openCandidate(m)
	if err != nil {
		return false // admit meets the error again
	}
	defer in.close()
	if o, err := open(original.name, inodeOf(original.info).number); err == nil {
		defer o.close()
		if same, _ := in.content.starts(o); same {
			return true
		}
	}
	if f := c.owner(original); f != nil && f.readable() {
		c.refresh(f)
	}
	return false
}
