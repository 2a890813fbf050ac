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
	"github.com/topo/topo/logs/internal/retention"
)

// A named is a sink with one input of its own, whose signature is its name.
type named retention.Claim

func (n named) Claims() []retention.Claim { return []retention.Claim{retention.Claim(n)} }
func (named) Describe(s string) string    { return s }

func (n named) Review(stored []retention.Claim) (verdicts []retention.Verdict) {
	for _, c := range stored {
		v := retention.Verdict{Claim: c}
		if c.Signature == n.Signature {
			v = retention.Verdict{Claim: retention.Claim(n), Relation: retention.Own, SameInput: []int{0}}
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func sink(name string, ttl time.Duration) Owner {
	wrote := func(r layout.Row) []int {
		if string(r.JSON) != name {
			return nil
		}
		return []int{0}
	}
	return Owner{Owner: named{name, retention.Ages{Delete: ttl}}, TTL: ttl, Wrote: wrote}
}

func expire(t *testing.T, s *Store) {
	t.Helper()
	_, err := s.Expire(t.Context(), "ns:t-1")
	must(t, err)
}

func create(t *testing.T) *Store {
	t.Helper()
	return createAt(t, filepath.Join(t.TempDir(), "new folder", "what? #100%.db"), sink("out", 0))
}

func createAt(t *testing.T, path string, owner Owner) *Store {
	t.Helper()
	s, err := Create(t.Context(), path, owner)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, s *Store, key, json string, when time.Time) {
	t.Helper()
	must(t, s.Write(t.Context(), []layout.Row{{Table: "ns:t-1", Key: []byte(key), JSON: []byte(json), Time: when, Inputs: []int{0}}}))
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
	reader, err := Open(t.Context(), s.path, s.owner)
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

func TestASinkExpiresItsOwnRowsByTheirArrival(t *testing.T) {
	forever, now := create(t), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	brief := createAt(t, forever.path, sink("brief", time.Hour))
	forever.now = func() time.Time { return now }
	brief.now = forever.now
	write(t, forever, "both, kept first", "", time.Time{})
	for _, key := range []string{"both, kept first", "both, kept last", "undated"} {
		write(t, brief, key, "", time.Time{})
	}
	write(t, brief, "future", "", now.AddDate(70, 0, 0))
	write(t, forever, "both, kept last", "", time.Time{})
	write(t, forever, "kept", "", time.Time{})
	now = now.Add(50 * time.Minute)
	write(t, brief, "young", "", time.Unix(-5, 0))

	now = now.Add(50 * time.Minute)
	want := []string{"both, kept first=", "both, kept last=", "kept=", "young="}
	expect(t, brief, layout.Scan{}, want...)
	expire(t, brief)
	expect(t, forever, layout.Scan{}, want...)

	shortened := createAt(t, forever.path, sink("brief", time.Minute))
	shortened.now = forever.now
	expire(t, shortened)
	expect(t, forever, layout.Scan{}, want[:3]...)
}

func TestRowsWithoutAnOwnerAgeOnlyForTheSinkThatWroteThem(t *testing.T) {
	all, now := create(t), time.UnixMilli(1e9)
	_, err := all.db.Exec(`CREATE TABLE "ns:t-1" (row_key BLOB PRIMARY KEY, stamp INTEGER NOT NULL, json TEXT NOT NULL, raw BLOB);
		CREATE INDEX "ns:t-1 by stamp" ON "ns:t-1" (stamp);
		WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 6000)
		INSERT INTO "ns:t-1" SELECT CAST(i AS BLOB), 5, 'brief', NULL FROM n
		UNION ALL VALUES (x'61', 1, 'other', NULL), (x'62', 1e15, 'brief', NULL)`)
	must(t, err)
	brief := createAt(t, all.path, sink("brief", time.Hour))
	brief.now = func() time.Time { return now }
	expect(t, brief, layout.Scan{}, "a=other", "b=brief")
	must(t, brief.Claim(t.Context(), "ns:t-1"))
	now = now.Add(2 * time.Hour)
	expire(t, brief)
	expect(t, all, layout.Scan{}, "a=other")

	statement, err := brief.ClaimStatement(t.Context(), "ns:t-1")
	must(t, err)
	_, err = all.db.Exec(statement)
	must(t, err)
	expire(t, brief)
	expect(t, all, layout.Scan{})
}

func TestAMovedFileTakesNoWriteAndKeepsItsRows(t *testing.T) {
	for name, c := range map[string]struct {
		do       func(path string) error
		old, now []string // the rows in the file that was moved away, and in that at the path
	}{
		"moved":       {func(path string) error { return os.Rename(path, path+".old") }, []string{"a=1"}, nil},
		"removed":     {os.Remove, nil, nil},
		"emptied":     {func(path string) error { return os.Truncate(path, 0) }, nil, nil},
		"log removed": {func(path string) error { return os.Remove(path + walSuffix) }, nil, []string{"a=1"}},
		"folder gone": {func(path string) error { return os.RemoveAll(filepath.Dir(path)) }, nil, nil},
		"replaced": {func(path string) error {
			return errors.Join(os.Rename(path, path+".old"), os.WriteFile(path, nil, 0o600))
		}, []string{"a=1"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := create(t)
			write(t, s, "a", "1", time.Time{})
			must(t, c.do(s.path))
			if err := s.Write(t.Context(), []layout.Row{{Table: "t", Key: []byte("b")}}); !errors.Is(err, ErrMoved) {
				t.Fatalf("the write gave %v", err)
			}
			_ = s.Close() // it reports the log of an emptied file
			fresh := createAt(t, s.path, s.owner)
			write(t, fresh, "c", "1", time.Time{})
			expect(t, fresh, layout.Scan{}, append(c.now, "c=1")...)
			if c.old != nil {
				expect(t, createAt(t, s.path+".old", s.owner), layout.Scan{}, c.old...)
			}
		})
	}
}

func TestFilesArePrivateAndKeepNoReplacedText(t *testing.T) {
	s := create(t)
	write(t, s, "secret key", "1", time.Time{})
	write(t, s, "kept", strings.Repeat("secret ", 2000), time.Time{})
	must(t, s.Replace(t.Context(), []layout.Row{{Table: "ns:t-1", Key: []byte("kept"), JSON: []byte("***")}},
		[]layout.Row{{Table: "ns:t-1", Key: []byte("secret key")}}))
	must(t, s.Scrub(t.Context()))
	expect(t, s, layout.Scan{}, "kept=***")
	for _, path := range []string{filepath.Dir(s.path), s.path, s.path + walSuffix, s.path + shmSuffix} {
		info, err := os.Stat(path)
		must(t, err)
		if content, _ := os.ReadFile(path); info.Mode()&0o077 != 0 || strings.Contains(string(content), "secret") {
			t.Errorf("%s has the mode %v, or the secret", path, info.Mode())
		}
	}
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
		if _, err := Create(t.Context(), path, sink("out", 0)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("after %q: %v; want an error with %q", statement, err, want)
		}
	}
	if _, err := Open(t.Context(), filepath.Join(t.TempDir(), "none.db"), Owner{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}
