package tail

import (
	"hash/crc32"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// This file is about rotated files that are passed over because they are older than the first run. Their times say so
// only until they are copied, restored or compressed, so the follower remembers how they start.

// maxPassed is how many such files are remembered.
const maxPassed = 8192

// A passedFile is one that was too old to be read. This is a stored format.
type passedFile struct {
	sighting
	// Head is the XXH64 of its first headBytes, unpacked.
	Head uint64 `json:"head,string"`
	// Restored says that it was found to be old by its head, and not by its time.
	Restored bool `json:"restored,omitempty"`
}

// A sighting tells a passed file from others without opening it.
type sighting struct {
	Inode    uint64 `json:"inode"`
	Modified int64  `json:"modified"` // in nanoseconds
	// Selected says that a pattern matched it. If none did, it is read once one does.
	Selected bool `json:"selected,omitempty"`
}

func sightingOf(m match) sighting {
	return sighting{inodeOf(m.info).number, m.info.ModTime().UnixNano(), m.selected()}
}

// findRestored remembers the old ones among some files, and notes which of the others are old files with a new time.
func (c *scan) findRestored(files []match, isOld func(match) bool) {
	passed := make(map[sighting]passedFile, len(c.store.Passed))
	for _, p := range c.store.Passed {
		passed[p.sighting] = p
	}
	var old, fresh []match
	present := map[sighting]bool{}
	c.restored = map[inode]bool{}
	for _, m := range files {
		switch p, remembered := passed[sightingOf(m)]; {
		case m.selected() && !isArchiveName(m.name) || c.owner(m) != nil:
		case remembered:
			present[p.sighting], c.restored[inodeOf(m.info)] = true, p.Restored
		case isOld(m) || c.isOldArchive(m):
			old = append(old, m)
		default:
			fresh = append(fresh, m)
		}
	}
	for _, m := range c.copiesOfPassed(fresh, present) {
		old, c.restored[inodeOf(m.info)] = append(old, m), true
	}
	slices.SortFunc(old, olderFirst)
	room := max(0, maxPassed-len(present))
	c.pass(old[max(0, len(old)-room):], present)
}

// copiesOfPassed returns the files that start like a passed file which is no longer present.
func (c *scan) copiesOfPassed(files []match, present map[sighting]bool) []match {
	type start struct {
		head     uint64
		selected bool
	}
	gone := map[start]bool{}
	for _, p := range c.store.Passed {
		if !present[p.sighting] {
			gone[start{p.Head, p.Selected}] = true
		}
	}
	return slices.DeleteFunc(files, func(m match) bool {
		if len(gone) == 0 || c.stopped() {
			return true
		}
		head := c.headOf(m)
		return len(head) == 0 || !gone[start{xxhash.Sum64(head), m.selected()}] || c.isUsualStart(head)
	})
}

// isUsualStart reports whether a file that is or was followed starts like that too. A log can have the same text day
// after day, or begin with a long banner.
func (c *scan) isUsualStart(head []byte) bool {
	sum := crc32.ChecksumIEEE(head)
	hasHead := func(p *position) bool {
		return min(p.Content.Size, headBytes) == int64(len(head)) && p.Content.Head[len(p.Content.Head)-1] == sum
	}
	return slices.ContainsFunc(c.store.History, hasHead) ||
		slices.ContainsFunc(c.filesStarting(head), func(f *file) bool { return hasHead(&f.position) })
}

// pass remembers some files. To make room it forgets the earliest of those that are not present.
func (c *scan) pass(files []match, present map[sighting]bool) {
	for _, m := range files {
		if c.stopped() {
			break
		}
		p := passedFile{sightingOf(m), xxhash.Sum64(c.headOf(m)), c.restored[inodeOf(m.info)]}
		c.store.Passed, present[p.sighting], c.dirty = append(c.store.Passed, p), true, true
	}
	excess := len(c.store.Passed) - maxPassed
	c.store.Passed = slices.DeleteFunc(c.store.Passed, func(p passedFile) bool {
		if excess <= 0 || present[p.sighting] {
			return false
		}
		excess--
		return true
	})
}
