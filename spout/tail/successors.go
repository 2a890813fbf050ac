package tail

import (
	"errors"
	"path/filepath"
	"slices"
	"time"
)

// This file handles a known file whose bytes reappear under another inode: in the copy that copytruncate made, in an
// archive, on another disk, or in a longer copy that has taken its name. That successor takes over the origin and the
// position, so its records keep the ids that they would have had.

// copyLead is how much earlier than its original's modification time a copy's time can be.
const copyLead = time.Minute

// needsSuccessor reports whether f's inode no longer has its bytes, or will not once the follower closes it.
func (f *file) needsSuccessor() bool {
	return !f.Gone && !f.ignored && (f.Truncated || !f.missing.IsZero() || !f.deleted.IsZero())
}

// adoptSuccessors finds a successor for each file that needs one.
func (c *scan) adoptSuccessors() {
	// Periods can have the same text, so the oldest file chooses first, and takes the oldest copy.
	orphans := slices.DeleteFunc(slices.Clone(c.files), func(f *file) bool { return !f.needsSuccessor() })
	slices.SortStableFunc(orphans, func(a, b *file) int { return a.Modified.Compare(b.Modified) })
	for _, f := range orphans {
		if !f.needsSuccessor() || c.stopped() {
			continue
		}
		copies, backups := c.possibleCopies(f, false)
		if c.adoptCopy(f, copies) || c.adoptReplacement(f) || c.awaited[f] {
			continue
		}
		// A backup comes last, since it has less of the file than a rotator's copy or a replacement does.
		if backdated, _ := c.possibleCopies(f, true); !c.adoptCopy(f, backdated) && !c.awaited[f] {
			c.adoptCopy(f, backups)
		}
	}
}

// isClaimed reports whether a file that is about to be admitted belongs to a known file after all. A scan is not a
// snapshot: the original may have existed when the scan began, or the copy may have been unfinished or differently
// named.
func (c *scan) isClaimed(in *candidate) bool {
	m := in.match
	if c.hasPlainTwin(m) {
		return true
	}
	changed := versionOf(in.info) != versionOf(m.info)
	if changed && slices.ContainsFunc(c.possibleOriginals(m), func(o match) bool { return c.isStartOf(m, o) }) {
		c.mustScan = true
		return true
	}
	if isBackupName(m.name) {
		return false
	}
	for _, f := range c.possibleClaimants(in) {
		if f.Gone || f.ignored || f.admitted.Equal(c.start) && in.archive == nil && !f.needsSuccessor() ||
			!f.Content.sharesHead(in.head) || !f.sharesOriginal(m.name) {
			continue
		}
		if f.readable() {
			c.refresh(f)
		}
		if f.needsSuccessor() && f.mayBeCopiedIn(m) && !f.postdates(m) && c.adoptCopy(f, []match{m}) {
			return true
		}
	}
	return false
}

// mayBeCopiedIn reports whether m has content, and is not the file that has replaced f.
func (f *file) mayBeCopiedIn(m match) bool {
	return m.info.Size() > 0 && (isArchiveName(f.Path) || m.name != f.Path && m.name != f.Name)
}

// postdates reports whether m is too old to be a copy of f, unless its time has been set back.
func (f *file) postdates(m match) bool { return f.Modified.Sub(m.info.ModTime()) > copyLead }

// adoptCopy reports whether one of the files is a copy of f. The copy takes over at once, unless f is still being read
// through an open handle. In that case the copy is postponed.
func (c *scan) adoptCopy(f *file, files []match) bool {
	in := c.findCopy(f, files)
	if in == nil {
		return false
	}
	defer in.close()
	whole := in.content.Size >= f.Content.Size
	switch {
	case c.stopped(): // the search was cut short, and may have missed a better copy
		return true
	case !whole && isBackupName(in.match.name) && in.content.Size <= f.read(): // the backup has no unread bytes
		c.copies[inodeOf(in.info)] = in.content.Size
		return false
	case f.handle == nil:
	case in.archive == nil && c.hasWriter(f): // both files can still grow, so each needs its own origin
		return false
	case in.archive != nil && !c.isAbandoned(f), !whole && f.unreadBytes() > 0:
		c.postponed[inodeOf(in.info)] = true
		return true
	}
	c.adoptAsCopy(f, in)
	return true
}

// adoptAsCopy continues f in a rotated copy, which is complete and will not grow.
func (c *scan) adoptAsCopy(f *file, in *candidate) {
	c.adopt(f, in)
	f.noteRotation()
	f.copied = true
}

// isAbandoned reports whether nothing more will be written to a deleted file.
func (c *scan) isAbandoned(f *file) bool {
	return c.start.Sub(f.changed) >= lineWait && !c.hasWriter(f)
}

// adopt makes the candidate the successor of f, which keeps its origin and its offset.
func (c *scan) adopt(f *file, in *candidate) {
	if unread := c.owner(in.match); unread != nil {
		c.markGone(unread, "")
	}
	f.clearLoss()
	c.recordLoss(f, Range{max(in.content.Size, f.read()), f.Content.Size}, "it was written to after it had been copied")
	if in.match.selected() {
		f.Name, f.Unmatched, f.Vacated, c.matched[f] = in.match.name, time.Time{}, false, true
	}
	f.Truncated, f.reused, f.copied, f.err = false, false, false, nil
	f.missing, f.deleted, f.relocated = time.Time{}, time.Time{}, c.start
	delete(c.pendingCopies, inodeOf(in.info))
	c.release(f)
	c.attach(f, in)
	if in.archive != nil { // nobody edits an archive
		c.dropChecksums(f)
	}
}

