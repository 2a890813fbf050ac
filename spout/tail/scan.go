package tail

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	// searchFor is how long a missing file, or the copy of a truncated one, is looked for. A scan is no snapshot, and
	// can miss a file that is renamed under it.
	searchFor = 3 * time.Second
	// A missing file is remembered in case it comes back, and for longer if its disk may only be unmounted.
	forgetGone, forgetUnmounted = time.Hour, 7 * 24 * time.Hour
)

// A scan is one pass over all files that the patterns select, and over the known files that they no longer select.
type scan struct {
	*follower
	globResult
	dirCache
	start time.Time

	byNumber  map[uint64][]*file
	byName    map[string][]match // the matches by whole path and by base name; built only if there are unknown files
	matched   map[*file]bool
	fromStart map[string]bool // names to which StartAtEnd does not apply

	// These describe the files that should be read, but are not known yet.
	unknown    []match
	unknownAt  map[string]match // by their paths
	copies     map[inode]int64  // how many leading bytes repeat another file
	copiedFrom map[inode]*file  // the log that has been given the same bytes again: see splitFromCopy
	postponed  map[inode]bool   // not admitted, since each may still become the successor of a known file
	awaited    map[*file]bool   // the known files that may still get such a successor

	searched  map[scheme]time.Time // see findBySchemes
	restored  map[inode]bool       // see findRestored
	backdated map[inode]bool       // see findBackdated
	skipped   map[fileStamp]bool   // the remembered skipped files that are present
	old       []match              // the files to remember as skipped, once they have had their chance to be successors
	vanished  []string             // see noteVanished
	loaded    []string             // likewise

	byOriginal nameIndex           // see formsOf
	index      *fileIndex          // nil until it is needed
	catalogs   map[string]*catalog // by folder
}

func (r *follower) scan() {
	c := scan{
		follower: r, start: r.now(), globResult: r.patterns.find(),
		byNumber: map[uint64][]*file{}, matched: make(map[*file]bool, len(r.files)),
		dirCache: newDirCache(), fromStart: map[string]bool{}, unknownAt: map[string]match{},
		copies: map[inode]int64{}, postponed: map[inode]bool{}, awaited: map[*file]bool{}, catalogs: map[string]*catalog{},
	}
	r.scanGap = 4 * r.now().Sub(c.start)
	r.mustScan, r.empty = false, map[string]string{}
	r.inspected.startScan()
	r.heads.startScan()
	for _, f := range r.files {
		c.byNumber[f.Inode] = append(c.byNumber[f.Inode], f)
	}
	if r.firstRun {
		c.importFlume(r.flume)
		r.dirty, r.mustSave = true, true // even with no files, so that the next run is not a first one
	}

	var unknown []match
	for _, m := range c.matches {
		switch {
		case c.recognise(m):
		case m.info.Size() == 0:
			r.empty[realPath(m.name)] = m.name
		default:
			unknown = append(unknown, m)
		}
	}
	for _, f := range r.files {
		if !c.matched[f] && !f.Gone {
			c.findUnmatched(f)
		}
	}
	c.unknown = append(c.findRotated(unknown), unknown...)
	for _, m := range c.unknown {
		c.unknownAt[realPath(m.name)] = m
	}
	// The order of these three steps keeps a copy from being read as a new file: see holdBackCopies.
	unknown = c.holdBackCopies(slices.DeleteFunc(slices.Clone(c.unknown), c.isOldArchive))
	c.adoptSuccessors()
	r.mustScan = r.mustScan || c.hasNewScheme()
	for _, m := range unknown {
		c.admit(m)
	}
	if c.stopped() { // the search for the missing files is incomplete, so none may be given up
		c.rememberSkipped(c.old)
		return
	}

	for _, f := range r.files {
		c.expireMissing(f)
		if f.readable() {
			c.globResult.folders[filepath.Dir(f.Path)], f.mayVanish = true, false
		}
	}
	c.rememberSkipped(c.old)
	c.reportVanished()
	for path := range r.empty {
		c.globResult.folders[filepath.Dir(path)] = true
	}
	r.folders, r.found = c.globResult.folders, c.problems
	r.firstRun, r.flume, r.scanned = false, nil, r.now()
}

