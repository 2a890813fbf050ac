package tail

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// This file finds files that the follower has never seen under a selected name, because they were written and rotated
// between two scans, or while the spout was stopped. They are found by their names, and told from old rotated files by
// their modification times. Both times in such a comparison come from the file system, whose clock may differ from
// ours.

// A logFolder is the logs that are written in one folder, and the folders that they are known to be rotated to.
type logFolder struct {
	names   map[string]string // the selected name of each log, by the last part of its path
	stems   map[string]bool   // those last parts, without their extensions
	folders []string          // where rotated files have been seen
}

// mayHave reports whether a file could turn out to be a rotated form of one of the logs, once its scheme is known.
func (logs *logFolder) mayHave(name string, elsewhere bool) bool {
	return (elsewhere || digits.MatchString(name)) &&
		slices.ContainsFunc(originals(name), func(original string) bool { return logs.stems[original] })
}

// logFolders groups the known and the unknown logs by the real paths of their folders.
func (c *scan) logFolders(unknown []match) map[string]*logFolder {
	logFolders := map[string]*logFolder{}
	add := func(path, name string) *logFolder {
		folder := c.realFolder(filepath.Dir(path))
		if logFolders[folder] == nil {
			logFolders[folder] = &logFolder{names: map[string]string{}, stems: map[string]bool{}}
		}
		logFolders[folder].names[filepath.Base(path)] = name
		logFolders[folder].stems[strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))] = true
		return logFolders[folder]
	}
	for _, m := range unknown {
		add(realPath(m.name), m.name)
	}
	for path, name := range c.empty {
		add(path, name)
	}
	for _, f := range c.files {
		switch folder := filepath.Dir(f.Path); {
		case f.ignored:
		case f.Rotated:
			logs := add(f.Name, f.Name)
			if !slices.Contains(logs.folders, folder) {
				logs.folders = append(logs.folders, folder)
			}
		default:
			add(f.Path, f.Name)
		}
	}
	return logFolders
}

// findRotated returns the files that no pattern selects and that are rotated forms of selected ones, oldest first.
// It leaves out those that are known, and those that were already there when their pattern came into use.
func (c *scan) findRotated(unknown []match) []match {
	found, similar := c.findByNames(unknown)
	for folder := range c.globResult.folders { // an archive of a selected name needs no log that is still there
		for _, entry := range c.entriesOf(folder) {
			if !isArchiveName(entry.Name()) {
				continue
			}
			name := filepath.Join(folder, plainName(entry.Name()))
			if pattern := c.patterns.selecting(name); pattern != "" {
				if m, ok := regularFile(folder, entry); ok && found[inodeOf(m.info)].info == nil {
					m.rotatedFrom, m.pattern = name, pattern
					found[inodeOf(m.info)] = m
				}
			}
		}
	}
	early := c.findBySchemes(found)
	for _, m := range c.matches {
		delete(found, inodeOf(m.info))
		delete(similar, inodeOf(m.info))
	}
	maps.DeleteFunc(similar, func(id inode, _ match) bool { return found[id].info != nil })
	rotated := slices.SortedFunc(maps.Values(found), olderFirst)
	c.startPatterns(rotated)
	rotated = slices.DeleteFunc(rotated, func(m match) bool { return m.pattern == "" || m.info.Size() == 0 })
	isOld := func(m match) bool {
		id := inodeOf(m.info)
		return early[id] || similar[id].info != nil || !m.selected() && !m.info.ModTime().After(c.store.Since[m.pattern])
	}
	c.old = c.findRestored(slices.Concat(rotated, unknown, slices.Collect(maps.Values(similar))), isOld)
	return slices.DeleteFunc(rotated, func(m match) bool { return isOld(m) && !c.backdated[inodeOf(m.info)] || c.isKnown(m) })
}

// findByNames returns the files that have the names which rotators commonly give. On the first run it also returns
// files whose names are only similar. Those must be recorded as old now, in case a scheme later covers them.
func (c *scan) findByNames(unknown []match) (found, similar map[inode]match) {
	found, similar = map[inode]match{}, map[inode]match{}
	for home, logs := range c.logFolders(unknown) {
		for _, folder := range slices.Concat(c.nearby(home, false), logs.folders) {
			for _, entry := range c.entriesOf(folder) {
				name := c.logOf(logs, home, folder, entry.Name())
				if name == "" && (!c.firstRun || !logs.mayHave(entry.Name(), folder != home)) {
					continue
				}
				if m, ok := regularFile(folder, entry); ok && name == "" {
					similar[inodeOf(m.info)] = m
				} else if ok {
					m.rotatedFrom, m.pattern = name, c.patterns.selecting(name)
					found[inodeOf(m.info)] = m
				}
			}
		}
	}
	return found, similar
}

// findBySchemes adds the files that fit a known scheme to found. It returns those among them that are older than every
// file from which their scheme was learned.
func (c *scan) findBySchemes(found map[inode]match) (early map[inode]bool) {
	early, c.searched = map[inode]bool{}, c.schemes()
	for s, since := range c.searched {
		for _, m := range c.filesOf(s) {
			if id := inodeOf(m.info); found[id].info == nil || early[id] {
				found[id], early[id] = m, m.info.ModTime().Before(since)
			}
		}
	}
	return early
}

