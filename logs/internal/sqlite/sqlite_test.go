package sqlite

import (
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/layout"
)

func create(t *testing.T) *Store {
	t.Helper()
	s, err := Create(t.Context(), filepath.Join(t.TempDir(), "new folder", "what? #100%.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func write(t *testing.T, s *Store, key, json string, when time.Time) {
	t.Helper()
	if err := s.Write(t.Context(), []layout.Row{{Table: "ns:t-1", Key: []byte(key), JSON: []byte(json), Time: when}}); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, s *Store, spec layout.Scan, want ...string) {
	t.Helper()
	spec.Table = "ns:t-1"
	var got []string
	for row, err := range s.Scan(t.Context(), spec) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(row.Key)+"="+string(row.JSON))
	}
	if !slices.Equal(got, want) {
		t.Errorf("rows %q, want %q", got, want)
	}
}

func TestRowsAreReplacedAndScannedInOrder(t *testing.T) {
	s := create(t)
	for _, row := range []string{"c=1", "a=1", "b\xff=1", "a=2"} {
		key, json, _ := strings.Cut(row, "=")
		write(t, s, key, json, time.Time{})
	}
	expect(t, s, layout.Scan{}, "a=2", "b\xff=1", "c=1")
	expect(t, s, layout.Scan{Start: []byte("b"), Stop: []byte("c"), KeysOnly: true}, "b\xff=")
	if tables, err := s.Tables(t.Context()); err != nil || !slices.Equal(tables, []string{"ns:t-1"}) {
		t.Errorf("tables %q, %v", tables, err)
	}
	if _, err := os.Stat(s.path); err != nil {
		t.Errorf("the file is not at its path: %v", err)
	}
}

func TestAReaderHoldsUpNoWriter(t *testing.T) {
	s := create(t)
	write(t, s, "a", "1", time.Time{})
	write(t, s, "b", "1", time.Time{})
	reader, err := Open(t.Context(), s.path, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for row, err := range reader.Scan(t.Context(), layout.Scan{Table: "ns:t-1"}) {
		if err != nil {
			t.Fatal(err)
		}
		write(t, s, string(row.Key), "2", time.Time{})
	}
	expect(t, reader, layout.Scan{}, "a=2", "b=2")
}

func TestTimeToLiveRunsFromArrivalOrALaterTime(t *testing.T) {
	s, now := create(t), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	s.now, s.ttl = func() time.Time { return now }, time.Hour
	write(t, s, "future", "", now.Add(time.Hour))
	write(t, s, "old", "", time.Unix(-5, 0))
	write(t, s, "undated", "", time.Time{})
	expect(t, s, layout.Scan{}, "future=", "old=", "undated=")

	now = now.Add(90 * time.Minute)
	expect(t, s, layout.Scan{}, "future=")
	if err := s.Expire(t.Context(), "ns:t-1", time.Hour); err != nil {
		t.Fatal(err)
	}
	s.ttl = 0
	expect(t, s, layout.Scan{}, "future=")
}

func TestOtherFilesAreRefused(t *testing.T) {
	for statement, want := range map[string]string{
		"CREATE TABLE accounts (id)":                                  "another program's",
		"PRAGMA application_id = 0x546f706f; PRAGMA user_version = 2": "newer release of Topo (format 2",
	} {
		path := filepath.Join(t.TempDir(), "x.db")
		db, err := sql.Open("sqlite", path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err = db.Exec(statement); errors.Join(err, db.Close()) != nil {
			t.Fatal(err)
		}
		if _, err := Create(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("after %q: %v; want an error with %q", statement, err, want)
		}
	}
	if _, err := Open(t.Context(), filepath.Join(t.TempDir(), "none.db"), 0); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}
