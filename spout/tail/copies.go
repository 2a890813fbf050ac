package tail

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// This file is about copytruncate. A rotator copies app.log to app.log.1, and some time later truncates app.log.
//
// Between the two steps the copy must not be read as a new file, though it is one in every respect. After them it must
// take over the origin and the position of what app.log held. Either state can be the first that the follower sees.

const (
	// A file that looks like a copy is read after all if it stays as it is for so long, and its original is not
	// truncated. It gets more time for its size, since a rotator syncs the copy first.
	copyWait, copyWaitAtEnd = 30 * time.Second, 5 * time.Second
	copyBytesPerSecond      = 10 << 20
	// copyLead is how much older than its original's last write a copy can be.
	copyLead = time.Minute
)

// A suspect is a new file that may be a copy whose original has yet to be truncated.
type suspect struct {
	size  int64
	since time.Time
}

// originals returns the names of which name may be a rotated form: app.log for app.log.1, app.log-20260314, app.log.old,
// app.1.log and app-2026-03-14.log, but not for app-error.log.
func originals(name string) (names []string) {
	extension := filepath.Ext(name)
	for i := 1; i < len(name)-1; i++ {
		if !strings.ContainsRune(".-_", rune(name[i])) {
			continue
		}
		names = append(names, name[:i])
		if next := name[i+1]; i < len(name)-len(extension) && '0' <= next && next <= '9' && extension != "" {
			names = append(names, name[:i]+extension)
		}
	}
	return names
}

// holdBackCopies returns the strangers that can be admitted: those that are not the start of a file with a related name.
//
// If a stranger is a copy and is not held back, then its original had been truncated by the time of the comparison.
// The original is looked at again after that, and so adoptCopies, which comes next, knows of the truncation.
func (c *scan) holdBackCopies(strangers []match) []match {
	before := c.suspects
	c.suspects = nil
	if len(strangers) == 0 || c.firstRun && c.cfg.StartAtEnd {
		return strangers
	}
	byName := map[string][]match{} // under both the whole path and its last part
	for _, m := range c.matches {
		byName[m.name] = append(byName[m.name], m)
		byName[filepath.Base(m.name)] = append(byName[filepath.Base(m.name)], m)
	}
	c.suspects = map[inode]suspect{}
	return slices.DeleteFunc(strangers, func(m match) bool {
		var near, far []match
		for _, name := range originals(filepath.Base(m.name)) {
			near, far = append(near, byName[filepath.Join(filepath.Dir(m.name), name)]...), append(far, byName[name]...)
		}
		if len(near) == 0 { // logrotate's olddir
			near = far
		}
		if !slices.ContainsFunc(near, func(original match) bool { return c.isStartOf(m, original) }) {
			return false
		}
		s := before[inodeOf(m.info)]
		if s.size != m.info.Size() {
			s = suspect{m.info.Size(), c.start}
		}
		wait, waited := copyWait, c.start.Sub(s.since)
		if c.cfg.StopAtEnd {
			wait, waited = copyWaitAtEnd, max(waited, c.start.Sub(m.info.ModTime()))
		}
		if waited >= wait+time.Duration(s.size/copyBytesPerSecond)*time.Second {
			return false
		}
		c.suspects[inodeOf(m.info)], c.mustScan = s, true
		return true
	})
}

// isStartOf reports whether another file starts with all that m holds. If not, that file is looked at again.
func (c *scan) isStartOf(m, original match) bool {
	if inodeOf(m.info) == inodeOf(original.info) {
		return false
	}
	in, err := openCandidate(m)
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

// adoptCopies moves each truncated file to its copy: among the selected files, or else in its folder.
func (c *scan) adoptCopies() {
	for _, f := range c.files {
		if !f.Truncated || f.dead || f.ignored {
			continue
		}
		in := c.findCopy(f)
		if in == nil {
			continue
		}
		c.lose(f.Name, f.Content.Size-max(in.content.Size, f.read()),
			"it was written to after it had been copied and before it was truncated")
		if in.match.pattern != "" {
			f.Name, f.Unmatched, c.matched[f] = in.match.name, time.Time{}, true
		}
		f.Truncated, f.copied, f.missing = false, true, time.Time{}
		delete(c.suspects, inodeOf(in.info))
		c.settleIn(f, in)
	}
}

// findCopy prefers a copy that has all that f is known to have had. Of several it takes the oldest, since the others
// are of later rotations. A shorter one will do, as f may have been seen after it was copied.
func (c *scan) findCopy(f *file) (best *candidate) {
	var related []match
	for _, m := range slices.Concat(c.matches, c.list(filepath.Dir(f.Path))) {
		if m.info.Size() == 0 || f.Modified.Sub(m.info.ModTime()) > copyLead || c.owner(m) != nil {
			continue
		}
		names := originals(filepath.Base(m.name))
		if slices.Contains(names, filepath.Base(f.Path)) || slices.Contains(names, filepath.Base(f.Name)) {
			related = append(related, m)
		}
	}
	slices.SortStableFunc(related, func(a, b match) int {
		// Written in one tick of the clock, app.log.2 is older than app.log.1.
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), strings.Compare(b.name, a.name))
	})
	for _, m := range related {
		in, err := openCandidate(m)
		if err != nil {
			continue
		}
		whole, _ := f.Content.starts(in)
		if !whole && (in.content.Size == 0 || !f.Content.grewFrom(in.content) || best != nil &&
			best.content.Size >= in.content.Size) {
			in.close()
			continue
		}
		if best != nil {
			best.close()
		}
		if best = in; whole {
			break
		}
	}
	return best
}
