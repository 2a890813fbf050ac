package admin

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/deadletter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// arrive stores a letter that failed at the given second.
func arrive(t *testing.T, f Folder, id, component string, second byte) {
	t.Helper()
	w := deadletter.NewWriter(f.store(), 1<<30)
	l := deadletter.Letter{ID: id, Component: component, Time: time.Unix(int64(second), 0), Value: valueOf(id)}
	if err := errors.Join(w.Append([]deadletter.Letter{l}), w.Close()); err != nil {
		t.Fatal(err)
	}
}

func selectAll(t *testing.T, s Store, want uint64) *topov1.LetterQuery {
	t.Helper()
	selection, err := Select(t.Context(), s, &topov1.LetterQuery{})
	if err != nil || selection.GetStored() != want {
		t.Fatalf("selected %v, %v", selection, err)
	}
	return selection.GetQuery()
}

func TestChangesTouchOnlyWhatWasCounted(t *testing.T) {
	for want, change := range map[string]func(Store, *topov1.LetterQuery) error{
		"cdz": func(s Store, q *topov1.LetterQuery) error {
			_, err := Purge(t.Context(), s, q)
			return err
		},
		"ABcdXz": func(s Store, q *topov1.LetterQuery) error {
			_, err := Replay(t.Context(), s, q, Waiting{})
			return err
		},
	} {
		// The clock of the first host is behind, and the third has nothing yet.
		behind, ahead, empty := folderOf(t, "ab"), folderOf(t, "x"), folderOf(t, "")
		u := Union{Hosts: map[string]Store{"behind": behind, "ahead": ahead, "empty": empty}, Deployment: "d1"}
		q := selectAll(t, u, 3)
		arrive(t, behind, "c", "", 'c')
		arrive(t, empty, "d", "", 'd')
		arrive(t, ahead, "z", "", 'z')
		if err := change(u, q); err != nil {
			t.Fatal(err)
		}
		if ids, _ := readAll(t, u); ids != want {
			t.Errorf("got %s, want %s", ids, want)
		}
	}
}

func TestChangesRefuseWhatWasNotCounted(t *testing.T) {
	f := folderOf(t, "ac")
	u := Union{Hosts: map[string]Store{"one": f}}
	q := selectAll(t, u, 2)
	refuses := func(u Union, why string) {
		t.Helper()
		for _, change := range []operation{Store.Purge, Store.Replay} {
			if _, err := change(u, t.Context(), q); err == nil || !strings.Contains(err.Error(), why) {
				t.Errorf("got %v, want %q", err, why)
			}
		}
	}
	refuses(Union{Hosts: u.Hosts, Deployment: "new"}, "submitted again")
	arrive(t, f, "b", "", 'b')
	refuses(u, "3 dead letters match now, and only 2 were counted")
	if ids, _ := readAll(t, u); ids != "abc" {
		t.Errorf("got %s", ids)
	}
}

func TestFilterSparesAnotherLetterWithTheSameID(t *testing.T) {
	f := folderOf(t, "")
	arrive(t, f, "a", "parse", 1)
	arrive(t, f, "a", "index", 2)
	tally, err := Purge(t.Context(), f, &topov1.LetterQuery{Component: "parse"})
	if ids, _ := readAll(t, f); err != nil || tally.GetStored() != 1 || ids != "a" {
		t.Errorf("purged %v, %v, and left %q", tally, err, ids)
	}
}
