package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/topo/topo/logs/internal/layout"
)

func TestTheJournalSuitsTheFileSystem(t *testing.T) {
	mounts := []*mountinfo.Info{
		{Mountpoint: "/", FSType: "ext4"},
		{Mountpoint: "/mnt/share", FSType: "autofs"},
		{Mountpoint: "/mnt/share", FSType: "nfs4", VFSOptions: "rw,local_lock=none"},
		{Mountpoint: "/mnt/share/disk", FSType: "xfs"},
		{Mountpoint: "/mnt/gluster", FSType: "fuse.glusterfs"},
		{Mountpoint: "/mnt/unlocked", FSType: "nfs", VFSOptions: "rw,nolock"},
	}
	for path, want := range map[string]string{
		"/mnt/share/a.db": rollback, "/mnt/shared/a.db": writeAhead, "/mnt/share/disk/a.db": writeAhead,
		"/mnt/gluster/a.db": rollback, "/mnt/unlocked/a.db": "",
	} {
		got, err := innermost(mounts, path).journalMode(path)
		if got != want || want == "" && (err == nil || !strings.Contains(err.Error(), "mounted with nolock")) {
			t.Errorf("%s: got %q, %v; want %q", path, got, err, want)
		}
	}
}

func TestAFileOnANetworkHasNoWriteAheadLog(t *testing.T) {
	path, nfs := filepath.Join(t.TempDir(), "logs.db"), mount{fsType: "nfs4"}
	local, err := Create(t.Context(), path, sink("a", 0))
	must(t, err)
	write(t, local, "a", "1", time.Now())
	if err := nfs.checkReadable(path); err == nil {
		t.Error("another host may read the log while it is written")
	}
	must(t, local.Close())

	s, err := createOn(t.Context(), path, sink("a", 0), func(string) mount { return nfs })
	must(t, err)
	write(t, s, "b", "2", time.Now())
	expect(t, s, layout.Scan{}, "a=1", "b=2")
	must(t, errors.Join(nfs.checkReadable(path), s.Scrub(t.Context())))
	if _, err := os.Stat(path + shmSuffix); err == nil {
		t.Error("it has shared memory")
	}

	must(t, os.Rename(path, path+".old"))
	err = s.Write(t.Context(), []layout.Row{{Table: "ns:t-1", Key: []byte("c"), JSON: []byte("3"), Inputs: []int{0}}})
	if !errors.Is(err, ErrMoved) {
		t.Errorf("a write to the moved file gives %v", err)
	}
	must(t, s.Close())
}
