package tail

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// This file handles logs that have the same text in consecutive rotation periods, as those of a health check or a
// nightly job do. Equal bytes do not prove that two such files are one. In doubt they count as two files, since storing
// a line twice does less harm than dropping one.

// timestamp matches a time of day with seconds, and a Unix time.
var timestamp = regexp.MustCompile(`\d\d:\d\d:\d\d|\d{10}`)

// distinctLines returns how many different lines a file's head has, and how many of those have a timestamp.
func distinctLines(head []byte) (distinct, timed int) {
	seen := map[string]bool{}
	for line := range bytes.Lines(bytes.ReplaceAll(head, []byte{0}, nil)) { // without its NULs, UTF-16 matches too
		if seen[string(line)] {
			continue
		}
		seen[string(line)] = true
		if timestamp.Match(line) {
			timed++
		}
	}
	return len(seen), timed
}

// hasTimestamps reports whether a file starts with timestamped lines, which a later period cannot repeat.
func hasTimestamps(head []byte) bool {
	distinct, timed := distinctLines(head)
	return timed > 2 || timed > 0 && distinct >= bytes.Count(head, []byte("\n"))
}

// isRepetitive reports whether a file is very short, or starts with a few lines over and over.
func isRepetitive(head []byte) bool {
	distinct, _ := distinctLines(head)
	return !hasTimestamps(head) && (len(head) < tailBytes || 2*distinct <= bytes.Count(head, []byte("\n")))
}

// sameTime reports whether a copy has kept the time of its original, if only to a coarser unit.
func sameTime(original, copied time.Time) bool {
	units := []time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second}
	return slices.ContainsFunc(units, func(unit time.Duration) bool { return copied.Equal(original.Truncate(unit)) })
}

// hasKeptTime reports whether the file's modification time is before its creation, which means that it has kept the
// time of its original. Otherwise, an archive's time says nothing about its period.
func (in *candidate) hasKeptTime() bool { return in.info.ModTime().UnixNano() < birthTime(in.file) }

// isClosed reports whether p's period is over. Its bytes can then move, but are not expected to change.
func (p *position) isClosed() bool {
	return p.Rotated || p.Packed > 0 || endsInSerial(filepath.Base(p.Path))
}

// isLaterPeriod reports whether a candidate that has the bytes of the closed file p is a later period with the same
// text, rather than p in another form. In that case the rotator has deleted p.
func (p *position) isLaterPeriod(in *candidate) bool {
	written := in.info.ModTime()
	switch {
	case !p.isClosed() || !written.After(p.Modified) || hasTimestamps(in.head):
		return false
	case p.Lost || in.content.Size < p.Content.Size:
		return true
	case p.Packed == 0 && in.archive != nil:
		return in.hasKeptTime() && (in.content.Size == p.Content.Size || isRepetitive(in.head))
	case realPath(in.match.name) != p.Path:
		return true
	default: // otherwise it is a longer copy, as in a mirror
		return !p.isInNewFolder() && (in.content.Size == p.Content.Size || isRepetitive(in.head))
	}
}

// isOtherArchive reports whether a candidate that has the bytes of f is the archive of another period with the same
// text. An archive keeps the time of its period, and the last write to f is known if f was open when it was deleted.
// The archive of f is older than that write only if the writer continued, and it is then shorter too.
func (f *file) isOtherArchive(in *candidate) bool {
	written := in.info.ModTime()
	if in.archive == nil || f.deleted.IsZero() || sameTime(f.Modified, written) || hasTimestamps(in.head) {
		return false
	}
	return in.hasKeptTime() && (written.After(f.Modified) || in.content.Size >= f.Content.Size)
}

