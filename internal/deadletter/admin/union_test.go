package admin

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/topo/topo/internal/deadletter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// folderOf has a letter for each of the ids, which are single bytes. Each gives its letter's time and fills its value.
func folderOf(t *testing.T, ids string) Folder {
	t.Helper()
	f := Folder{Dir: t.TempDir()}
	w := deadletter.NewWriter(f.store(), 1<<30)
	defer w.Close()
	for _, id := range []byte(ids) {
		l := deadletter.Letter{ID: string(id), Time: time.Unix(int64(id), 0), Value: valueOf(string(id))}
		if err := w.Append([]deadletter.Letter{l}); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func valueOf(id string) []byte { return []byte(strings.Repeat(id, 2*partBytes+1)) }

// readAll returns the ids in order, with those of queued letters in upper case.
func readAll(t *testing.T, s Store) (ids string, _ Problems) {
	t.Helper()
	problems, err := Each(t.Context(), s, &topov1.LetterQuery{Values: true}, func(l *topov1.Letter, value []byte) bool {
		if !slices.Equal(value, valueOf(l.GetId())) {
			t.Errorf("%s came with the wrong value, of %d bytes", l.GetId(), len(value))
		}
		if l.GetQueued() {
			l.Id = strings.ToUpper(l.GetId())
		}
		ids += l.GetId()
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return ids, problems
}

func TestUnionMergesHostsAndQueuesByTime(t *testing.T) {
	u := Union{Hosts: map[string]Store{"one": folderOf(t, "adef"), "two": folderOf(t, "bcg"), "three": folderOf(t, "")}}
	if tally, err := u.Replay(t.Context(), &topov1.LetterQuery{Ids: []string{"c", "e"}}); tally.GetQueued() != 2 {
		t.Errorf("queued %v, %v", tally, err)
	}
	if ids, problems := readAll(t, u); ids != "abCdEfg" || problems != nil {
		t.Errorf("got %s, %v", ids, problems)
	}
	stop := func(*topov1.Letter, []byte) bool { return false } // and TestMain finds no goroutine left
	if _, err := Each(t.Context(), u, &topov1.LetterQuery{Values: true}, stop); err != nil {
		t.Error(err)
	}
}

// dying breaks off within its second letter.
type dying struct{ Store }

func (d dying) Read(ctx context.Context, q *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error] {
	return func(yield func(*topov1.LetterPart, error) bool) {
		parts := 0
		for part, err := range d.Store.Read(ctx, q) {
			parts++
			if parts == 5 {
				part, err = nil, errors.New("connection reset")
			}
			if !yield(part, err) || err != nil {
				return
			}
		}
	}
}

func TestUnionNamesWhatItLacks(t *testing.T) {
	damaged := folderOf(t, "bdf")
	segments, _ := filepath.Glob(filepath.Join(damaged.store(), "*.letters"))
	data, _ := os.ReadFile(segments[0])
	data[len(data)/2]++
	if err := os.WriteFile(segments[0], data, 0o600); err != nil {
		t.Fatal(err)
	}
	ids, problems := readAll(t, Union{
		Hosts: map[string]Store{"one": dying{folderOf(t, "ace")}, "two": damaged}, Absent: Problems{"three is lost"},
	})
	if ids != "abf" {
		t.Errorf("got the letters %s, want abf", ids)
	}
	for _, want := range []string{"three is lost", "one does not answer: connection reset", "supervisor two: ", "damaged"} {
		if !strings.Contains(strings.Join(problems, "\n"), want) {
			t.Errorf("%q is not in %q", want, problems)
		}
	}
}
