package logs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// A storeUnderTest returns a sink's kind and settings, for a new store whose tables start with prefix.
// The settings end in "more".
type storeUnderTest func(t *testing.T) (settings func(more string) string, prefix string)

func TestSQLiteSink(t *testing.T) {
	testSink(t, func(t *testing.T) (func(string) string, string) {
		path := filepath.Join(t.TempDir(), "logs.db")
		return func(more string) string { return fmt.Sprintf("sqlite: {path: %q, %s}", path, more) }, "log_"
	})
}

// testSink holds what every sink with tables must do.
func testSink(t *testing.T, newStore storeUnderTest) {
	for name, test := range map[string]func(*testing.T, func(string) string, string){
		"queries": testQueries, "bad records": testBadRecords, "tables": testTables, "binary keys": testBinaryKeys,
		"selections": testTableSelections, "rewriting": testRewriting,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings, prefix := newStore(t)
			test(t, settings, prefix)
		})
	}
}

// store writes records through a sink, and returns its reader and the dead letters.
func store(t *testing.T, settings string, records ...Record) (*Reader, map[string]string) {
	t.Helper()
	cfg := mustConfig(t, "sources: [{name: in, files: {paths: x}}]\nsinks: [{name: out, tasks: 2, "+settings+"}]")
	dataDir := t.TempDir()
	topo := newTopology(dataDir)
	cfg.Sinks[0].Write(topo, topology.AddSpout(topo, "in", spout.Values(records...)).Shuffle())
	run(t, topo)
	return openReader(t, cfg), deadLetters(t, dataDir)
}

// testQueries compares queries with a filter over a slice.
func testQueries(t *testing.T, settings func(string) string, _ string) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	long := strings.Repeat("k", 40_000) // longer than HBase's row keys
	keys := []string{"", "1", "12", "1|", "用户", long + "a", long + "b"}
	times := []time.Time{
		{}, time.Unix(-1e9, 0).UTC(), time.Unix(0, 0).UTC(), time.Unix(1e9, 1).UTC(), time.Unix(1e9, 2).UTC(),
		time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	var all []Record
	for i := range 120 {
		all = append(all, Record{
			ID: fmt.Sprintf("%04d", i), System: pick("crm", "CRM", "航班"), Key: pick(keys...),
			Time: times[random.IntN(len(times))], Message: "the same", Raw: []byte("raw\xff"),
			Fields: []Field{{"n", "9007199254740993", true}}, Origin: Origin{Host: "h", File: "f", Offset: int64(i)},
		})
	}
	stored, dead := store(t, settings("ttl: 1d"), append(all, all[:30]...)...) // some are replayed
	if len(dead) > 0 {
		t.Fatalf("dead letters: %.200q", dead)
	}
	stored.store.(*reader.Tables).SortBudget = 200 << 10
	slices.SortStableFunc(all, func(a, b Record) int { return a.Time.Compare(b.Time) })

	queries := []Query{{}, {Key: "1"}, {System: "none"}}
	for range 40 {
		queries = append(queries, Query{
			System: pick("", "crm", "CRM"), Key: pick("", pick(keys...)), Limit: random.IntN(3) * 4,
			From: times[random.IntN(2)*random.IntN(len(times))], To: times[random.IntN(2)*random.IntN(len(times))],
		})
	}
	for _, q := range queries {
		var want []Record
		for _, r := range all {
			within := !r.Time.IsZero() && !r.Time.Before(q.From) && (q.To.IsZero() || r.Time.Before(q.To))
			if (q.System == "" || r.System == q.System) && (q.Key == "" || r.Key == q.Key) &&
				(within || q.From.IsZero() && q.To.IsZero()) && (q.Limit == 0 || len(want) < q.Limit) {
				want = append(want, r)
			}
		}
		if diff := cmp.Diff(want, query(t, stored, q)); diff != "" {
			t.Fatalf("%.50v:\n%.2000s", q, diff)
		}
	}
}

func testBinaryKeys(t *testing.T, settings func(string) string, _ string) {
	var want []Record
	for i, key := range []string{"\x00\x00\x00\xc8", "\x00\x00\x00\xc9", "\x00\x00\x00\ufffd"} {
		want = append(want, Record{ID: fmt.Sprint(i), System: "shop", Raw: []byte("hi"), Origin: Origin{Topic: "t", Key: key}})
	}
	reader, _ := store(t, settings(""), want...)
	if diff := cmp.Diff(want, query(t, reader, Query{})); diff != "" {
		t.Error(diff)
	}
}

