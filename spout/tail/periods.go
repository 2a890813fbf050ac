package tail

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// This file is about logs that have the same text in one period of rotation after another, as those of a health check or
// a nightly job do. Equal bytes do not make two such files one. In doubt they are two, since to store a line twice does
// less harm than to drop one.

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

// isTimed reports whether a file starts with lines whose timestamps keep a later period from having them again.
func isTimed(head []byte) bool {
	distinct, timed := distinctLines(head)
	return timed > 2 || timed > 0 && distinct >= bytes.Count(head, []byte("\n"))
}

// isMonotonous reports whether a file is very short, or starts with a few lines over and over.
func isMonotonous(head []byte) bool {
	distinct, _ := distinctLines(head)
	return !isTimed(head) && (len(head) < tailBytes || 2*distinct <= bytes.Count(head, []byte("\n")))
}

// sameTime reports whether a copy has kept the time of its original, if only to the second.
func sameTime(original, copied time.Time) bool {
	return copied.Equal(original) || copied.Equal(original.Truncate(time.Second))
}

// hasKeptTime reports whether a file was written before it was created, and so has the time of its original. The time
// of any other archive says nothing of its period.
func (in *candidate) hasKeptTime() bool { return in.info.ModTime().UnixNano() < born(in.file) }

// isClosed reports whether p's period is over, so that its bytes can move and are not expected to change.
func (p *position) isClosed() bool {
	return p.Rotated || p.Packed > 0 || endsInSerial(filepath.Base(p.Path))
}

// isLaterPeriod reports whether a candidate with the bytes of a closed file is not that file in another form, but one
// that was written after it. The rotator has then deleted p.
func (p *position) isLaterPeriod(in *candidate) bool {
	written := in.info.ModTime()
	switch {
	case !p.isClosed() || !written.After(p.Modified) || isTimed(in.head):
		return false
	case p.Lost || in.content.Size < p.Content.Size:
		return true
	case p.Packed == 0 && in.archive != nil:
		return in.hasKeptTime() && (in.content.Size == p.Content.Size || isMonotonous(in.head))
	case realPath(in.match.name) != p.Path:
		return true
	default: // or else it is a longer copy, as in a mirror
		return !p.isInNewFolder() && (in.content.Size == p.Content.Size || isMonotonous(in.head))
	}
}

// isInNewFolder reports whether p's folder has been made anew since p was, as when it is restored from a copy.
func (p *position) isInNewFolder() bool {
	folder, err := os.Open(filepath.Dir(p.Path))
	if err != nil {
		return false
	}
	defer folder.Close()
	return p.Born != 0 && born(folder) > p.Born
}

// isWrittenAgain reports whether a file that has all the bytes of f is another file all the same: one that has got the
// inode since f was deleted, or a later period that has been copied over f.
func (f *file) isWrittenAgain(o *opened, info os.FileInfo) bool {
	if created := born(o.file); created != 0 && f.Born != 0 && created != f.Born {
		return true
	}
	if !f.Rotated || f.Packed > 0 || info.Size() != f.Content.Size {
		return false
	}
	head, err := o.head()
	return err == nil && isMonotonous(head)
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

// separate deals with a log that was truncated unseen, and has since got all the bytes of its copy again. The copy
// takes over the origin, and the log is a new file. If the log has been read beyond the copy by now, separate returns
// false and the two change roles: the copy is admitted as a new file, which gives the same lines.
func (c *scan) separate(in *candidate) bool {
	f := c.copiedFrom[inodeOf(in.info)]
	if f == nil || !f.readable() || f.isClosed() || f.noted() > in.content.Size {
		return false
	}
	f.Content, c.mustScan = in.content, true
	c.adoptAsCopy(f, in)
	return true
}