// owner returns the known file whose inode m has, if there is one.
func (c *scan) owner(m match) *file {
	id := inodeOf(m.info)
	for _, f := range c.byNumber[id.number] {
		// Device numbers can change when a host restarts, so the same folder is accepted in place of the same device.
		if f.Inode == id.number && !f.Truncated && !f.Gone && (f.Device == id.device ||
			f.handle == nil && !c.matched[f] && filepath.Dir(f.Path) == filepath.Dir(realPath(m.name))) {
			return f
		}
	}
	return nil
}

// recognise reports whether m is a known file, and updates that file if so.
func (c *scan) recognise(m match) bool {
	f := c.owner(m)
	if f == nil || c.matched[f] { // a known file can be matched under several names
		return f != nil
	}
	if f.Name != m.name || !f.readable() || f.err != nil || !f.looksLike(m.info) || c.scanned.IsZero() {
		c.refreshAt(f, realPath(m.name))
		if f.Truncated || f.Gone {
			return false
		}
	}
	if f.ignored && !slices.Contains(c.cfg.Paths, f.Pattern) {
		f.Pattern = m.pattern
	}
	c.dirty = c.dirty || f.Name != m.name || !f.Unmatched.IsZero()
	f.Name, f.Device, f.Unmatched, f.Vacated, f.ignored = m.name, inodeOf(m.info).device, time.Time{}, false, false
	c.matched[f] = true
	return true
}

// refreshAt refreshes f, whose inode has been found at path.
func (c *scan) refreshAt(f *file, path string) {
	before, rotated := f.Path, c.wasMissing(f)
	f.Path, f.missing, c.dirty = path, time.Time{}, c.dirty || before != path
	c.refresh(f)
	if f.Truncated {
		// Either the file was truncated, and its copy is named after its previous path, or its inode has been reused.
		// In the second case, a file that was rotated long ago must not adopt a later file with the same text as its
		// copy.
		f.Path, f.reused = before, rotated && before != path
		return
	}
	f.clearLoss()
	if before != path {
		f.noteRotation()
		f.relocated = c.start
		c.reindex(f)
	}
}

// findUnmatched looks for a known file that no pattern has matched, as happens after a rotation.
func (c *scan) findUnmatched(f *file) {
	if f.Unmatched.IsZero() {
		f.Unmatched, c.dirty = c.start.UTC(), true
	}
	lstat := sync.OnceValues(func() (os.FileInfo, error) { return os.Lstat(f.Path) })
	if !f.Vacated && !f.isClosed() {
		_, err := lstat()
		f.Vacated = isAbsent(err)
		c.dirty = c.dirty || f.Vacated
	}
	if (f.Truncated || f.Lost) && f.missing.IsZero() { // the flag was set in an earlier run
		f.missing = c.start
	}
	if f.Truncated || f.ignored || f.Lost || !f.deleted.IsZero() {
		return
	}
	if info, err := lstat(); err == nil && inodeOf(info).number == f.Inode {
		if !f.looksLike(info) || !f.readable() {
			c.refreshAt(f, f.Path)
		}
	} else if err != nil && !isAbsent(err) {
		f.err = err
	} else if f.handle != nil && c.isUnlinked(f) { // there is nothing to search for
		return
	} else if m, found := c.findInode(f.Inode, c.nearby(filepath.Dir(f.Path), true)...); found {
		c.refreshAt(f, m.name)
	} else if f.handle == nil {
		c.noteResult(f, errMoved)
	}
}

// isUnlinked reports whether a file that is held open has been deleted.
func (c *scan) isUnlinked(f *file) bool {
	c.refresh(f)
	return !f.deleted.IsZero()
}

