package tail

import (
	"bytes"
	"math/bits"
	"path/filepath"
	"slices"
)

// This file narrows down which files a scan compares, so that its work does not grow with the square of their number.
// An index may give more files than fit, and never gives fewer.

// A rung is the checksum of a file's first 1<<level bytes. The top one is the longest that the file has.
type rung struct {
	level int
	sum   uint32
	top   bool
}

// A headIndex holds the numbers of some files by how those start.
type headIndex map[rung][]int

// wholeRungs returns the checksums in Head that are of a power of two bytes.
func (p fingerprint) wholeRungs() []uint32 {
	return p.Head[:bits.Len64(uint64(min(p.Size, headBytes)))]
}

func rungsOf(head []byte) []uint32 {
	if len(head) == 0 {
		return nil
	}
	p, _ := takeFingerprint(bytes.NewReader(head), int64(len(head))) // all the bytes are there
	return p.wholeRungs()
}

func (x headIndex) add(sums []uint32, number int) {
	for level, sum := range sums {
		key := rung{level, sum, level == len(sums)-1}
		x[key] = append(x[key], number)
	}
}

// find returns the files that agree with sums as far as the shorter of the two goes.
func (x headIndex) find(sums []uint32) (numbers []int) {
	for level, sum := range sums {
		numbers = append(numbers, x[rung{level, sum, true}]...)
		if level == len(sums)-1 {
			numbers = append(numbers, x[rung{level, sum, false}]...)
		}
	}
	return numbers
}

// pick returns the items with those numbers, in order and once each.
func pick[T any](items []T, numbers []int) (picked []T) {
	slices.Sort(numbers)
	for _, number := range slices.Compact(numbers) {
		picked = append(picked, items[number])
	}
	return picked
}

// A nameIndex holds the numbers of some files by names that they have, or that they are related to.
type nameIndex map[string][]int

func indexNames(files []*file, namesOf func(*file) []string) nameIndex {
	x := nameIndex{}
	for number, f := range files {
		x.add(namesOf(f), number)
	}
	return x
}

func (x nameIndex) add(names []string, number int) {
	for _, name := range slices.Compact(names) {
		x[name] = append(x[name], number)
	}
}

func (x nameIndex) find(names []string) (numbers []int) {
	for _, name := range names {
		numbers = append(numbers, x[name]...)
	}
	return numbers
}

// A fileIndex finds known files. Its numbers are places in the follower's files.
type fileIndex struct {
	numbers map[*file]int
	byHead  headIndex
	fresh   headIndex // in place of byHead, for those that this scan has admitted and that are still there
	byName  nameIndex
}

// indexed returns the index of the known files, which is made only for a scan that needs it.
func (c *scan) indexed() *fileIndex {
	if c.index == nil {
		c.index = &fileIndex{numbers: map[*file]int{}, byHead: headIndex{}, fresh: headIndex{}, byName: nameIndex{}}
	}
	for i := len(c.index.numbers); i < len(c.files); i++ {
		c.index.numbers[c.files[i]] = i
		c.reindex(c.files[i])
	}
	return c.index
}

// reindex notes that f has another path or other content.
func (c *scan) reindex(f *file) {
	if c.index == nil {
		return
	}
	number, ok := c.index.numbers[f]
	if !ok {
		return
	}
	heads := c.index.byHead
	if f.admitted.Equal(c.start) && !f.needsSuccessor() {
		heads = c.index.fresh
	}
	heads.add(f.Content.wholeRungs(), number)
	names := append(f.names(), f.Path, plainName(f.Path))
	if !f.relocated.IsZero() && isBackupName(f.Path) {
		for _, name := range originals(filepath.Base(f.Path)) {
			names = append(names, filepath.Join(filepath.Dir(f.Path), name))
		}
	}
	c.index.byName.add(names, number)
}

