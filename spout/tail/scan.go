package tail

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// searchFor is how long a missing file, or the copy of a truncated one, is looked for. A scan is no snapshot, and
	// can miss a file that is renamed under it.
	searchFor = 3 * time.Second
	// A missing file is remembered in case it comes back: for longer if its disk may only be unmounted.
	forgetGone, forgetUnmounted = time.Hour, 7 * 24 * time.Hour
)

// A scan is one pass over all that the patterns select, and over the known files that they no longer do.
type scan struct {
	*follower
	finding
	listings
	start time.Time

	byNumber  map[uint64][]*file
	byName    map[string][]match // under both the whole path and its last part, if there are strangers
	matched   map[*file]bool
	fromStart map[string]bool // names to which StartAtEnd does not apply

	// Strangers are the files to be read that are not known yet.
	strangers  []match
	strangerAt map[string]match // by their paths
	copies     map[inode]int64  // how many of their bytes repeat another file
	copiedFrom map[inode]*file  // the logs that have got the bytes of some again: see separate
	postponed  map[inode]bool   // those that may yet become the successor of
	awaited    map[*file]bool   // one of these

	searched map[scheme]time.Time // see findBySchemes
	restored map[inode]bool       // see findRestored

	byOriginal nameIndex           // see formsOf
	index      *fileIndex          // nil until it is needed
	catalogs   map[string]*catalog // by folder
}

