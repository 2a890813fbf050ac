package sqlite

// The index of a write-ahead log is in shared memory, which processes on two
// hosts cannot share: each would see its own index, and they would damage the
// file. A rollback journal needs only locks, which work over a network file
// system.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// SQLite's journal modes.
const writeAhead, rollback = "wal", "truncate"

var (
	// sharedTypes are the file systems that other hosts can mount too. FUSE serves many more, such as GlusterFS.
	sharedTypes = strings.Fields("nfs nfs4 cifs smb3 smbfs afpfs webdav ceph lustre gpfs beegfs gfs2 ocfs2 afs 9p virtiofs vboxsf fuse")
	// localLocks are the mount options that keep locks local, so that the file
	// server does not see them.
	localLocks = strings.Fields("nolock local_lock=all local_lock=posix nobrl localflock localflocks")
)

// mount is the file system that a file is on.
type mount struct{ fsType, options string }

// mountOf returns the mount of a file that exists. If that cannot be
// determined, as without /proc, the file counts as local.
func mountOf(path string) mount {
	path, _ = filepath.Abs(path)
	path, _ = filepath.EvalSymlinks(path)
	mounts, _ := mountinfo.GetMounts(nil)
	return innermost(mounts, path)
}

// innermost returns the mount that contains path. If several are mounted at one
// point, the last hides the others.
func innermost(mounts []*mountinfo.Info, path string) (m mount) {
	longest := 0
	for _, info := range mounts {
		if point := strings.TrimSuffix(info.Mountpoint, "/") + "/"; strings.HasPrefix(path+"/", point) && len(point) >= longest {
			m, longest = mount{info.FSType, info.VFSOptions}, len(point)
		}
	}
	return m
}

func (m mount) shared() bool {
	family, _, _ := strings.Cut(m.fsType, ".")
	return slices.Contains(sharedTypes, family)
}

// journalMode returns the mode in which the file at path can safely be written.
func (m mount) journalMode(path string) (string, error) {
	if !m.shared() {
		return writeAhead, nil
	}
	for option := range strings.SplitSeq(m.options, ",") {
		if slices.Contains(localLocks, option) {
			return "", fmt.Errorf("the SQLite file %s is on a network file system (%s) that is mounted with %s, so other hosts "+
				"would not see its locks and could damage it: put it on a local disk, or mount it without that option", path, m.fsType, option)
		}
	}
	return rollback, nil
}

// checkReadable refuses a file that may be written in write-ahead mode on another host, such as the file server itself.
func (m mount) checkReadable(path string) error {
	target, _ := filepath.EvalSymlinks(path)
	if log, err := os.Stat(target + walSuffix); m.shared() && err == nil && log.Size() > 0 {
		return fmt.Errorf("the SQLite file %s has a write-ahead log, which cannot be read safely over a network file system (%s): "+
			"read it on the host that has the disk, or stop its writer cleanly first", path, m.fsType)
	}
	return nil
}
