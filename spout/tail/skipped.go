package tail

import (
	"hash/crc32"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// This file handles rotated files that are skipped because they are older than the first run. Copying, restoring or
// compressing such a file can give it a new time, so the follower also remembers how the file starts.

// maxSkipped is how many skipped files are remembered.
const maxSkipped = 8192

// A skippedFile is a file that was too old to be read. This is a stored format.
type skippedFile struct {
	fileStamp
	// Head is the XXH64 of its first headBytes, unpacked.
	Head uint64 `json:"head,string"`
	// Restored says that it was found to be old by its head, and not by its time.
	Restored bool `json:"restored,omitempty"`
}

// A fileStamp identifies a skipped file without opening it.
type fileStamp struct {
	Inode    uint64 `json:"inode"`
	Modified int64  `json:"modified"` // in nanoseconds
	// Selected says that a pattern matched the file. A file that no pattern matched is read once a pattern does.
	Selected bool `json:"selected,omitempty"`
}

func fileStampOf(m match) fileStamp {
	return fileStamp{inodeOf(m.info).number, m.info.ModTime().UnixNano(), m.selected()}
}

// findRestored returns the old files among the given ones that are not remembered as skipped yet. It records in
// c.restored which are old files that have been given a new time, and in c.backdated which only seem to be old.
func (c *scan) findRestored(files []match, isOld func(match) bool) (old []match) {
	passed := make(map[fileStamp]skippedFile, len(c.store.SkippedFiles))
	for _, p := range c.store.SkippedFiles {
		passed[p.fileStamp] = p
	}
	var fresh, arrived []match
	c.restored, c.backdated, c.skipped = map[inode]bool{}, map[inode]bool{}, map[fileStamp]bool{}
	for _, m := range files {
		switch p, remembered := passed[fileStampOf(m)]; {
		case m.selected() && !isArchiveName(m.name) || c.owner(m) != nil:
		case remembered:
			c.skipped[p.fileStamp], c.restored[inodeOf(m.info)] = true, p.Restored
		case !isOld(m) && !c.isOldArchive(m):
			fresh = append(fresh, m)
		case c.arrivedLater(m):
			arrived = append(arrived, m)
		default:
			old = append(old, m)
		}
	}
	old = append(old, c.findBackdated(arrived)...)
	for _, m := range c.copiesOfSkipped(fresh) {
		old, c.restored[inodeOf(m.info)] = append(old, m), true
	}
	return old
}

// copiesOfSkipped returns the files that start like a skipped file which is no longer present.
func (c *scan) copiesOfSkipped(files []match) []match {
	type start struct {
		head     uint64
		selected bool
	}
	gone := map[start]bool{}
	for _, p := range c.store.SkippedFiles {
		if !c.skipped[p.fileStamp] {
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

// isUsualStart reports whether a file that is or was followed has the same head. A log can have the same text day after
// day, or begin with a long banner.
func (c *scan) isUsualStart(head []byte) bool {
	sum := crc32.ChecksumIEEE(head)
	hasHead := func(p *position) bool {
		return min(p.Content.Size, headBytes) == int64(len(head)) && p.Content.Head[len(p.Content.Head)-1] == sum
	}
	return slices.ContainsFunc(c.store.History, hasHead) ||
		slices.ContainsFunc(c.filesStarting(head), func(f *file) bool { return hasHead(&f.position) })
}

// rememberSkipped records files as skipped. To make room, it forgets the earliest skipped files that are not present.
func (c *scan) rememberSkipped(files []match) {
	slices.SortFunc(files, olderFirst)
	for i, m := range files {
		if len(c.skipped)+len(files)-i > maxSkipped || c.stopped() {
			// A file that is not remembered could not be told from a backdated one, so times decide until the next run.
			_, had := c.store.Began[m.pattern]
			delete(c.store.Began, m.pattern)
			c.dirty = c.dirty || had
			continue
		}
		p := skippedFile{fileStampOf(m), xxhash.Sum64(c.headOf(m)), c.restored[inodeOf(m.info)]}
		c.store.SkippedFiles, c.skipped[p.fileStamp], c.dirty = append(c.store.SkippedFiles, p), true, true
	}
	excess := len(c.store.SkippedFiles) - maxSkipped
	c.store.SkippedFiles = slices.DeleteFunc(c.store.SkippedFiles, func(p skippedFile) bool {
		if excess <= 0 || c.skipped[p.fileStamp] {
			return false
		}
		excess--
		return true
	})
}
