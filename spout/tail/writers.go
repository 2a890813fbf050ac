package tail

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// writers lists the descriptors that this host's processes have open for writing, as far as /proc shows them.
type writers struct {
	listed time.Time
	byName map[string][]string // paths in /proc, by the last part of the file's name
}

// hasWriter reports whether some process is known to have f open for writing.
func (r *follower) hasWriter(f *file) bool {
	if r.now().Sub(r.writers.listed) >= lineWait || r.writers.listed.Before(f.relocated) {
		r.writers = writers{r.now(), listWriters()}
	}
	return slices.ContainsFunc(r.writers.byName[filepath.Base(f.Path)], func(descriptor string) bool {
		info, err := os.Stat(descriptor)
		return err == nil && inodeOf(info) == inode{f.Device, f.Inode}
	})
}

// listWriters reads only the links in /proc. A stat of the files themselves would hang if any file server is hung.
func listWriters() map[string][]string {
	byName := map[string][]string{}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is valid
	for _, descriptor := range descriptors {
		target, err := os.Readlink(descriptor)
		if err != nil || !filepath.IsAbs(target) {
			continue
		}
		// The permissions of the link are the mode that the file was opened in.
		if link, err := os.Lstat(descriptor); err == nil && link.Mode()&0o200 != 0 {
			name := filepath.Base(strings.TrimSuffix(target, " (deleted)"))
			byName[name] = append(byName[name], descriptor)
		}
	}
	return byName
}

// canSeeWriters reports whether the processes of the file's owner show their descriptors to this one.
func canSeeWriters(info fs.FileInfo) bool {
	_, err := os.Stat("/proc/self/fd")
	return err == nil && (os.Geteuid() == 0 || int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid())
}