// isNextFile reports whether a candidate is a new file that follows the live log f, as in a drop folder, whatever text
// the two share. The other reading is that a tool such as rsync or sed -i has made it from f. Such a tool creates its
// file while f still exists, so the candidate is new if f is known to have been deleted first. It is also new if it
// repeats a short or repetitive text exactly, which no tool has a reason to write.
func (c *scan) isNextFile(f *file, in *candidate) bool {
	path, shared := realPath(in.match.name), in.head[:min(int64(len(in.head)), f.Content.Size)]
	sameInode := inodeOf(in.info).number == f.Inode
	switch {
	case f.isClosed() || !in.info.ModTime().After(f.Modified) || hasTimestamps(shared):
		return false
	case path != f.Path: // unless a rotator has made it from f
		return in.archive == nil && !f.isNamedAfter(path) && filepath.Base(path) != filepath.Base(f.Path)
	case sameInode && !f.isRecreated(in.openFile): // it was rewritten in place
		return false
	case f.handle != nil && c.hasWriter(f) || c.isInRestoredFolder(f):
		return false
	case f.Vacated || f.isInNewFolder():
		return true
	case !in.startsWith(f.Content):
		return sameInode
	default: // a mirror gets its first inode back with every second copy, so that is no evidence against a longer copy
		return in.content.Size == f.Content.Size && (sameInode || isRepetitive(shared))
	}
}

// wasMissing reports whether an earlier scan did not find f under its name.
func (c *scan) wasMissing(f *file) bool { return !f.Unmatched.IsZero() && f.Unmatched.Before(c.start) }

// isInRestoredFolder reports whether the folder of the live log f is new, and has one of the rotated files of the old
// folder. A drop folder that was deleted and made again has none.
func (c *scan) isInRestoredFolder(f *file) bool {
	return f.isInNewFolder() && slices.ContainsFunc(c.files, func(other *file) bool {
		return other.isClosed() && f.isNamedAfter(other.Path) && c.has(filepath.Dir(f.Path), filepath.Base(other.Path))
	})
}

// isRecreated reports whether o has reused the inode of p since p was deleted.
func (p *position) isRecreated(o *openFile) bool {
	created := birthTime(o.file)
	return created != 0 && p.Born != 0 && created != p.Born
}

// isInNewFolder reports whether p's folder was created after p, as when the folder is restored from a copy.
func (p *position) isInNewFolder() bool {
	folder, err := os.Open(filepath.Dir(p.Path))
	if err != nil {
		return false
	}
	defer folder.Close()
	return p.Born != 0 && birthTime(folder) > p.Born
}

// isWrittenAgain reports whether o is a different file although it has all the bytes of f. Either it has reused the
// inode since f was deleted, or it is a later period that has been copied over f.
func (f *file) isWrittenAgain(o *openFile, info os.FileInfo) bool {
	if f.isRecreated(o) {
		return true
	}
	if !f.Rotated || f.Packed > 0 || info.Size() != f.Content.Size {
		return false
	}
	head, err := o.head()
	return err == nil && isRepetitive(head)
}

// isWrittenAfter reports whether a log was last written after its copy was.
func isWrittenAfter(log, copied os.FileInfo) bool {
	return log.ModTime().After(copied.ModTime()) && !sameTime(log.ModTime(), copied.ModTime())
}

// isRotatedFrom reports whether m has a name that a rotator would give to a log.
func isRotatedFrom(m, log match) bool {
	return !isBackupName(m.name) &&
		(m.rotatedFrom != "" || hasSerialAfter(plainName(filepath.Base(m.name)), filepath.Base(log.name)))
}

// splitFromCopy handles a log that was truncated between two polls, and has since been given the same bytes as its
// copy. The copy takes over the origin, and the log becomes a new file. If the log has already been read beyond the
// copy's size, splitFromCopy returns false. The copy is then admitted as the new file, which emits the same lines.
func (c *scan) splitFromCopy(in *candidate) bool {
	f := c.copiedFrom[inodeOf(in.info)]
	if f == nil || !f.readable() || f.isClosed() || f.segmentsEnd() > in.content.Size {
		return false
	}
	f.Content, c.mustScan = in.content, true
	c.adoptAsCopy(f, in)
	return true
}
