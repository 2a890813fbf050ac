package deadletter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWriter(t testing.TB, dir string) *Writer {
	w := NewWriter(dir, 1<<40)
	t.Cleanup(func() { must(t, w.Close()) })
	return w
}

// numbered returns letters whose Task, and time in seconds, are the given numbers.
func numbered(numbers ...int) []Letter {
	var letters []Letter
	for _, n := range numbers {
		letters = append(letters, Letter{Task: n, Time: time.Unix(int64(n), 0).UTC(), Error: "refused"})
	}
	return letters
}

func readAll(dir string) (numbers []int, errs []error) {
	for l, err := range Read(dir) {
		if err != nil {
			errs = append(errs, err)
		} else {
			numbers = append(numbers, l.Task)
		}
	}
	return numbers, errs
}

func checkHolds(t *testing.T, dir string, want ...int) {
	t.Helper()
	if got, errs := readAll(dir); !slices.Equal(got, want) || errs != nil {
		t.Fatalf("got letters %v and errors %v, want letters %v", got, errs, want)
	}
}

func segmentPaths(t testing.TB, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*"+suffix))
	must(t, err)
	return paths
}

func TestLettersComeBackWhole(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "topology", "dead-letters")
	want := []Letter{
		{
			Time: time.Unix(5, 6), Component: "parse", Task: 2,
			Input: "a/b", Type: "T", Error: "bad \xff", Value: []byte{1, 0},
		},
		{Component: "spout"},
	}
	must(t, newWriter(t, dir).Append(want))
	id := regexp.MustCompile(`^[a-z2-7]{13}$`)
	if !id.MatchString(want[0].ID) || want[0].ID == want[1].ID || want[1].Time.IsZero() {
		t.Errorf("Append filled in %+v", want)
	}
	var got []Letter
	for l, err := range Read(dir) {
		must(t, err)
		got = append(got, l)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for path, mode := range map[string]fs.FileMode{dir: 0o700, segmentPaths(t, dir)[0]: 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != mode {
			t.Errorf("%s has mode %v, want %v", path, info.Mode().Perm(), mode)
		}
	}
}

func TestNothingIsCreatedBeforeTheFirstLetter(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	w := NewWriter(dir, 1<<40)
	must(t, errors.Join(w.Append(nil), w.Close()))
	if err := w.Append(numbered(1)); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("Append after Close: got %v", err)
	}
	checkHolds(t, dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Stat of the folder: got %v", err)
	}
}

func TestWritersAreMergedByTime(t *testing.T) {
	dir := t.TempDir()
	must(t, newWriter(t, dir).Append(numbered(2, 3, 8)))
	must(t, newWriter(t, dir).Append(numbered(9)))
	must(t, newWriter(t, dir).Append(numbered(1, 4, 6)))
	must(t, newWriter(t, dir).Append(numbered(5, 7)))
	checkHolds(t, dir, 1, 2, 3, 4, 5, 6, 7, 8, 9)

	for stop := 1; stop <= 9; stop++ {
		calls := 0
		Read(dir)(func(Letter, error) bool { calls++; return calls < stop })
		if calls != stop {
			t.Errorf("got %d letters after stopping at %d", calls, stop)
		}
	}
}

func TestReadingBesideConcurrentWriters(t *testing.T) {
	const goroutines, each = 4, 25
	dir := filepath.Join(t.TempDir(), "new")
	writers := []*Writer{newWriter(t, dir), newWriter(t, dir)}
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			for n := g * each; n < (g+1)*each; n++ {
				err := writers[g%2].Append([]Letter{{Task: n, Value: make([]byte, 5000)}})
				if got, errs := readAll(dir); err != nil || errs != nil || !slices.Contains(got, n) {
					t.Errorf("letter %d: Append gave %v, Read gave %v and %v", n, err, got, errs)
					return
				}
			}
		})
	}
	wg.Wait()
	if got, _ := readAll(dir); len(got) != goroutines*each {
		t.Errorf("got %d letters, want %d", len(got), goroutines*each)
	}
}

func TestFullSegmentsRoll(t *testing.T) {
	dir := t.TempDir()
	w := newWriter(t, dir)
	for n := range 3 {
		must(t, w.Append([]Letter{{Task: n, Time: time.Unix(1, 0), Value: make([]byte, rollBytes/2)}}))
	}
	checkHolds(t, dir, 0, 1, 2)
	if paths := segmentPaths(t, dir); len(paths) != 2 {
		t.Errorf("segments: %v", paths)
	}
}

func TestWritingGoesOnAfterTheFolderIsDeleted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "letters")
	w := newWriter(t, dir)
	must(t, errors.Join(w.Append(numbered(1)), os.RemoveAll(dir), w.Append(numbered(2))))
	checkHolds(t, dir, 2)
}

// withFullDisk runs f while the kernel cuts short any write that would take a file beyond 1 MiB.
func withFullDisk(t *testing.T, f func()) {
	var old syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: old.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) }()
	f()
}

func TestRetryAfterAFullDisk(t *testing.T) {
	dir := t.TempDir()
	w := newWriter(t, dir)
	must(t, w.Append(numbered(1)))
	batch := numbered(2, 3) // the first fits, and half of the second
	batch[1].Value = make([]byte, 2<<20)
	withFullDisk(t, func() {
		for range 3 {
			if err := w.Append(batch); !errors.Is(err, syscall.EFBIG) || !strings.Contains(fmt.Sprint(err), dir) {
				t.Errorf("got %v, want the cause and the folder", err)
			}
		}
	})
	checkHolds(t, dir, 1)
	if n := len(segmentPaths(t, dir)); n != 1 || batch[0].ID != "" {
		t.Errorf("the failures left %d segments and the ID %q", n, batch[0].ID)
	}
	must(t, w.Append(batch))
	checkHolds(t, dir, 1, 2, 3)
}

func TestFolderIsAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, 0o600))
	if err := newWriter(t, path).Append(numbered(1)); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("Append: got %v", err)
	}
	if _, errs := readAll(path); len(errs) != 1 || !errors.Is(errs[0], syscall.ENOTDIR) {
		t.Errorf("Read: got %v", errs)
	}
}