// hasNewScheme reports whether a copy that this scan adopted reveals a scheme that has not been searched yet.
func (c *scan) hasNewScheme() bool {
	if !slices.ContainsFunc(c.files, func(f *file) bool { return f.copied && f.relocated.Equal(c.start) }) {
		return false
	}
	for s, since := range c.schemes() {
		if searched, known := c.searched[s]; !known || since.Before(searched) {
			return true
		}
	}
	return false
}

// isKnown reports whether m is a known file, and not just a file that reuses the inode of a missing one.
func (c *scan) isKnown(m match) bool {
	if f := c.owner(m); f != nil && !f.ignored && !f.readable() {
		c.refreshAt(f, realPath(m.name))
	}
	return c.owner(m) != nil
}

// olderFirst orders rotated files by time. If the times are equal, app.log.2 counts as older than app.log.1.
func olderFirst(a, b match) int {
	return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), cmp.Compare(b.name, a.name))
}

// logOf returns the selected name of the log in home that the named file in folder is a rotated form of, or "". It is
// strict, because a false match would read a file that nobody asked for.
func (c *scan) logOf(logs *logFolder, home, folder, name string) string {
	plain := plainName(name)
	for _, original := range slices.Backward(originals(name)) {
		log := logs.names[original]
		if log == "" || folder != home && c.has(folder, original) { // that folder has a log of its own
			continue
		}
		// worker-2.log may well be the log of another worker.
		within := serialWithin(plain, original)
		sure := isDate(within) || plain != name || folder != home
		if (hasSerialAfter(plain, original) || within != "" && sure) && !c.patterns.excludes(filepath.Join(folder, plain)) {
			return log
		}
	}
	return ""
}

// startPatterns records, for each new pattern, the time after which rotated files are read. On the first run that time
// excludes all existing rotated files. On a later run it is the time of the last save.
func (c *scan) startPatterns(rotated []match) {
	if !c.scanned.IsZero() {
		return
	}
	start := c.seenUntil
	if c.firstRun {
		for _, m := range c.matches {
			if written := m.info.ModTime(); written.Before(c.start) {
				start = later(start, written.Add(-1))
			}
		}
		for _, m := range rotated {
			if written := m.info.ModTime(); written.Before(c.start.Add(time.Minute)) {
				start = later(start, written)
			}
		}
	}
	if c.firstRun && (c.cfg.StartAtEnd || c.cfg.FlumePositionsFile != "") {
		c.skipArchives(c.start)
	}
	c.skipArchives(c.skipUntil)
	since, began := map[string]time.Time{}, map[string]time.Time{}
	for _, pattern := range c.cfg.Paths {
		known, ok := c.store.Since[pattern]
		if !ok {
			known = start.UTC()
		}
		since[pattern], began[pattern] = known, cmp.Or(c.store.Began[pattern], c.start.UTC())
	}
	c.dirty = c.dirty || !maps.EqualFunc(since, c.store.Since, time.Time.Equal) || len(began) != len(c.store.Began)
	c.store.Since, c.store.Began = since, began
}

// skipArchives records that the archives near the selected files are not to be read if they were written by until.
func (c *scan) skipArchives(until time.Time) {
	if until.IsZero() {
		return
	}
	homes := maps.Clone(c.globResult.folders)
	for _, f := range c.files {
		homes[filepath.Dir(f.Path)] = true
	}
	for home := range homes {
		for _, folder := range c.nearby(realPath(home), false) {
			for _, m := range c.list(folder) {
				if written := m.info.ModTime(); isArchiveName(m.name) && !written.After(until) {
					c.skipArchivesIn(folder, written)
				}
			}
		}
	}
}

func (r *follower) skipArchivesIn(folder string, until time.Time) {
	if r.store.OldArchives == nil {
		r.store.OldArchives = map[string]time.Time{}
	}
	r.store.OldArchives[folder], r.dirty = later(r.store.OldArchives[folder], until.UTC()), true
}

// isOldArchive reports whether m is an archive whose lines were stored or skipped before it was compressed. It is also
// true of a skipped file that has been restored.
func (c *scan) isOldArchive(m match) bool {
	return c.restored[inodeOf(m.info)] || isArchiveName(m.name) && len(c.store.OldArchives) > 0 && !c.backdated[inodeOf(m.info)] &&
		!m.info.ModTime().After(c.store.OldArchives[filepath.Dir(realPath(m.name))])
}

// forgetRotated forgets a rotated file that still exists, and makes sure that it is not found again as a new file.
func (c *scan) forgetRotated(f *file) {
	if since, ok := c.store.Since[f.Pattern]; ok {
		c.store.Since[f.Pattern] = later(since, f.Modified)
	}
	c.skipArchivesIn(filepath.Dir(f.Path), f.Modified)
	if info, err := os.Lstat(f.Path); err == nil && inodeOf(info).number == f.Inode {
		c.old = append(c.old, match{name: f.Path, info: info, pattern: f.Pattern, rotatedFrom: f.Name})
	}
	c.markGone(f, "")
}
