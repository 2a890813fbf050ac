package topology_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/topology"
)

// storeRun is a tally on two workers that has checkpointed 200 values. It reaches its store through a link.
type storeRun struct {
	*fixture
	journal       *journal
	mount, folder string
}

func startStoreRun(t *testing.T) storeRun {
	t.Parallel()
	r := storeRun{journal: newJournal(200, false), mount: filepath.Join(t.TempDir(), "mount"), folder: t.TempDir()}
	point(t, r.mount, r.folder)
	r.fixture = newStateful(t, 2, r.mount)
	r.tally(r.read(r.journal), nil, topology.Tasks(2))
	r.start()
	r.awaitCommit(r.journal)
	return r
}

// unmount leaves an empty folder in the store's place. It returns that, and the file that the problem asks for.
func (r storeRun) unmount(more int) (bare, marker string) {
	bare = r.t.TempDir()
	point(r.t, r.mount, bare)
	r.journal.growTo(200 + more)
	poll.Until(r.t, "the problem", func() bool {
		marker = regexp.MustCompile(`\w+\.replace`).FindString(r.workerProblems())
		return marker != ""
	})
	wantEqual(r.t, "values acked", r.journal.committed(), 200)
	return bare, marker
}

// wantResumable stops the run, which must never have restored, and has a new one go on from a store.
func (r storeRun) wantResumable(t *testing.T, store string) {
	t.Helper()
	r.awaitCommit(r.journal)
	for _, report := range r.rig.Reports() {
		wantEqual(t, "restores", report.GetCheckpoints().GetRestores(), 0)
	}
	r.drain()
	k, log, err := tallyUpTo(t, store, 400)
	if err != nil || strings.Contains(log, "damaged") || !strings.Contains(log, "restoring") {
		t.Fatalf("the next run gives %v, and logs\n%s", err, log)
	}
	k.want(t, 400)
}

func TestWhatIsDeletedFromTheStoreIsWrittenAgain(t *testing.T) {
	for name, more := range map[string]int{"idle": 0, "busy": 1} {
		t.Run(name, func(t *testing.T) {
			r := startStoreRun(t)
			for _, path := range objectsIn(t, r.folder, "*.part") {
				if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
					t.Fatal(err)
				}
			}
			r.journal.growTo(200 + more)
			r.wantResumable(t, r.folder)
		})
	}
}

func TestALostMountIsWaitedForAndNothingIsWrittenInItsPlace(t *testing.T) {
	for name, more := range map[string]int{"idle": 0, "busy": 1} {
		t.Run(name, func(t *testing.T) {
			r := startStoreRun(t)
			bare, _ := r.unmount(more)
			point(t, r.mount, r.folder)
			r.wantResumable(t, r.folder)
			if written, _ := filepath.Glob(filepath.Join(bare, "test", "checkpoints", "*.checkpoint")); len(written) > 0 {
				t.Errorf("the bare mount point has %q", written)
			}
		})
	}
}

func TestAStoreThatIsGoneForGoodIsReplacedFromMemory(t *testing.T) {
	r := startStoreRun(t)
	bare, marker := r.unmount(1)
	marker = filepath.Join(bare, "test", "checkpoints", marker)
	if err := errors.Join(os.MkdirAll(filepath.Dir(marker), 0o700), os.WriteFile(marker, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	r.wantResumable(t, bare)
	if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the marker is left: %v", err)
	}
}

func TestAnIdleRunWithoutItsStoreDoesNotClaimToHaveDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := filepath.Join(t.TempDir(), "store")
		f := newFixture(t, 0, topology.Checkpoints(store))
		f.tally(f.read(newJournal(200, false)), nil)
		f.start()
		time.Sleep(time.Minute + time.Second)
		if err := os.RemoveAll(store); err != nil {
			t.Fatal(err)
		}
		f.cancel()
		wantError(t, <-f.result, "did not finish", "no longer has this run's checkpoints")
		if _, err := os.Stat(store); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the store has been made again: %v", err)
		}
	})
}