func testBadRecords(t *testing.T, settings func(string) string, _ string) {
	huge := strings.Repeat("x", 10<<20+1)
	reader, dead := store(t, settings(""),
		Record{ID: "1", Raw: []byte("before")},
		Record{ID: "2", Raw: []byte(huge)},
		Record{Raw: []byte("no id")},
		Record{ID: "3", Time: time.Unix(1<<40, 0), Raw: []byte("far off"), OmitRaw: true},
		Record{ID: "4", Raw: []byte("after"), OmitRaw: true},
	)
	for raw, want := range map[string]string{huge: "too large", "no id": "no ID", "far off": "years 1 and 9999"} {
		if !strings.Contains(dead[raw], want) {
			t.Errorf("the dead letter of %.20q has the reason %q, want %q", raw, dead[raw], want)
		}
	}
	want := []Record{{ID: "1", System: record.OtherSystem, Raw: []byte("before")}, {ID: "4", System: record.OtherSystem}}
	if diff := cmp.Diff(want, query(t, reader, Query{})); diff != "" {
		t.Error(diff)
	}
}

func testTables(t *testing.T, settings func(string) string, prefix string) {
	of := func(systems ...string) (records []Record) {
		for _, system := range systems {
			records = append(records, Record{ID: system, System: system, Key: "k", Raw: []byte(system)})
		}
		return records
	}
	limited := settings(fmt.Sprintf("max_tables: 1, tables: {x: %[1]sshared, y: %[1]sshared}", prefix))
	store(t, limited, of("a")...)
	reader, dead := store(t, limited, of("a", "b", "x", "y")...)
	if len(dead) != 1 || !strings.Contains(dead["b"], "max_tables is 1") {
		t.Errorf("dead letters: %q", dead)
	}
	if got := query(t, reader, Query{System: "y"}); len(got) != 1 || got[0].ID != "y" {
		t.Errorf("the records of a system that shares its table: %+v", got)
	}

	store(t, settings("max_tables: 1, systems: [a]"), of("c")...)
	if got := query(t, reader, Query{System: record.OtherSystem}); len(got) != 1 || fmt.Sprint(got[0].Fields) != "[{system c false}]" {
		t.Errorf("the records of unlisted systems: %+v", got)
	}

	// This table's name fits the template too, but it is another sink's.
	store(t, settings(fmt.Sprintf("tables: {z: %seu_z}", prefix)), of("z")...)
	if got := query(t, reader, Query{System: "eu_z"}); len(got) > 0 {
		t.Errorf("another sink's records: %+v", got)
	}
	tables, err := reader.Tables(t.Context())
	want := []Table{{prefix + "a", "a", 1}, {prefix + "other", "other", 1}, {prefix + "shared", "x", 2}}
	if diff := cmp.Diff(want, tables); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestFromFilesToSQLite(t *testing.T) {
	dir, dataDir := t.TempDir(), t.TempDir()
	t.Setenv("DIR", dir)
	cfg := mustConfig(t, `
sources: [{name: in, files: {paths: "${DIR}/*.log", max_record: 3MiB}, format: json, tasks: 3, keep_raw: no}]
sinks: [{name: out, sqlite: {path: "${DIR}/logs.db"}}]`)
	long := strings.Repeat("x", 2<<20)
	tooLong := `{"message":"` + long + long + `"}`
	text := "\ufeff{\"message\":\"same\"}\r\nnot \xffJSON\r\n\r\n" + `{"message":"` + long + "\"}\n" + tooLong + "\n" +
		`{"message":"same"}`
	if err := os.WriteFile(filepath.Join(dir, "a.log"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, wire(cfg, dataDir))
	run(t, wire(cfg, dataDir))

	var got []string
	for _, r := range query(t, openReader(t, cfg), Query{}) {
		got = append(got, r.Message)
		if r.Time.IsZero() || r.Raw != nil {
			t.Errorf("a record has the time %v and the bytes %.20q", r.Time, r.Raw)
		}
	}
	if want := []string{"same", long, "same"}; !slices.Equal(got, want) {
		t.Errorf("messages %.20q", got)
	}
	dead := deadLetters(t, dataDir)
	if len(dead) != 3 || !strings.Contains(dead["not \xffJSON"], "not JSON") ||
		!strings.Contains(dead[tooLong[:3<<20]], "max_record") || !strings.Contains(dead[tooLong[3<<20:]], "a later part") {
		t.Errorf("dead letters: %.100q", dead)
	}
}
