// Package disk reports whether folders can be written to and how much room they have, and classifies disk errors.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// Space is the size of a file system, and what is left of it for a user who is not root. A total of 0 means no limit.
type Space struct {
	Bytes, FreeBytes   int64
	Inodes, FreeInodes int64
}

// SpaceOf returns the space of the file system that holds dir.
func SpaceOf(dir string) (Space, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	count := func(n uint64, unit float64) int64 { return int64(min(float64(n)*unit, 1<<62)) } // some file systems claim 2⁶⁴
	block := float64(st.Bsize)
	return Space{count(st.Blocks, block), count(st.Bavail, block), count(st.Files, 1), count(st.Ffree, 1)}, nil
}

// A disk counts as full when its free space or inodes fall below these margins. They leave room for what running
// workers write until they have moved to another host.
func (s Space) byteMargin() int64  { return min(max(s.Bytes/100, 1<<20), 64<<20) }
func (s Space) inodeMargin() int64 { return min(max(s.Inodes/100, 8), 1024) }

// Room returns how many bytes can be written before the disk counts as full.
func (s Space) Room() int64 {
	if s.Bytes == 0 {
		return 1 << 62
	}
	return max(0, s.FreeBytes-s.byteMargin())
}

// NoRoomError refuses a write that would fill a disk. It matches syscall.ENOSPC.
type NoRoomError struct {
	Dir        string
	Need, Room int64
}

// Error says how much space is needed and how much is left.
func (e NoRoomError) Error() string {
	return fmt.Sprintf("no space left on device: it needs %s, and %s has room for %s",
		humanize.IBytes(uint64(e.Need)), e.Dir, humanize.IBytes(uint64(e.Room)))
}

// Unwrap returns syscall.ENOSPC.
func (NoRoomError) Unwrap() error { return syscall.ENOSPC }

// CheckRoom returns a NoRoomError if writing need bytes would fill dir's disk. Finding that out by writing them would
// make other writes to the disk fail meanwhile.
func CheckRoom(dir string, need int64) error {
	space, err := SpaceOf(dir)
	if err == nil && need > space.Room() {
		return NoRoomError{Dir: dir, Need: need, Room: space.Room()}
	}
	return err
}

// IsFull reports whether err was caused by a full disk or an exhausted quota.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// TakesNoWrites reports whether err was caused by a disk that is full or read-only.
func TakesNoWrites(err error) bool { return IsFull(err) || errors.Is(err, syscall.EROFS) }

// IsFault reports whether err was caused by a disk that is full, refuses writes or fails.
func IsFault(err error) bool {
	return TakesNoWrites(err) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ESTALE) || errors.Is(err, fs.ErrPermission)
}
