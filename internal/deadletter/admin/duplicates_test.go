package admin

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/storage/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// repeat adds to a folder a later record of a letter that folderOf makes.
func repeat(t *testing.T, f Folder, id, reason string) {
	t.Helper()
	w := deadletter.NewWriter(f.store(), 1<<30)
	l := deadletter.Letter{ID: id, Time: time.Now(), Error: reason, Value: valueOf(id)}
	if err := errors.Join(w.Append([]deadletter.Letter{l}), w.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestRecordsWithOneIDAreOneLetterAcrossHosts(t *testing.T) {
	one, two := folderOf(t, "abc"), folderOf(t, "d")
	for _, id := range []string{"a", "b", "c"} {
		repeat(t, one, id, "here")
		repeat(t, two, id, "there "+id)
	}
	u := Union{Hosts: map[string]Store{"one": one, "two": two}}
	if ids, problems := readAll(t, u); ids != "abcd" || problems != nil {
		t.Errorf("got %s, %v", ids, problems)
	}
	if tally, err := u.Count(t.Context(), &topov1.LetterQuery{Reason: "there a"}); tally.GetStored() != 1 || tally.GetOthers() != 3 {
		t.Errorf("counted %v, %v", tally, err)
	}
	if tally, err := u.Purge(t.Context(), &topov1.LetterQuery{Reason: "there a"}); tally.GetStored() != 1 {
		t.Errorf("purged %v, %v", tally, err)
	}
	if tally, err := u.Replay(t.Context(), &topov1.LetterQuery{}); tally.GetQueued() != 3 {
		t.Errorf("queued %v, %v", tally, err)
	}
	for folder, want := range map[*Folder]string{&one: "BC", &two: "D"} {
		if ids, _ := readAll(t, folder); ids != want {
			t.Errorf("a host has %s, want %s", ids, want)
		}
	}
}

func TestLostHostIsNamedUntilItsLettersAreRecovered(t *testing.T) {
	shared, err := objects.Open(filepath.Join(t.TempDir(), "store"))
	if err != nil {
		t.Fatal(err)
	}
	lost, heir := folderOf(t, "ac"), folderOf(t, "b")
	lost.Backup = deadletter.NewBackup(lost.store(), "lost", shared, "topology")
	heir.Backup, heir.Lost = deadletter.NewBackup(heir.store(), "heir", shared, "topology"), []string{"lost"}
	if tally, err := lost.Replay(t.Context(), &topov1.LetterQuery{Ids: []string{"c"}}); tally.GetQueued() != 1 {
		t.Fatalf("queued %v, %v", tally, err)
	}
	for _, step := range []struct {
		share    deadletter.Share
		ids      string
		problems int
	}{{deadletter.None, "b", 1}, {deadletter.Stored, "ab", 1}, {deadletter.All, "abC", 0}} {
		heir.ShareOf = func(string) deadletter.Share { return step.share }
		ids, problems := readAll(t, Union{Hosts: map[string]Store{"heir": heir}, Lost: map[string]string{"lost": "it is lost"}})
		if ids != step.ids || len(problems) != step.problems {
			t.Errorf("share %d gives %s, %v", step.share, ids, problems)
		}
	}
	if ids, problems := readAll(t, lost); ids != "" || problems != nil {
		t.Errorf("the host comes back with %s, %v", ids, problems)
	}
}
