package deadletter

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/topo/topo/internal/encoding/stored"
)

func even(l Letter) bool { return l.Task%2 == 0 }
func all(Letter) bool    { return true }

func wantRemoved(t *testing.T, want int) func(int, error) {
	return func(got int, err error) {
		t.Helper()
		if got != want || err != nil {
			t.Fatalf("removed %d, with error %v; want %d", got, err, want)
		}
	}
}

func TestPurgeBesideALiveWriter(t *testing.T) {
	dir := t.TempDir()
	w := newWriter(t, dir)
	must(t, w.Append(numbered(0, 1, 2, 3)))
	wantRemoved(t, 2)(Purge(t.Context(), dir, even))
	must(t, w.Append(numbered(4)))
	checkHolds(t, dir, 1, 3, 4)
	wantRemoved(t, 3)(Purge(t.Context(), dir, all))
	must(t, w.Append(numbered(5)))
	checkHolds(t, dir, 5)
	wantRemoved(t, 0)(Purge(t.Context(), dir+"/missing", all))
}

func TestPurgeOnAFullDisk(t *testing.T) {
	dir := t.TempDir()
	w := newWriter(t, dir)
	letters := numbered(0, 1, 3, 5, 7, 9)
	letters[0].Error, letters[5].Error = "to be forgotten", strings.Repeat("x", 1<<21)
	must(t, w.Append(letters))
	withFullDisk(t, func() { wantRemoved(t, 1)(Purge(t.Context(), dir, even)) })
	must(t, w.Append(numbered(11)))
	checkHolds(t, dir, 1, 3, 5, 7, 9, 11)
	if content, err := os.ReadFile(segmentPaths(t, dir)[0]); err != nil || strings.Contains(string(content), "forgotten") {
		t.Errorf("the letter is still in its file, or %v", err)
	}
}

func TestNoLetterIsLostOrDoubledBetweenWritersAndMovers(t *testing.T) {
	const writers, each = 3, 60
	dir := t.TempDir()
	var running sync.WaitGroup
	for i := range writers {
		w := newWriter(t, dir)
		running.Go(func() {
			for n := range each {
				_, err := Enqueue(t.Context(), dir, even)
				if err = errors.Join(err, w.Append(numbered(i*each+n))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	seen := map[int]int{}
	for _, folder := range []string{dir, QueueDir(dir)} {
		for l, err := range Read(folder) {
			must(t, err)
			seen[l.Task]++
		}
	}
	for n := range writers * each {
		if seen[n] != 1 {
			t.Errorf("letter %d is there %d times", n, seen[n])
		}
	}
}

func TestClaimIsExclusiveAndKeepsWhatIsNotDone(t *testing.T) {
	dir := t.TempDir()
	must(t, newWriter(t, dir).Append(numbered(0, 1, 2)))
	wantRemoved(t, 3)(Enqueue(t.Context(), dir, all))
	claim, err := NewQueue(dir).Claim()
	must(t, err)
	if second, err := NewQueue(dir).Claim(); second != nil || err != nil {
		t.Fatalf("a second claim: %v, %v", second, err)
	}
	for want := range 3 {
		if l, _, err := claim.Next(); err != nil || l.Task != want {
			t.Fatalf("got %v, %v", l, err)
		}
	}
	if _, _, err := claim.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("at the end: %v", err)
	}
	claim.Done(0)
	claim.Done(2)
	must(t, claim.Release())
	checkHolds(t, QueueDir(dir), 1)

	claim, err = NewQueue(dir).Claim()
	must(t, err)
	_, index, err := claim.Next()
	must(t, err)
	claim.Done(index)
	must(t, claim.Release())
	checkHolds(t, QueueDir(dir))
}

func TestFullStoreRefusesUntilLettersAreRemoved(t *testing.T) {
	dir := t.TempDir()
	w := NewWriter(dir, 1000)
	defer w.Close()
	must(t, newWriter(t, dir).Append([]Letter{{Value: make([]byte, 1000)}})) // another process's
	if err := w.Append(numbered(1)); !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "1000 B") {
		t.Fatalf("got %v", err)
	}
	wantRemoved(t, 1)(Enqueue(t.Context(), dir, all))
	must(t, w.Append(numbered(1)))
	checkHolds(t, dir, 1)
}

func TestRemovalKeepsADamagedOriginal(t *testing.T) {
	dir := t.TempDir()
	must(t, newWriter(t, dir).Append(numbered(0, 1, 2)))
	path := segmentPaths(t, dir)[0]
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(path, data, 0o600))
	wantRemoved(t, 2)(Purge(t.Context(), dir, all))
	copies, err := filepath.Glob(path + ".*.damaged")
	must(t, err)
	if kept, err := os.ReadFile(strings.Join(copies, "")); err != nil || string(kept) != string(data) {
		t.Errorf("the original is not kept: %v", err)
	}
}

func TestJSONIsReadableAndLossless(t *testing.T) {
	value, err := stored.Marshal(struct{ Text, Bytes string }{"航班", "\xff"})
	must(t, err)
	want := Letter{
		ID: NewID(), Time: time.Unix(5, 6).UTC(), Component: "parse", Task: 2, Input: "bus/default", Type: "logs.Record",
		Error: "bad", Value: value,
	}
	text, err := json.Marshal(want)
	must(t, err)
	var got Letter
	must(t, json.Unmarshal(text, &got))
	if !reflect.DeepEqual(got, want) || !strings.Contains(string(text), `"Text":"航班"`) {
		t.Errorf("%s gives %+v", text, got)
	}
	if err := json.Unmarshal([]byte(`{"level":"INFO"}`), &got); err == nil {
		t.Error("other JSON passes for a letter")
	}
}
