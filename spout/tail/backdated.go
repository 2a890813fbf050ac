package tail

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// This file handles rotated files whose modification times have been set back, as by tar, rsync -t or a restore. By its
// time such a file is too old to be read, or to be the copy of a known file, so its content decides.

// arrivedLater reports whether m was created after the first scan of its pattern. If the file system keeps no creation
// times, the inode's change time stands in. No tool can set either back.
func (c *scan) arrivedLater(m match) bool {
	began, ok := c.store.Began[m.pattern]
	if !ok || began.Equal(c.start) {
		return false
	}
	o, err := m.open()
	if err != nil { // admit will report the error, or the next scan will find the file
		return true
	}
	defer o.close()
	var stat unix.Stat_t
	_ = unix.Fstat(int(o.file.Fd()), &stat) // it has just succeeded in open
	return cmp.Or(birthTime(o.file), stat.Ctim.Nano()) > began.UnixNano()
}

// findBackdated records in c.backdated which of the files that arrived with an old time have unknown content. It
// returns those that must be remembered as skipped. A copy of a followed file is neither, since it may still become
// that file's successor.
func (c *scan) findBackdated(arrived []match) (old []match) {
	if len(arrived) == 0 {
		return nil
	}
	skipped := map[uint64][]time.Time{} // by head
	for _, p := range c.store.SkippedFiles {
		skipped[p.Head] = append(skipped[p.Head], time.Unix(0, p.Modified))
	}
	for _, m := range arrived {
		head := c.headOf(m)
		times := skipped[xxhash.Sum64(head)]
		keptTime := slices.ContainsFunc(times, func(t time.Time) bool { return sameTime(t, m.info.ModTime()) })
		if len(head) > 0 && (keptTime || len(times) > 0 && !c.isUsualStart(head)) {
			old = append(old, m)
			continue
		}
		in, err := c.openCandidate(m)
		if err != nil { // admit will get the same error and report it
			c.backdated[inodeOf(m.info)] = true
			continue
		}
		in.close()
		switch {
		case slices.ContainsFunc(c.filesStarting(head), func(f *file) bool { return f.Content.equal(in.content) }):
		case slices.ContainsFunc(c.store.History, func(p *position) bool { return p.Content.equal(in.content) }):
			old = append(old, m)
		default:
			c.backdated[inodeOf(m.info)] = true
		}
	}
	return old
}

// mayBeBackdatedCopy reports whether m can be a copy of a known file although its time is too early for that.
func (c *scan) mayBeBackdatedCopy(m match) bool {
	unselected, selected := fileStampOf(m), fileStampOf(m) // a folder's listing does not say which it is
	unselected.Selected, selected.Selected = false, true
	return !c.skipped[unselected] && !c.skipped[selected] && c.owner(m) == nil
}
