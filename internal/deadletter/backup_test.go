package deadletter

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/storage/objects"
)

// host is one folder of letters, with its backup.
type host struct {
	*Backup
	t      *testing.T
	writer *Writer
}

func newShared(t *testing.T) objects.Store {
	store, err := objects.Open(t.TempDir())
	must(t, err)
	return store
}

func newHost(t *testing.T, name string, shared objects.Store) host {
	dir := t.TempDir()
	return host{NewBackup(dir, name, shared, "topology"), t, newWriter(t, dir)}
}

func (h host) write(letters ...Letter) {
	h.t.Helper()
	must(h.t, errors.Join(h.writer.Append(letters), h.Sync(h.t.Context())))
}

func (h host) adoptAll(share Share) (Survey, error) {
	return h.Adopt(h.t.Context(), func(string) Share { return share })
}

func (h host) mustAdopt() {
	h.t.Helper()
	_, err := h.adoptAll(All)
	must(h.t, err)
}

func (h host) pieces() []string {
	names, err := h.objects.List(h.t.Context())
	must(h.t, err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, pieceSuffix) })
}

func TestAdoptionTakesWhatWasLeftAndNothingElse(t *testing.T) {
	shared := newShared(t)
	lost, heir := newHost(t, "lost_1", shared), newHost(t, "heir", shared)
	stranger := host{NewBackup(t.TempDir(), "heir", shared, "topology2"), t, nil}
	for n := range 100 {
		lost.write(numbered(n)...)
	}
	if n := len(lost.pieces()); n > 7 {
		t.Errorf("100 appends have left %d pieces", n)
	}
	wantRemoved(t, 97)(Purge(t.Context(), lost.dir, func(l Letter) bool { return l.Task > 2 }))
	wantRemoved(t, 1)(Enqueue(t.Context(), lost.dir, func(l Letter) bool { return l.Task == 1 }))
	must(t, lost.Sync(t.Context()))

	stranger.mustAdopt()
	checkHolds(t, stranger.dir)
	if survey, err := heir.adoptAll(Stored); err != nil || !survey.Left["lost_1"] {
		t.Errorf("with the queue left: %+v, %v", survey, err)
	}
	checkHolds(t, QueueDir(heir.dir))
	heir.mustAdopt()
	checkHolds(t, heir.dir, 0, 2)
	checkHolds(t, QueueDir(heir.dir), 1)

	// The host was not lost after all. It keeps only what it has written since.
	wantRemoved(t, 2)(Purge(t.Context(), heir.dir, all))
	must(t, heir.Sync(t.Context()))
	lost.write(numbered(3)...)
	checkHolds(t, lost.dir, 3)
	checkHolds(t, QueueDir(lost.dir))

	last := newHost(t, "last", shared)
	last.mustAdopt()
	checkHolds(t, last.dir, 3)
	checkHolds(t, QueueDir(last.dir), 1)
}

// failing is a store whose calls fail once it has served so many changes.
type failing struct {
	objects.Store
	left *int
}

var errAway = errors.New("the store is away")

func (f failing) spend() error {
	*f.left--
	if *f.left < 0 {
		return errAway
	}
	return nil
}

func (f failing) Below(folders ...string) objects.Store {
	return failing{f.Store.Below(folders...), f.left}
}

func (f failing) Create(ctx context.Context, name string, data []byte) error {
	if err := f.spend(); err != nil {
		return err
	}
	return f.Store.Create(ctx, name, data)
}

func (f failing) Delete(ctx context.Context, name string) error {
	if err := f.spend(); err != nil {
		return err
	}
	return f.Store.Delete(ctx, name)
}

func TestAdoptionThatIsCutShortLosesNothing(t *testing.T) {
	for calls, finished := 0, false; !finished; calls++ {
		for _, otherAdoptsBack := range []bool{false, true} {
			shared, left := newShared(t), calls
			a, b := newHost(t, "a", shared), newHost(t, "b", failing{shared, &left})
			a.write(numbered(1, 2, 3, 4)...)
			a.write(numbered(5)...)
			_, err := b.adoptAll(All)
			if finished = err == nil; !finished && !errors.Is(err, errAway) {
				t.Fatal(err)
			}
			left = 1 << 30
			if otherAdoptsBack {
				a.mustAdopt()
			}
			b.mustAdopt()
			must(t, a.Sync(t.Context()))
			checkHolds(t, a.dir)
			wantTasks(t, "adopted", collect(t, Letters(b.dir)), 1, 2, 3, 4, 5)
		}
	}
}

func TestRestoreReachesLettersWhoseHostHasNoWorker(t *testing.T) {
	for _, isLost := range []bool{false, true} {
		shared, first := newShared(t), Timeline{ID: "t"}.Restored(1, nil)
		left, other := newHost(t, "left", shared), newHost(t, "other", shared)
		left.write(stamped(1, first.Stamp(0)), stamped(2, first.Stamp(0)), stamped(3, first.Stamp(1)))
		wantRemoved(t, 1)(Enqueue(t.Context(), left.dir, even))
		replayAll(t, left.dir, first, 1, true)
		must(t, left.Sync(t.Context()))

		must(t, other.Publish(t.Context(), at(first, 1).Restored(2, nil)))
		if isLost {
			other.mustAdopt()
			left = other
		}
		must(t, left.Sync(t.Context()))
		checkHolds(t, left.dir, 1)
		checkHolds(t, QueueDir(left.dir), 2)
	}
}

func TestEmptiedCheckpointStoreIsFilledAgain(t *testing.T) {
	shared := newShared(t)
	a, b := newHost(t, "a", shared), newHost(t, "b", shared)
	a.write(numbered(1)...)
	must(t, os.RemoveAll(shared.String()))
	a.write(numbered(2)...)
	b.mustAdopt()
	checkHolds(t, b.dir, 1, 2)
}

func TestDamagedPieceIsReportedAndKept(t *testing.T) {
	shared := newShared(t)
	a, b := newHost(t, "a", shared), newHost(t, "b", shared)
	a.write(numbered(1, 2, 3)...)
	path := filepath.Join(a.objects.String(), a.pieces()[0])
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/2]++
	must(t, os.WriteFile(path, data, 0o600))
	for _, want := range []int{2, 0} {
		if _, err := b.adoptAll(All); err == nil || !strings.Contains(err.Error(), filepath.Base(path)) {
			t.Errorf("got %v", err)
		}
		wantRemoved(t, want)(Purge(t.Context(), b.dir, all))
	}
}

func TestDataFolderIsNotItsOwnBackup(t *testing.T) {
	data := t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(data, link))
	for url, want := range map[string]bool{"": false, data: false, "file://" + data: false, link: false, t.TempDir(): true} {
		if store, err := StandaloneBackup(filepath.Join(data, "topology"), url); err != nil || (store != nil) != want {
			t.Errorf("%q gives %v, %v", url, store, err)
		}
	}
}

func TestDeletedFolderIsFoundAndRecoveredByItsOwnHost(t *testing.T) {
	shared := newShared(t)
	a, b := newHost(t, "a", shared), newHost(t, "b", shared)
	a.write(numbered(1, 2)...)
	b.write(numbered(3)...)
	must(t, os.RemoveAll(a.dir))
	if r, err := Registered(a.dir); err != nil || r != (Registration{URL: shared.String(), Host: "a"}) {
		t.Errorf("the deleted folder has the registration %+v, %v", r, err)
	}
	a.write(numbered(4)...)
	must(t, a.Recover(t.Context()))
	wantTasks(t, "recovered", collect(t, Letters(a.dir)), 1, 2, 4)
}
