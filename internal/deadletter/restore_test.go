package deadletter

import (
	"errors"
	"io"
	"iter"
	"os"
	"slices"
	"testing"
)

func collect(t *testing.T, letters iter.Seq2[Letter, error]) (all []Letter) {
	t.Helper()
	for l, err := range letters {
		must(t, err)
		all = append(all, l)
	}
	return all
}

func wantTasks(t *testing.T, what string, letters []Letter, want ...int) {
	t.Helper()
	var got []int
	for _, l := range letters {
		got = append(got, l.Task)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got letters %v, want %v", what, got, want)
	}
}

// stamped returns the letter n, as written at s.
func stamped(n int, s *Stamp) Letter {
	l := numbered(n)[0]
	l.Written = s
	return l
}

// at returns the timeline of the checkpoint that an attempt takes at its nth barrier.
func at(attempt Timeline, n uint64) Timeline {
	attempt.Now.Barriers = n
	return attempt
}

// replayAll reads a queue as a worker does that has passed so many barriers. It then stamps what it has read, and either
// hears of a commit or crashes.
func replayAll(t *testing.T, dir string, attempt Timeline, barriers uint64, commit bool) (given []Letter) {
	t.Helper()
	for queue := NewQueue(dir).In(attempt); ; {
		c, err := queue.Claim()
		must(t, err)
		if c == nil {
			return given
		}
		queue.Skip(c)
		var indices []int
		for l, index, err := c.Next(); !errors.Is(err, io.EOF); l, index, err = c.Next() {
			must(t, errors.Join(err, c.Stamp(index, attempt.Stamp(barriers))))
			given, indices = append(given, l), append(indices, index)
		}
		if other, err := tryClaim(c.dir, c.name); other != nil || err != nil {
			t.Fatalf("a stamped segment can be claimed again: %v", err)
		}
		if !commit {
			must(t, c.abandon())
			continue
		}
		for _, index := range indices {
			c.Done(index)
		}
		must(t, c.Release())
	}
}

func TestIDFollowsFromOriginPlaceAndValue(t *testing.T) {
	l := Letter{Component: "c", Input: "a/b", Value: []byte{1, 5}, Error: "one", Task: 1}
	l.ID = IDOf(&l, 7)
	again := Letter{Component: "c", Input: "a/b", Value: []byte{1, 5}, Error: "another", Task: 2}
	if IDOf(&again, 7) != l.ID || IDOf(&again, OriginOf(&l)) != l.ID || len(l.ID) != 13 {
		t.Errorf("%s is not the id of a repeat and of a replay", l.ID)
	}
	ids := []string{
		l.ID, IDOf(&l, 8), IDOf(&l, 0), IDOf(&l, 0),
		IDOf(&Letter{Component: "d", Input: "a/b", Value: []byte{1, 5}}, 7),
		IDOf(&Letter{Component: "c", Input: "a/c", Value: []byte{1, 5}}, 7),
		IDOf(&Letter{Component: "c", Input: "a/b", Value: []byte{1, 6}}, 7),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
		t.Errorf("some of these should differ: %v", ids)
	}
}

func TestRepeatsAreOneLetter(t *testing.T) {
	dir := t.TempDir()
	for n := range 3 {
		must(t, newWriter(t, dir).Append([]Letter{{ID: "same", Task: n}}))
	}
	wantTasks(t, "listed", collect(t, Letters(dir)), 0)
	wantRemoved(t, 1)(Enqueue(t.Context(), dir, all))
	checkHolds(t, dir)
	checkHolds(t, QueueDir(dir), 0)
}

func TestRestoreVoidsOnlyWhatIsReadAgain(t *testing.T) {
	dir := t.TempDir()
	first := Timeline{ID: "t"}.Restored(1, []string{"kept", "removed"})
	of := func(spout string) *Stamp { return &Stamp{"t", Moment{1, 1}, spout} }
	must(t, newWriter(t, dir).Append([]Letter{
		stamped(0, nil), stamped(1, first.Stamp(0)), stamped(2, of("kept")), stamped(3, of("removed")),
		stamped(4, &Stamp{"other", Moment{1, 1}, ""}), stamped(5, first.Stamp(2)), stamped(6, of("kept")),
	}))
	wantRemoved(t, 1)(Enqueue(t.Context(), dir, func(l Letter) bool { return l.Task == 6 }))

	// The host is away for two restores.
	second := at(first, 1).Restored(2, []string{"kept"})
	third := at(second, 5).Restored(3, []string{"kept"})
	must(t, Settle(t.Context(), dir, third))
	wantTasks(t, "on disk", collect(t, Read(dir)), 0, 1, 3, 4)
	wantTasks(t, "queued", collect(t, Valid(dir, QueueDir(dir))))
	wantTasks(t, "replayed", replayAll(t, dir, third, 0, true))
	checkHolds(t, QueueDir(dir))

	// A worker that has been superseded does not know it yet.
	must(t, newWriter(t, dir).Append([]Letter{stamped(7, second.Stamp(5)), stamped(8, third.Stamp(0))}))
	must(t, Settle(t.Context(), dir, second))
	wantTasks(t, "listed", collect(t, Letters(dir)), 0, 1, 3, 4, 8)
}

func TestReplayHasOneEffectWhicheverCheckpointIsRestored(t *testing.T) {
	first := Timeline{ID: "t"}.Restored(1, nil)
	for _, c := range []struct {
		name     string
		released bool
		restored Timeline
		again    []int
	}{
		{"a crash before the commit", false, at(first, 3), []int{1, 2}},
		{"a crash between the commit and the release", false, at(first, 4), nil},
		{"a crash after the release", true, at(first, 4), nil},
		{"an older checkpoint", true, at(first, 2), []int{1, 2}},
		{"another store, before the release", false, Timeline{ID: "other"}, []int{1, 2}},
		{"another store, after the release", true, Timeline{ID: "other"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, newWriter(t, dir).Append(numbered(1, 2)))
			wantRemoved(t, 2)(Enqueue(t.Context(), dir, all))
			wantTasks(t, "replayed", replayAll(t, dir, first, 3, c.released), 1, 2)
			wantRemoved(t, 0)(ForgetReplayed(t.Context(), dir, at(first, 2)))

			second := c.restored.Restored(2, nil)
			must(t, Settle(t.Context(), dir, second))
			wantTasks(t, "replayed again", replayAll(t, dir, second, 0, true), c.again...)
			checkHolds(t, QueueDir(dir))
			wantRemoved(t, 2)(ForgetReplayed(t.Context(), dir, at(second, 1)))
		})
	}
}

func TestCrashInTheMiddleOfEnqueueReplaysNothingTwice(t *testing.T) {
	for _, commandComesFirst := range []bool{true, false} {
		dir, attempt := t.TempDir(), Timeline{ID: "t"}.Restored(1, nil)
		must(t, newWriter(t, dir).Append(numbered(1, 2)))
		path := segmentPaths(t, dir)[0]
		original, err := os.ReadFile(path)
		must(t, err)
		wantRemoved(t, 1)(Enqueue(t.Context(), dir, even))
		must(t, os.WriteFile(path, original, 0o600))

		if commandComesFirst {
			wantRemoved(t, 0)(Enqueue(t.Context(), dir, even))
		}
		wantTasks(t, "replayed", replayAll(t, dir, attempt, 0, true), 2)
		checkHolds(t, dir, 1)
	}
}
