package tail

import (
	"os"

	"golang.org/x/sys/unix"
)

// birthTime returns when the file was created, in nanoseconds since 1970, or 0 if the file system does not record that.
func birthTime(file *os.File) int64 {
	var stat unix.Statx_t
	err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	if err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
}
