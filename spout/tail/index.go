package tail

import (
	"bytes"
	"math/bits"
	"path/filepath"
	"slices"
)

// This file has the indexes that narrow down which files a scan compares, so that a scan's work is not quadratic in the
// number of files. A look-up may return false positives, but never misses a file.

// A prefixSum is the checksum of a file's first 1<<level bytes. top is set for the longest prefix that the file has.
type prefixSum struct {
	level int
	sum   uint32
	top   bool
}

// A headIndex maps prefix checksums to the numbers of the files that start with those prefixes.
type headIndex map[prefixSum][]int

// prefixSums returns the checksums in Head that cover a power of two bytes.
func (p fingerprint) prefixSums() []uint32 {
	return p.Head[:bits.Len64(uint64(min(p.Size, headBytes)))]
}

func prefixSumsOf(head []byte) []uint32 {
	if len(head) == 0 {
		return nil
	}
	p, _ := takeFingerprint(bytes.NewReader(head), int64(len(head))) // all the bytes are there
	return p.prefixSums()
}

func (x headIndex) add(sums []uint32, number int) {
	for level, sum := range sums {
		key := prefixSum{level, sum, level == len(sums)-1}
		x[key] = append(x[key], number)
	}
}

// find returns the files whose prefixes agree with sums, up to the length of the shorter of the two.
func (x headIndex) find(sums []uint32) (numbers []int) {
	for level, sum := range sums {
		numbers = append(numbers, x[prefixSum{level, sum, true}]...)
		if level == len(sums)-1 {
			numbers = append(numbers, x[prefixSum{level, sum, false}]...)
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

// A nameIndex maps a name to the numbers of the files that have that name, or a related one.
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

// A fileIndex finds known files. Its numbers are indexes into follower.files.
type fileIndex struct {
	numbers map[*file]int
	byHead  headIndex
	fresh   headIndex // replaces byHead for the files that this scan has admitted and that still exist
	byName  nameIndex
}

// indexed returns the index of the known files. It is built on first use, since most scans do not need it.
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

// reindex adds f's current path and content to the index.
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
	heads.add(f.Content.prefixSums(), number)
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
	index, sums := c.indexed(), prefixSumsOf(head)
	return pick(c.files, append(index.byHead.find(sums), index.fresh.find(sums)...))
}

// possibleClaimants returns the known files that a new file may be the successor of. A file that this scan has admitted
// counts only if the new file is an archive, or if the admitted file has since disappeared.
func (c *scan) possibleClaimants(in *candidate) []*file {
	if in.archive != nil {
		return c.filesStarting(in.head)
	}
	return pick(c.files, c.indexed().byHead.find(prefixSumsOf(in.head)))
}

// refresh calls follower.refresh, and keeps the index up to date.
func (c *scan) refresh(f *file) {
	there := !f.needsSuccessor()
	c.follower.refresh(f)
	if there && f.needsSuccessor() {
		c.reindex(f)
	}
}

// filesAround returns the known files that are at path, that are an archive or a backup of path, or that path is named
// after.
func (c *scan) filesAround(path string) []*file {
	return pick(c.files, c.indexed().byName.find(append(originals(filepath.Base(path)), path)))
}

// logsBehind returns the known files that path is named after. Its index is reset by each poll, after the scan.
func (r *follower) logsBehind(path string) []*file {
	if r.byLogName == nil {
		r.byLogName = indexNames(r.files, (*file).names)
	}
	return pick(r.files, r.byLogName.find(originals(filepath.Base(path))))
}

// formsOf returns the known files that are named after f. Call it only after the scan has admitted its new files, since
// its index is built once.
func (c *scan) formsOf(f *file) []*file {
	if c.byOriginal == nil {
		c.byOriginal = indexNames(c.files, func(f *file) []string { return originals(filepath.Base(f.Path)) })
	}
	return pick(c.files, c.byOriginal.find(f.names()))
}

// names returns f's current name and its selected name, without their folders.
func (f *file) names() []string { return []string{filepath.Base(f.Path), filepath.Base(f.Name)} }

// A catalog finds the copies of known files in a list of other files. It reads each file's head at most once, and only
// if the file's name and time allow it to be a copy.
type catalog struct {
	files      []match
	unread     nameIndex // the files whose heads are unread, oldest first, by related names; archives are also under ""
	read       []bool
	byHead     headIndex
	unreadable []int // the files whose heads cannot be read for now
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

// similarFiles returns the files in a folder that may start with the same bytes as f. If folder is "", it searches the
// scan's unknown files. It considers files with related names, and all archives if anyArchive is set.
// It considers the files that f postdates only if backdated is set.
func (c *scan) similarFiles(f *file, folder string, anyArchive, backdated bool) []match {
	if c.catalogs[folder] == nil {
		files := c.unknown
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
			early := f.postdates(k.files[i])
			if early && !backdated || c.stopped() {
				break
			}
			k.unread[name] = k.unread[name][:len(k.unread[name])-1]
			if k.read[i] || k.files[i].info.Size() == 0 || early && !c.mayBeBackdatedCopy(k.files[i]) {
				continue
			}
			k.read[i] = true
			head := c.headOf(k.files[i])
			if len(head) == 0 {
				k.unreadable = append(k.unreadable, i)
			}
			k.byHead.add(prefixSumsOf(head), i)
		}
	}
	return pick(k.files, append(k.byHead.find(f.Content.prefixSums()), k.unreadable...))
}