func (r *follower) scan() {
	c := scan{
		follower: r, start: r.now(), finding: r.patterns.find(),
		byNumber: map[uint64][]*file{}, matched: make(map[*file]bool, len(r.files)),
		listings: newListings(), fromStart: map[string]bool{}, strangerAt: map[string]match{},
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

	var strangers []match
	for _, m := range c.matches {
		switch {
		case c.recognise(m):
		case m.info.Size() == 0:
			r.empty[realPath(m.name)] = m.name
		default:
			strangers = append(strangers, m)
		}
	}
	for _, f := range r.files {
		if !c.matched[f] && !f.Buried {
			c.pursue(f)
		}
	}
	c.strangers = append(c.findRotated(strangers), strangers...)
	for _, m := range c.strangers {
		c.strangerAt[realPath(m.name)] = m
	}
	// The order of these three steps is what keeps a copy from being read as a new file: see holdBackCopies.
	strangers = c.holdBackCopies(slices.DeleteFunc(slices.Clone(c.strangers), c.isOldArchive))
	c.adoptSuccessors()
	r.mustScan = r.mustScan || c.hasNewScheme()
	for _, m := range strangers {
		c.admit(m)
	}
	if c.stopped() { // files that are missing have not been searched for to the end
		return
	}

	for _, f := range r.files {
		c.giveUpOn(f)
		if f.readable() {
			c.finding.folders[filepath.Dir(f.Path)] = true
		}
	}
	for path := range r.empty {
		c.finding.folders[filepath.Dir(path)] = true
	}
	r.folders, r.found = c.finding.folders, c.problems
	r.firstRun, r.flume, r.scanned = false, nil, r.now()
}

// owner returns the known file whose inode m has, if there is one.
func (c *scan) owner(m match) *file {
	id := inodeOf(m.info)
	for _, f := range c.byNumber[id.number] {
		// Devices can be numbered anew when a host restarts, so the same folder will do in place of the same device.
		if f.Inode == id.number && !f.Truncated && !f.Buried && (f.Device == id.device ||
			f.handle == nil && !c.matched[f] && filepath.Dir(f.Path) == filepath.Dir(realPath(m.name))) {
			return f
		}
	}
	return nil
}

// recognise reports whether m is a known file, and brings that up to date.
func (c *scan) recognise(m match) bool {
	f := c.owner(m)
	if f == nil || c.matched[f] { // under another name
		return f != nil
	}
	if f.Name != m.name || !f.readable() || f.err != nil || !f.looksLike(m.info) || c.scanned.IsZero() {
		c.visit(f, realPath(m.name))
		if f.Truncated || f.Buried {
			return false
		}
	}
	if f.ignored && !slices.Contains(c.cfg.Paths, f.Pattern) {
		f.Pattern = m.pattern
	}
	c.dirty = c.dirty || f.Name != m.name || !f.Unmatched.IsZero()
	f.Name, f.Device, f.Unmatched, f.ignored = m.name, inodeOf(m.info).device, time.Time{}, false
	c.matched[f] = true
	return true
}

// visit looks at f, whose inode has been found at path.
func (c *scan) visit(f *file, path string) {
	before, rotated := f.Path, !f.Unmatched.IsZero() && f.Unmatched.Before(c.start)
	f.Path, f.missing, c.dirty = path, time.Time{}, c.dirty || before != path
	c.refresh(f)
	if f.Truncated {
		// Either it was truncated, and a copy has a name like the one that it had, or its inode has been used again. An
		// old file that is long out of the patterns must not take a later file of the same text for its copy.
		f.Path, f.reused = before, rotated && before != path
		return
	}
	f.regain()
	if before != path {
		f.noteRotation()
		f.relocated = c.start
		c.reindex(f)
	}
}

// pursue follows a file that no pattern has matched, as after a rotation.
func (c *scan) pursue(f *file) {
	if f.Unmatched.IsZero() {
		f.Unmatched, c.dirty = c.start.UTC(), true
	}
	if (f.Truncated || f.Lost) && f.missing.IsZero() { // in an earlier run
		f.missing = c.start
	}
	if f.Truncated || f.ignored || f.Lost || !f.deleted.IsZero() {
		return
	}
	if info, err := os.Lstat(f.Path); err == nil && inodeOf(info).number == f.Inode {
		if !f.looksLike(info) || !f.readable() {
			c.visit(f, f.Path)
		}
	} else if err != nil && !isAbsent(err) {
		f.err = err
	} else if f.handle != nil && c.isUnlinked(f) { // there is nothing to search for
		return
	} else if m, found := c.findInode(f.Inode, c.nearby(filepath.Dir(f.Path), true)...); found {
		c.visit(f, m.name)
	} else if f.handle == nil {
		c.judge(f, errMoved)
	}
}

// isUnlinked reports whether a file that is held open has been deleted.
func (c *scan) isUnlinked(f *file) bool {
	c.refresh(f)
	return !f.deleted.IsZero()
}

// giveUpOn ends the search for a missing file when that has lasted long enough, and later forgets the file.
func (c *scan) giveUpOn(f *file) {
	if f.Lost && c.scanned.IsZero() && !c.resumed {
		c.lose(f, Range{f.Offset, f.Content.Size}, "it was gone, and the last run ended before all its records were acked")
	}
	away := c.start.Sub(f.Unmatched)
	switch {
	case f.Buried:
	case c.awaited[f]:
		c.mustScan = c.mustScan || !f.delaying
	case !f.deleted.IsZero() && f.handle != nil:
		if f.finished() && c.isAbandoned(f) {
			c.bury(f, "")
		}
	case f.Unmatched.IsZero() && f.missing.IsZero():
	case f.missing.IsZero():
		if min(away, c.start.Sub(f.Modified)) > forgetUnmounted && (f.finished() || f.ignored) && f.handle == nil {
			c.retire(f)
		}
	case !f.Lost && c.start.Sub(f.missing) < searchFor && (!c.cfg.StopAtEnd || !f.finished() || f.missing.After(c.start)):
		c.mustScan = true
	case f.reused:
		c.reportGap(f)
		c.bury(f, "it was deleted")
	case f.Truncated:
		c.reportGap(f)
		c.bury(f, "it was truncated, and no copy was found")
	default:
		c.reportGap(f)
		c.giveUp(f, "it was deleted, or moved to another folder")
		if f.Unmatched.IsZero() || away <= forgetGone {
			return
		}
		folder, err := os.Stat(filepath.Dir(f.Path))
		if away > forgetUnmounted || err == nil && inodeOf(folder).device == f.Device {
			c.bury(f, "")
		}
	}
}

// admit makes a new file of m, unless it has become known since it was matched.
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
	if c.isClaimed(in) || c.separate(in) {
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

// register gives a candidate its origin, and takes over its descriptor.
func (c *scan) register(in *candidate, offset int64) *file {
	f := &file{live: !c.scanned.IsZero(), admitted: c.start}
	f.Origin, f.Pattern, f.Name, f.Offset = max(1, rand.Uint64()), in.match.pattern, in.match.name, offset
	f.Seen = c.start.UTC().Truncate(time.Second)
	c.files = append(c.files, f)
	if c.resumed {
		c.enrol(f)
	} else if c.afterState {
		f.Start = new(offset) // for a return to the last checkpoint, which lacks the file
	}
	c.settleIn(f, in)
	return f
}

// settleIn makes a candidate the place of f's bytes, and takes over its descriptor.
func (c *scan) settleIn(f *file, in *candidate) {
	id := inodeOf(in.info)
	f.Path, f.Device, f.Inode = realPath(in.match.name), id.device, id.number
	f.Content, f.Modified, f.changed = in.content, in.info.ModTime().UTC(), c.now()
	f.Packed, f.Born = in.packedSize(in.info), born(in.file)
	c.byNumber[id.number], c.dirty = append(c.byNumber[id.number], f), true
	c.reindex(f)
	in.attached = true
	c.hold(f, in.opened)
}
