package logs

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// goldenRecords are those of testdata/v1.db, in time order. HBase's rows have the same keys and cells.
var goldenRecords = []Record{
	{
		ID: "b78f1a77b752d73b-000000000000002a-80dc6c06aa6c", System: "shop", Message: "航班\n\x1b",
		Origin: Origin{Topic: "self_log", Partition: 3, Key: "k", Offset: 42},
	},
	{
		ID: "14df1cf5ab34a67d-0000000000000071", System: "shop", Key: "user42",
		Time: time.Date(2026, 1, 2, 15, 4, 5, 123e6, time.UTC), Message: "paid",
		Fields: []Field{{Name: "level", Value: "INFO"}, {Name: "items", Value: `[1,{"a":null}]`, JSON: true}},
		Origin: Origin{Host: "web1", File: "/var/log/shop.log", Offset: 113}, Raw: []byte("INFO paid \xff"),
	},
}

// goldenFile returns the path of a copy of testdata/v1.db, whose rows have no owner.
func goldenFile(t *testing.T) string { return copyOfSample(t, "v1.db") }

func copyOfSample(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "logs.db")
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err == nil {
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// inSQLite runs a statement that gives one value.
func inSQLite(t *testing.T, path, statement string) (value string) {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if err := db.QueryRow(statement).Scan(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func sqliteAt(path string) string { return fmt.Sprintf("sqlite: {path: %q}", path) }

func TestGoldenSQLiteFilesAreRead(t *testing.T) {
	for _, sample := range []string{"v1.db", "v1-owners.db"} {
		reader, _ := store(t, sqliteAt(copyOfSample(t, sample)))
		if diff := cmp.Diff(goldenRecords, query(t, reader, Query{}), cmpopts.EquateEmpty()); diff != "" {
			t.Error(sample, diff)
		}
		if diff := cmp.Diff(goldenRecords[1:], query(t, reader, Query{System: "shop", Key: "user42"})); diff != "" {
			t.Error(sample, diff)
		}
	}
}

func TestGoldenSQLiteFileIsWhatIsWritten(t *testing.T) {
	const dump = `SELECT concat_ws(char(10), (SELECT * FROM pragma_application_id), (SELECT * FROM pragma_user_version),
		(SELECT group_concat(sql, char(10) ORDER BY name) FROM sqlite_schema),
		(SELECT group_concat(concat_ws(' ', row_key, json, quote(raw)), char(10) ORDER BY row_key) FROM log_shop))`
	path := filepath.Join(t.TempDir(), "logs.db")
	store(t, sqliteAt(path), goldenRecords...)
	if diff := cmp.Diff(inSQLite(t, copyOfSample(t, "v1-owners.db"), dump), inSQLite(t, path, dump)); diff != "" {
		t.Error(diff)
	}
}

func TestANewerRowIsRefused(t *testing.T) {
	path := goldenFile(t)
	inSQLite(t, path, `UPDATE log_shop SET json = json_set(json, '$.version', 2) RETURNING json`)
	reader, _ := store(t, sqliteAt(path))
	var err error
	for _, err = range reader.Records(t.Context(), Query{}) {
		break
	}
	if !strings.Contains(fmt.Sprint(err), "newer release of Topo (format 2") {
		t.Errorf("got %v", err)
	}
}
