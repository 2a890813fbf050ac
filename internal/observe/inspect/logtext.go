package inspect

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// markedBytes is how many bytes a mark's checksum covers at the start of a file, and again just before the offset. Long
// lines often end alike, and differ only in the timestamp at their start.
const markedBytes = 4 << 10

// logText is a snapshot of a worker's log: the rotated file, which has the suffix ".1", followed by the current file.
// Either may be missing. They are read as one text, which rejoins a line that a rotation has split.
//
// A position in the text is invalid after the next rotation. An offset in one file, together with that file's mark,
// stays valid.
type logText []logFile

type logFile struct {
	*os.File
	info    fs.FileInfo
	rotated bool
}

// openLog opens the current file first. If the log is rotated between the two opens, both then refer to the same file.
// In the other order, a whole file would be skipped.
func openLog(path string) (text logText, _ error) {
	for _, name := range []string{path, path + ".1"} {
		f, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var info fs.FileInfo
		if err == nil {
			info, err = f.Stat()
		}
		if err != nil {
			append(text, logFile{File: f}).close()
			return nil, err
		}
		if len(text) > 0 && os.SameFile(info, text[0].info) {
			text.close()
			text = nil
		}
		text = slices.Insert(text, 0, logFile{f, info, name != path})
	}
	return text, nil
}

func (t logText) close() {
	for _, f := range t {
		_ = f.Close() // the file was only read
	}
}

func (t logText) size() (size int64) {
	for _, f := range t {
		size += f.info.Size()
	}
	return size
}

func (t logText) modified() time.Time { return t[len(t)-1].info.ModTime() }

// from returns a reader of the text that starts at a position.
func (t logText) from(position int64) io.Reader {
	var rest []io.Reader
	for _, f := range t {
		skipped := min(position, f.info.Size())
		rest = append(rest, io.NewSectionReader(f, skipped, f.info.Size()-skipped))
		position -= skipped
	}
	return io.MultiReader(rest...)
}

// markAt converts a position to an offset and the mark of its file. The position between the two files counts as the
// end of the rotated file, which can still grow until its writer notices the rotation.
func (t logText) markAt(position int64) (offset int64, _ *topov1.LogMark) {
	f := t[0]
	if position > f.info.Size() {
		position -= f.info.Size()
		f = t[1]
	}
	return position, &topov1.LogMark{Inode: f.inode(), Checksum: f.checksum(position), Modified: timestamppb.New(f.info.ModTime())}
}

// find is the inverse of markAt. If the marked file is gone, it returns false, and the position from which all the text
// is newer than the mark. Without a mark, it uses the newest file that is long enough.
func (t logText) find(offset int64, mark *topov1.LogMark) (position int64, found bool) {
	if offset <= 0 {
		return 0, true
	}
	start := t.size()
	newer := start
	for _, f := range slices.Backward(t) {
		start -= f.info.Size()
		recent := !f.rotated || !f.info.ModTime().Before(mark.GetModified().AsTime())
		if recent {
			newer = start
		}
		switch {
		case f.info.Size() < offset:
		case mark == nil:
			return start + offset, true
		case f.checksum(offset) != mark.GetChecksum():
		case f.inode() == mark.GetInode():
			return start + offset, true
		case recent && !found: // the file may have been replaced by a copy
			position, found = start+offset, true
		}
	}
	if !found {
		return newer, false
	}
	return position, true
}

func (f logFile) inode() uint64 { return f.info.Sys().(*syscall.Stat_t).Ino }

// checksum distinguishes a file from another that has reused its inode, and from itself after a truncation.
func (f logFile) checksum(offset int64) (sum uint32) {
	piece := make([]byte, min(offset, markedBytes))
	for _, start := range []int64{0, offset - int64(len(piece))} {
		n, _ := f.ReadAt(piece, start) // a short read yields a different sum, which is the right answer
		sum = crc32.Update(sum, crc32.IEEETable, piece[:n])
	}
	return sum
}