// filesStarting returns the known files that may share that head.
func (c *scan) filesStarting(head []byte) []*file {
	index, sums := c.indexed(), rungsOf(head)
	return pick(c.files, append(index.byHead.find(sums), index.fresh.find(sums)...))
}

// possibleClaimants returns the known files that may have gone on in a new one. Those that this scan has admitted
// count only for an archive, or if they have been seen to go.
func (c *scan) possibleClaimants(in *candidate) []*file {
	if in.archive != nil {
		return c.filesStarting(in.head)
	}
	return pick(c.files, c.indexed().byHead.find(rungsOf(in.head)))
}

// refresh is the follower's, and keeps the index up to date.
func (c *scan) refresh(f *file) {
	there := !f.needsSuccessor()
	c.follower.refresh(f)
	if there && f.needsSuccessor() {
		c.reindex(f)
	}
}

// filesAround returns the known files that are at path, that are an archive or a backup of it, or that it is named after.
func (c *scan) filesAround(path string) []*file {
	return pick(c.files, c.indexed().byName.find(append(originals(filepath.Base(path)), path)))
}

// logsBehind returns the known files that path is named after. It serves the part of a look that follows the scan.
func (r *follower) logsBehind(path string) []*file {
	if r.byLogName == nil {
		r.byLogName = indexNames(r.files, (*file).names)
	}
	return pick(r.files, r.byLogName.find(originals(filepath.Base(path))))
}

// formsOf returns the known files that are named after f. It serves the part of a scan that follows the admissions.
func (c *scan) formsOf(f *file) []*file {
	if c.byOriginal == nil {
		c.byOriginal = indexNames(c.files, func(f *file) []string { return originals(filepath.Base(f.Path)) })
	}
	return pick(c.files, c.byOriginal.find(f.names()))
}

// names returns those that f has had, without their folders.
func (f *file) names() []string { return []string{filepath.Base(f.Path), filepath.Base(f.Name)} }

// A catalog finds the copies of known files among some others. It reads the head of a file once, and only when the
// file's name and time allow that it is such a copy.
type catalog struct {
	files  []match
	unread nameIndex // by related names, and archives also under "", oldest first
	read   []bool
	byHead headIndex
	vague  []int // those whose heads cannot be read for now
}

func newCatalog(files []match) *catalog {
	k := &catalog{files: files, unread: nameIndex{}, read: make([]bool, len(files)), byHead: headIndex{}}
	for i, m := range files {
		names := append(originals(filepath.Base(m.name)), filepath.Base(m.name))
		if isArchiveName(m.name) {
			names = append(names, "")
		}
		k.unread.add(names, i)
	}
	for _, numbers := range k.unread {
		slices.SortFunc(numbers, func(a, b int) int { return files[a].info.ModTime().Compare(files[b].info.ModTime()) })
	}
	return k
}

// alike returns the files in a folder, or the strangers if that is "", that may start as f does. It looks at those with
// related names, and at the other archives if it is asked to.
func (c *scan) alike(f *file, folder string, anyArchive bool) []match {
	if c.catalogs[folder] == nil {
		files := c.strangers
		if folder != "" {
			files = c.list(folder)
		}
		c.catalogs[folder] = newCatalog(files)
	}
	k := c.catalogs[folder]
	names := append(originals(filepath.Base(f.Path)), f.names()...)
	if anyArchive {
		names = append(names, "")
	}
	for _, name := range names {
		for _, i := range slices.Backward(k.unread[name]) {
			if f.Modified.Sub(k.files[i].info.ModTime()) > copyLead || c.stopped() {
				break
			}
			k.unread[name] = k.unread[name][:len(k.unread[name])-1]
			if k.read[i] || k.files[i].info.Size() == 0 {
				continue
			}
			k.read[i] = true
			head := c.headOf(k.files[i])
			if len(head) == 0 {
				k.vague = append(k.vague, i)
			}
			k.byHead.add(rungsOf(head), i)
		}
	}
	return pick(k.files, append(k.byHead.find(f.Content.wholeRungs()), k.vague...))
}
