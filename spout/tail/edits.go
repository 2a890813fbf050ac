package tail

import (
	"cmp"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// This file handles a file that has been edited: by hand, by sed -i, or by a script that drops its oldest lines.
//
// An edit changes the offsets, so the file gets a new origin. Its unchanged records have already been emitted under the
// old origin. They are recorded as the new file's Repeats, which are read but not emitted.

// maxRepeats is the most separate ranges that are recorded for a file. Unchanged records beyond them are emitted again.
const maxRepeats = 4096

// predecessors returns the known files that m may be an edited form of. Those are the files that were at m's path until
// now and have not been rotated, and the files that have just disappeared and that m is named after.
func (c *scan) predecessors(m match) (files []*file) {
	path := realPath(m.name)
	for _, f := range slices.Backward(c.filesAround(path)) {
		if f.Gone || f.ignored || f.superseded {
			continue
		}
		keptAsBackup := !f.relocated.IsZero() && c.start.Sub(f.relocated) < searchFor && isBackupName(f.Path) &&
			filepath.Dir(f.Path) == filepath.Dir(path) && slices.Contains(originals(filepath.Base(f.Path)), filepath.Base(path))
		if keptAsBackup || f.needsSuccessor() && (f.Path == path || !f.Lost && !f.Rotated && f.isNamedAfter(path)) {
			files = append(files, f)
		}
	}
	return files
}

// findRepeats returns the ranges of a new file whose records were emitted under another origin, and their checksums.
// It compares the new file with the file that it is a copy of, that it once was, or that it has replaced.
func (c *scan) findRepeats(in *candidate) (repeats []Range, checksums []byte) {
	if size := max(c.copies[inodeOf(in.info)], c.bytesReadBefore(in)); size > 0 {
		return []Range{{0, size}}, nil
	}
	for _, old := range c.predecessors(in.match) {
		later := old.isLaterPeriod(in) && (old.Lost || in.startsWith(old.Content)) || c.isNextFile(old, in)
		if !isBackupName(old.Path) && later || old.isOtherArchive(in) {
			continue
		}
		if repeats, checksums := c.compare(old, in); len(repeats) > 0 || c.awaited[old] {
			return repeats, checksums
		}
	}
	return nil, nil
}

// compare returns the repeats of a new file and their checksums, if the file is an edited form of old.
func (c *scan) compare(old *file, in *candidate) (repeats []Range, checksums []byte) {
	if old.edited && c.postponeFor(old, in) {
		return nil, nil
	}
	d := c.newDiff(old)
	if d.records == 0 {
		return nil, nil
	}
	for record, err := range Records(io.NewSectionReader(in, 0, in.content.Size), c.cfg) {
		if err != nil {
			return nil, nil
		}
		d.add(&record)
	}
	continued := isBackupName(old.Path) || old.handle != nil && c.hasWriter(old)
	if !d.isEdit() && (!continued || !in.startsWith(old.Content)) {
		return nil, nil
	}
	old.edited = true
	if c.postponeFor(old, in) {
		return nil, nil
	}
	old.superseded = true
	if !old.readable() && old.resume() < old.read() { // the new file has the record in progress
		old.addRepeat(Range{old.resume(), old.read()})
	}
	c.host.Logger().Info("a file has been edited, and only its new and changed records are read", "path", in.match.name)
	if !d.partial {
		d.checksums = appendChecksum(d.checksums, &fromStart)
	}
	return d.repeats, d.checksums
}

// postponeFor postpones the edited form of old until everything that can be read from old has been acked, and reports
// whether it did. If old is gone from the disk and its unacked records already counted as repeats, a crash would lose
// them. It does not postpone while old is still written to, or with StopAtEnd.
func (c *scan) postponeFor(old *file, in *candidate) bool {
	if old.drained() || c.cfg.StopAtEnd || old.readable() && (old.deleted.IsZero() || c.hasWriter(old)) {
		return false
	}
	c.postponed[inodeOf(in.info)], c.awaited[old], old.delaying = true, true, true
	return true
}

// drained reports whether everything that can be read from f for now has been acked.
func (f *file) drained() bool { return !f.unacked() && (!f.readable() || f.idle()) }

// A diff compares the records of a new file, in order, with those of an old one.
type diff struct {
	// These describe the old file, as far as there are checksums.
	unused  map[uint64][]int // by checksum: the numbers of the old records that no new record has matched yet
	unique  map[uint64]bool
	records int
	partial bool // the old file has earlier records, which have no checksums

	repeats   []Range
	checksums []byte // of the repeats
	adjacent  bool   // the last record was a repeat
	seen      int    // the number of new records since the first one that can be compared
	found     int    // the number of repeats among those
	span      int    // the value of seen at the last repeat
	last      int    // the last repeat's record number in the old file
	ordered   int    // the number of repeats that are unique in the old file and keep their order
}

// newDiff returns a diff against the records of old that have been emitted, or that will be since old is readable.
func (c *scan) newDiff(old *file) *diff {
	sums := c.loadChecksums(old)
	_, complete := sums[fromStart.Offset]
	delete(sums, fromStart.Offset)
	maps.DeleteFunc(sums, func(offset int64, _ uint64) bool {
		return offset >= old.resume() && !covers(old.Repeats, Range{offset, offset + 1})
	})
	if from := old.resume(); old.readable() && from < old.Content.Size {
		decodeChecksums(c.checksumsOf(old, Range{from, old.Content.Size}), sums)
	}
	d := &diff{unused: map[uint64][]int{}, unique: map[uint64]bool{}, records: len(sums), last: -1}
	d.partial = !complete && old.resume() > 0
	for number, offset := range slices.Sorted(maps.Keys(sums)) {
		sum := sums[offset]
		d.unused[sum] = append(d.unused[sum], number)
		d.unique[sum] = len(d.unused[sum]) == 1
	}
	return d
}

// add compares the next record of the new file.
func (d *diff) add(record *Record) {
	sum := xxhash.Sum64(record.Raw)
	numbers := d.unused[sum]
	if d.partial && d.ordered == 0 {
		if !d.unique[sum] {
			return
		}
		d.repeats, d.adjacent = []Range{{}}, true // everything before this record is older than the checksums
	}
	d.seen++
	if len(numbers) == 0 {
		d.adjacent = false
		return
	}
	if d.unique[sum] && numbers[0] > d.last {
		d.ordered++
	}
	d.unused[sum], d.found, d.span, d.last = numbers[1:], d.found+1, d.seen, numbers[0]
	switch {
	case d.adjacent:
		d.repeats[len(d.repeats)-1].To = record.End
	case len(d.repeats) < maxRepeats:
		d.repeats, d.adjacent = append(d.repeats, Range{record.Offset, record.End}), true
	default:
		return
	}
	d.checksums = latestChecksums(appendChecksum(d.checksums, record))
}

// isEdit tells an edited file from a new log that has some lines in common with the old one. In doubt it chooses a new
// log, since storing a line twice does less harm than dropping one.
func (d *diff) isEdit() bool {
	const enough = 8 // this many unique records in the same order are no coincidence
	reachesEnd := d.last >= d.records-2
	switch sharesOnlyStart := d.found == d.span && d.found == d.last+1 && !d.partial; {
	case d.ordered < 2:
		return false
	case sharesOnlyStart: // like the logs of two runs of a program that prints a banner
		return reachesEnd || d.found == d.seen && 2*d.found > d.records
	default:
		return d.ordered >= enough || 2*d.found >= d.span && (reachesEnd || 2*d.found > d.records)
	}
}

// covers reports whether one of the sorted ranges contains r.
func covers(ranges []Range, r Range) bool {
	i, _ := slices.BinarySearchFunc(ranges, r.To, func(other Range, to int64) int { return cmp.Compare(other.To, to) })
	return i < len(ranges) && ranges[i].From <= r.From
}

// withoutRepeats drops the records that have been emitted under another origin.
func (p *position) withoutRepeats(records []Record) []Record {
	if len(p.Repeats) == 0 {
		return records
	}
	return slices.DeleteFunc(records, func(r Record) bool { return covers(p.Repeats, Range{r.Offset, r.End}) })
}

// onlyRepeats reports whether the file is a copy that has no records of its own.
func (p *position) onlyRepeats() bool { return covers(p.Repeats, Range{0, p.Content.Size}) }