// findCopy returns the best copy of f among the files, or nil. It prefers a copy that has all of f's known bytes, and
// among those the oldest, since the others come from later rotations. A shorter copy is accepted, because f may have
// grown after it was copied.
func (c *scan) findCopy(f *file, files []match) (best *candidate) {
	truncated := f.Truncated && !f.reused
	for _, m := range files {
		if c.postponed[inodeOf(m.info)] { // it is the copy of another file
			continue
		}
		in, err := c.openCandidate(m)
		if err != nil {
			c.awaited[f] = c.awaited[f] || errors.Is(err, errMoved)
			continue
		}
		if f.isLaterPeriod(in) || f.isOtherArchive(in) || c.isNextFile(f, in) {
			in.close()
			continue
		}
		// A short log can have the same text day after day, so equal text alone does not prove a copy.
		expected := f.sharesOriginal(m.name) && in.archive != nil || truncated && f.isNamedAfter(m.name)
		whole := in.startsWith(f.Content) && (expected || f.Content.distinctive() || f.Modified.Equal(in.info.ModTime()))
		shorter := expected && !f.postdates(m) && in.content.Size > 0 && f.Content.grewFrom(in.content)
		if !whole && (!shorter || best != nil && best.content.Size >= in.content.Size) {
			in.close()
			continue
		}
		if best != nil {
			best.close()
		}
		best = in
		if whole {
			break
		}
	}
	return best
}

// possibleCopies returns the unknown files that may have f's bytes, oldest first: those with related names, and the
// archives that start as f does. With backdated, it returns only the files that f postdates, and otherwise the rest.
func (c *scan) possibleCopies(f *file, backdated bool) (possible, backups []match) {
	consider := func(files []match, anyArchive bool) {
		for _, m := range files {
			if !f.mayBeCopiedIn(m) || f.postdates(m) != backdated || backdated && !c.mayBeBackdatedCopy(m) {
				continue
			}
			if other := c.owner(m); other != nil && (other == f || !other.onlyRepeats() || !f.Truncated) {
				continue
			}
			if _, repeats := c.pendingCopies[inodeOf(m.info)]; repeats && f.Content.distinctive() && c.unknownAt[f.Path].info != nil {
				continue // it is a copy of the replacement
			}
			switch related := f.sharesOriginal(m.name); {
			case related && isBackupName(m.name):
				backups = append(backups, m)
			case related || anyArchive && isArchiveName(m.name) && f.Content.sharesHead(c.headOf(m)):
				// Prefer the plain file to its archive, unless the plain file is a new log at f's path.
				if realPath(plainName(m.name)) == f.Path || !c.hasPlainTwin(m) {
					possible = append(possible, m)
				}
			}
		}
	}
	consider(c.similarFiles(f, "", !f.Lost, backdated), !f.Lost)
	if !f.Lost { // the folders of a lost file have already been searched
		for i, folder := range c.nearby(filepath.Dir(f.Path), true) {
			if i == 0 || !c.has(folder, filepath.Base(f.Name)) {
				consider(c.similarFiles(f, folder, i == 0, backdated), i == 0)
			}
		}
	}
	slices.SortStableFunc(possible, olderFirst)
	slices.SortStableFunc(backups, olderFirst)
	return possible, backups
}

// adoptReplacement continues f in the file that is now at its path, if that file starts with all the bytes of f, and
// reports whether it did. That is how rsync and many editors save a file.
func (c *scan) adoptReplacement(f *file) bool {
	m, ok := c.unknownAt[f.Path]
	if !ok || c.owner(m) != nil {
		return false
	}
	in, err := c.openCandidate(m)
	if err != nil {
		return false
	}
	defer in.close()
	// If the path was seen to be missing or empty in between, the file is new, unless it has been restored with the
	// time of f, or has too much text in common with f for a coincidence.
	interrupted := c.wasMissing(f) && m.selected() || f.Truncated && inodeOf(m.info).number == f.Inode
	restored := sameTime(f.Modified, in.info.ModTime()) && in.hasKeptTime()
	switch {
	case interrupted && !restored && !f.Content.distinctive():
	case f.handle != nil && c.hasWriter(f): // both files can still grow, so each needs its own origin
	case f.isLaterPeriod(in), c.isNextFile(f, in):
	case in.startsWith(f.Content):
		c.adopt(f, in)
		return true
	case f.Content.distinctive() && in.content.Size > 0 && f.Content.grewFrom(in.content):
		// The file repeats the start of f, as it does while cp or scp writes a longer copy over an old one.
		// Postpone it for as long as it grows.
		if f.rewrite.size != in.content.Size {
			f.rewrite = pendingCopy{size: in.content.Size, since: c.start}
		}
		if c.start.Sub(f.rewrite.since) < searchFor {
			c.postponed[inodeOf(in.info)], c.awaited[f], c.mustScan = true, true, true
		}
	}
	return false
}