// expireMissing ends the search for a missing file once that has lasted long enough, and later marks the file gone.
func (c *scan) expireMissing(f *file) {
	if f.Lost && c.scanned.IsZero() && !c.resumed {
		c.recordLoss(f, Range{f.Offset, f.Content.Size}, "it was gone, and the last run ended before all its records were acked")
	}
	away := c.start.Sub(f.Unmatched)
	switch {
	case f.Gone:
	case c.awaited[f]:
		c.mustScan = c.mustScan || !f.delaying
	case !f.deleted.IsZero() && f.handle != nil:
		if f.finished() && c.isAbandoned(f) {
			c.markGone(f, "")
		}
	case f.Unmatched.IsZero() && f.missing.IsZero():
	case f.missing.IsZero():
		if min(away, c.start.Sub(f.Modified)) > forgetUnmounted && (f.finished() || f.ignored) && f.handle == nil {
			c.forgetRotated(f)
		}
	case !f.Lost && c.start.Sub(f.missing) < searchFor && (!c.cfg.StopAtEnd || !f.finished() || f.missing.After(c.start)):
		c.mustScan = true
	case f.reused:
		c.reportGap(f)
		c.markGone(f, "it was deleted")
	case f.Truncated:
		c.reportGap(f)
		c.markGone(f, "it was truncated, and no copy was found")
	default:
		c.reportGap(f)
		c.markLost(f, "it was deleted, or moved to another folder")
		if f.Unmatched.IsZero() || away <= forgetGone {
			return
		}
		folder, err := os.Stat(filepath.Dir(f.Path))
		if away > forgetUnmounted || err == nil && inodeOf(folder).device == f.Device {
			c.markGone(f, "")
		}
	}
}

// admit starts to follow m as a new file, unless m has become known since it was matched.
func (c *scan) admit(m match) {
	if m.selected() && c.recognise(m) || !m.selected() && c.owner(m) != nil || c.postponed[inodeOf(m.info)] {
		return
	}
	in, err := c.openCandidate(m)
	if errors.Is(err, errMoved) {
		c.mustScan = true
		return
	} else if err != nil {
		c.problems[m.name] = err
		return
	}
	defer in.close()
	var skipped int64
	if c.firstRun && c.cfg.StartAtEnd && !c.fromStart[m.name] {
		skipped, err = c.lineStart(in, in.content.Size)
	}
	if err != nil || in.content.Size == 0 {
		c.note(m.name, err)
		c.empty[realPath(m.name)] = cmp.Or(m.rotatedFrom, m.name)
		return
	}
	if c.isClaimed(in) || c.splitFromCopy(in) {
		return
	}
	repeats, checksums := c.findRepeats(in)
	if c.postponed[inodeOf(in.info)] {
		return
	}
	offset := skipped
	if len(repeats) > 0 && repeats[0].From == 0 {
		offset = repeats[0].To
	}
	f := c.register(in, offset)
	f.Skipped, f.Repeats, f.checksums = skipped, repeats, checksums
	if offset == 0 && len(f.Repeats) == 0 && f.Packed == 0 {
		f.checksums = appendChecksum(nil, &fromStart)
	}
	c.matched[f] = m.selected()
	if !m.selected() {
		f.Name, f.Rotated, f.Unmatched = m.rotatedFrom, true, c.start.UTC()
	}
}

// register makes a known file with a new origin from a candidate, and takes over its descriptor.
func (c *scan) register(in *candidate, offset int64) *file {
	f := &file{live: !c.scanned.IsZero(), admitted: c.start}
	f.Origin, f.Pattern, f.Name, f.Offset = max(1, rand.Uint64()), in.match.pattern, in.match.name, offset
	f.Seen = c.start.UTC().Truncate(time.Second)
	c.files = append(c.files, f)
	c.advanceLineage()
	if c.resumed {
		c.addPartition(f)
	} else if c.afterState {
		f.Start = new(offset) // for a return to the last checkpoint, which lacks the file
	}
	c.attach(f, in)
	return f
}

// attach makes f refer to the candidate's inode and content, and takes over its descriptor.
func (c *scan) attach(f *file, in *candidate) {
	id := inodeOf(in.info)
	f.Path, f.Device, f.Inode = realPath(in.match.name), id.device, id.number
	f.Content, f.Modified, f.changed = in.content, in.info.ModTime().UTC(), c.now()
	f.Packed, f.Born = in.packedSize(in.info), birthTime(in.file)
	c.byNumber[id.number], c.dirty = append(c.byNumber[id.number], f), true
	c.reindex(f)
	in.attached = true
	c.hold(f, in.openFile)
}
