package tail

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// This file handles new files that repeat a file which still exists. A rotator copies app.log to app.log.1, and later
// truncates app.log. A compressor writes app.log.1.gz, and then deletes app.log.1.
//
// Between the two steps the copy looks like any new file, but must not be read as one. After the second step it must
// take over the origin and the position of the original: see successors.go. The follower may first see the files in
// either state.

const (
	// A file that looks like a copy is admitted once it has been unchanged for copyWait (copyWaitAtEnd with StopAtEnd)
	// and its original has not been truncated. A large file gets more time, since a rotator syncs the copy first.
	copyWait, copyWaitAtEnd = 30 * time.Second, 5 * time.Second
	copyBytesPerSecond      = 10 << 20
)

// A pendingCopy is a new file that may be a copy of a log that is about to be truncated.
type pendingCopy struct {
	size     int64
	since    time.Time
	original *file // nil if the follower does not know the original yet
}

// holdBackCopies returns the unknown files that can be admitted. It leaves out each file that may be a copy, because a
// file with a related name starts with the same bytes.
//
// If a copy is not held back, its original had already been truncated when the two were compared. The original is
// refreshed after the comparison, so adoptSuccessors, which runs next, sees the truncation.
func (c *scan) holdBackCopies(unknown []match) []match {
	before := c.pendingCopies
	c.pendingCopies = nil
	if len(unknown) == 0 || c.firstRun && c.cfg.StartAtEnd {
		return unknown
	}
	c.byName = map[string][]match{}
	for _, m := range c.matches {
		c.byName[m.name] = append(c.byName[m.name], m)
		c.byName[filepath.Base(m.name)] = append(c.byName[filepath.Base(m.name)], m)
	}
	c.pendingCopies, c.copiedFrom = map[inode]pendingCopy{}, map[inode]*file{}
	return slices.DeleteFunc(slices.Clone(unknown), func(m match) bool {
		s := before[inodeOf(m.info)]
		if c.stopped() || c.isBeingCompressed(m) || c.isBeingUnpacked(m, s) || isTemporaryName(filepath.Base(m.name)) {
			return true
		}
		sources := c.possibleOriginals(m)
		if i := slices.IndexFunc(sources, func(original match) bool { return c.isStartOf(m, original) }); i >= 0 {
			return c.classifyCopy(m, sources[i], s)
		}
		if isBackupName(m.name) && s.size == m.info.Size() && s.original != nil && s.original.read() >= s.size {
			c.copies[inodeOf(m.info)] = s.size // the last scan saw that m is a copy, and its original has gone since
		}
		return false
	})
}

// possibleOriginals returns the files that m may be a copy of, judging by their names.
func (c *scan) possibleOriginals(m match) []match {
	var near, far []match
	for _, name := range originals(filepath.Base(m.name)) {
		near, far = append(near, c.byName[filepath.Join(filepath.Dir(m.name), name)]...), append(far, c.byName[name]...)
	}
	if len(near) == 0 { // logrotate's olddir
		near = far
	}
	near = append(near, c.byName[m.rotatedFrom]...)
	if isBackupName(m.name) { // the original may have been rotated since the backup was made
		for _, f := range c.files {
			if f.readable() && f.sharesOriginal(m.name) {
				if info, err := os.Lstat(f.Path); err == nil {
					near = append(near, match{name: f.Path, info: info})
				}
			}
		}
		backup := position{Path: m.name}
		for _, other := range c.unknown {
			if !isBackupName(other.name) && backup.sharesOriginal(other.name) {
				near = append(near, other)
			}
		}
	}
	return near
}

// awaitsTruncation reports whether the original of a copy may still be truncated as part of a rotation.
func (c *scan) awaitsTruncation(m match, s pendingCopy) bool {
	if s.size != m.info.Size() {
		s.size, s.since = m.info.Size(), c.start
	}
	c.pendingCopies[inodeOf(m.info)] = s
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
func (c *scan) classifyCopy(m, original match, s pendingCopy) (holdBack bool) {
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
	case rotated && !hasTimestamps(in.head) && (writtenSince || longer):
		delete(c.pendingCopies, id)
		c.copiedFrom[id] = s.original
	case isBackupName(m.name) || rotated && severalLines && longer:
		c.copies[id] = in.content.Size
	default:
		return m.rotatedFrom != "" && severalLines
	}
	return false
}

// isBeingCompressed reports whether m is an archive of a file that can still be read uncompressed. That holds until the
// compressor deletes the plain file, and then for as long as the follower keeps the deleted file open.
func (c *scan) isBeingCompressed(m match) bool {
	return c.hasPlainTwin(m) || isArchiveName(m.name) && slices.ContainsFunc(c.filesStarting(c.headOf(m)), func(f *file) bool {
		if f.handle == nil || !f.sharesOriginal(m.name) {
			return false
		}
		c.refresh(f) // it may have been deleted since the scan began
		if f.handle == nil || f.deleted.IsZero() || !f.Content.sharesHead(c.headOf(m)) {
			return false
		}
		in, err := c.openCandidate(m)
		if err != nil { // it is not finished yet
			return true
		}
		defer in.close()
		return !f.isOtherArchive(in)
	})
}

// hasPlainTwin reports whether m is an archive of a plain file in the same folder that is being read, or soon will be.
func (c *scan) hasPlainTwin(m match) bool {
	if !isArchiveName(m.name) {
		return false
	}
	info, err := os.Stat(plainName(m.name))
	if err != nil {
		return false
	}
	plain := match{name: plainName(m.name), info: info}
	if log := c.owner(plain); log != nil && !log.isClosed() && isWrittenAfter(info, m.info) && !hasTimestamps(c.headOf(m)) {
		return false // the archive may be of an earlier period with the same text
	}
	read := c.owner(plain) != nil || c.unknownAt[realPath(plain.name)].info != nil
	return read && bytes.HasPrefix(c.headOf(plain), c.headOf(m))
}

// isBeingUnpacked reports whether m may be a partly unpacked form of a known archive in the same folder. If m has all
// of the archive's content, it is recorded as a copy.
func (c *scan) isBeingUnpacked(m match, s pendingCopy) bool {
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
	if f := files[i]; f.Rotated && f.Name == m.name && f.isLaterPeriod(in) { // m is the live log, which has been written again
		return false
	}
	packed := files[i].Content
	if in.content.equal(packed) {
		c.copies[inodeOf(m.info)] = packed.Size
	}
	return packed.grewFrom(in.content) && c.awaitsTruncation(m, s)
}

// isStartOf reports whether original starts with all the bytes of m. If it does not, it may just have been truncated,
// so it is refreshed.
func (c *scan) isStartOf(m, original match) bool {
	if inodeOf(m.info) == inodeOf(original.info) {
		return false
	}
	in, err := c.openCandidate(m)
	if err != nil {
		return false // admit will get the same error and report it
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
