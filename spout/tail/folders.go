package tail

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxNearby is how many folders are searched for a file that has left its own.
const maxNearby = 256

// A dirCache holds the folder listings of one scan, so that the scan reads each folder once.
type dirCache struct {
	entries map[string][]fs.DirEntry
	regular map[string][]match
	inodes  map[string]map[uint64]match
	around  map[around][]string
	shaped  map[string]map[string][]fs.DirEntry // by folder and shape
	real    map[string]string
}

type around struct {
	folder string
	all    bool
}

func newDirCache() dirCache {
	return dirCache{
		entries: map[string][]fs.DirEntry{}, regular: map[string][]match{}, inodes: map[string]map[uint64]match{},
		around: map[around][]string{}, shaped: map[string]map[string][]fs.DirEntry{}, real: map[string]string{},
	}
}

func (l dirCache) entriesOf(folder string) []fs.DirEntry {
	if _, listed := l.entries[folder]; !listed {
		l.entries[folder], _ = os.ReadDir(folder) // after an error the file is not found, and that is reported
	}
	return l.entries[folder]
}

// list returns the regular files in a folder, as matches of no pattern.
func (l dirCache) list(folder string) []match {
	if _, listed := l.regular[folder]; !listed {
		l.regular[folder] = nil
		for _, entry := range l.entriesOf(folder) {
			if m, ok := regularFile(folder, entry); ok {
				l.regular[folder] = append(l.regular[folder], m)
			}
		}
	}
	return l.regular[folder]
}

func regularFile(folder string, entry fs.DirEntry) (match, bool) {
	info, err := entry.Info()
	return match{name: filepath.Join(folder, entry.Name()), info: info}, err == nil && info.Mode().IsRegular()
}

func (l dirCache) has(folder, name string) bool {
	_, found := slices.BinarySearchFunc(l.entriesOf(folder), name, func(entry fs.DirEntry, name string) int {
		return strings.Compare(entry.Name(), name)
	})
	return found
}

// fitting returns the entries of a folder whose names, without an archive's extension, fit the placeholders of form.
func (l dirCache) fitting(folder, form string) (entries []fs.DirEntry) {
	if l.shaped[folder] == nil {
		l.shaped[folder] = map[string][]fs.DirEntry{}
		for _, entry := range l.entriesOf(folder) {
			key := shape(plainName(entry.Name()))
			l.shaped[folder][key] = append(l.shaped[folder][key], entry)
		}
	}
	for _, entry := range l.shaped[folder][shape(form)] {
		if _, fits := fill(form, plainName(entry.Name())); fits {
			entries = append(entries, entry)
		}
	}
	return entries
}

// realFolder is a cached realPath, for folders.
func (l dirCache) realFolder(folder string) string {
	if l.real[folder] == "" {
		l.real[folder] = realPath(folder)
	}
	return l.real[folder]
}

// findInode returns the first file in the folders that has that inode number.
func (l dirCache) findInode(number uint64, folders ...string) (match, bool) {
	for _, folder := range folders {
		if l.inodes[folder] == nil {
			l.inodes[folder] = map[uint64]match{}
			for _, m := range slices.Backward(l.list(folder)) {
				l.inodes[folder][inodeOf(m.info).number] = m
			}
		}
		if m, found := l.inodes[folder][number]; found {
			return m, true
		}
	}
	return match{}, false
}

// nearby returns a folder and the folders that its files may be rotated to, nearest first. These are its siblings, and
// its subfolders up to two levels down. A sibling counts only if it is named like a folder for old files. The same
// holds for a subfolder unless all is set.
func (l dirCache) nearby(folder string, all bool) []string {
	key := around{folder, all}
	if l.around[key] == nil {
		below := l.subfolders(all, folder)
		beside := slices.DeleteFunc(l.subfolders(false, filepath.Dir(folder)), func(other string) bool {
			return other == folder || digits.MatchString(filepath.Base(other)) // a number suggests another instance or another day
		})
		below = below[:min(len(below), maxNearby)]
		folders := slices.Concat([]string{folder}, below, beside, l.subfolders(all, below...))
		l.around[key] = folders[:min(len(folders), maxNearby)]
	}
	return l.around[key]
}

func (l dirCache) subfolders(all bool, folders ...string) (paths []string) {
	for _, folder := range folders {
		for _, entry := range slices.Backward(l.entriesOf(folder)) { // the latest dates first
			if entry.IsDir() && (all || archiveFolder.MatchString(entry.Name())) {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return paths
}

// realPath resolves the symbolic links in a path. It returns a path that does not exist unchanged.
func realPath(name string) string {
	if path, err := filepath.EvalSymlinks(name); err == nil {
		return path
	}
	return name
}
