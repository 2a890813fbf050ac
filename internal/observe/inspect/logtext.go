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

// markedBytes is how much of a file's start, and of what precedes an offset, the mark covers. Long lines often end alike,
// and differ only in the time at their start.
const markedBytes = 4 << 10

// logText is a worker's log as it was when it was opened: its rotated file, which has the suffix ".1", and then its
// present one. Either may be missing. They are read as one text, so a line that a rotation has split is whole again.
//
// A position in the text means nothing after the next rotation. An offset in a file, with the mark of that file, does.
type logText []logFile

type logFile struct {
	*os.File
	info    fs.FileInfo
	rotated bool
}

// openLog opens the present file first. If the log is rotated before the other is opened, both are then the same file. In
// the other order, a whole file would be passed over.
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
		_ = f.Close() // it has only been read
	}
}

func (t logText) size() (size int64) {
	for _, f := range t {
		size += f.info.Size()
	}
	return size
}

func (t logText) modified() time.Time { return t[len(t)-1].info.ModTime() }

// from reads the text from a position on.
func (t logText) from(position int64) io.Reader {
	var rest []io.Reader
	for _, f := range t {
		skipped := min(position, f.info.Size())
		rest = append(rest, io.NewSectionReader(f, skipped, f.info.Size()-skipped))
		position -= skipped
	}
	return io.MultiReader(rest...)
}

// markAt returns a position as an offset and the mark of its file. The position between the files is the end of the
// rotated one, which may still grow if its writer has yet to learn of the rotation.
func (t logText) markAt(position int64) (offset int64, _ *topov1.LogMark) {
	f := t[0]
	if position > f.info.Size() {
		position -= f.info.Size()
		f = t[1]
	}
	return position, &topov1.LogMark{Inode: f.inode(), Checksum: f.checksum(position), Modified: timestamppb.New(f.info.ModTime())}
}

// find reverses markAt. If the offset's file is gone, it returns false and the position from which all is newer. Without
// a mark, it takes the newest file that is long enough.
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
		case recent && !found: // a copy may have taken the file's place
			position, found = start+offset, true
		}
	}
	if !found {
		return newer, false
	}
	return position, true
}

func (f logFile) inode() uint64 { return f.info.Sys().(*syscall.Stat_t).Ino }

// checksum tells a file from another that has been given its inode, and from itself after it was emptied.
func (f logFile) checksum(offset int64) (sum uint32) {
	piece := make([]byte, min(offset, markedBytes))
	for _, start := range []int64{0, offset - int64(len(piece))} {
		n, _ := f.ReadAt(piece, start) // too few bytes give another sum, which is answer enough
		sum = crc32.Update(sum, crc32.IEEETable, piece[:n])
	}
	return sum
}
