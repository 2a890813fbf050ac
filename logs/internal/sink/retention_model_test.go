package sink

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/sqlite"
)

// A modelFile is a configuration, and what it has promised in its runs so far.
type modelFile struct {
	path    string
	sources map[string][]string // the topics of each
	sinks   []modelSink
	// keeps has the least time for which the records of each source and topic must stay.
	keeps map[modelInput]time.Duration
	// doubtful has the topics that were once read twice or not at all, so that an earlier claim may keep them longer.
	doubtful map[string]bool
}

type modelInput struct{ source, topic string }

type modelWriter struct {
	*modelFile
	source string
}

type modelSink struct {
	name string
	from []string
	ttl  time.Duration
}

type modelRow struct {
	topic   string
	arrived time.Time
	writers map[modelWriter]bool
}

var (
	modelTopics = []string{"pay", "trace", "common", "web"}
	modelTTLs   = []time.Duration{0, time.Hour, 3 * time.Hour, 10 * time.Hour}
)

func oneOf[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// edit makes one change. All files draw their names from the same few.
func (f *modelFile) edit(random *rand.Rand) {
	source, newSource := oneOf(random, slices.Sorted(maps.Keys(f.sources))), fmt.Sprint("in", random.IntN(4))
	at, newSink := random.IntN(len(f.sinks)), fmt.Sprint("db", random.IntN(4))
	sink, topic, ttl := &f.sinks[at], oneOf(random, modelTopics), oneOf(random, modelTTLs)
	freeSource := f.sources[newSource] == nil
	freeSink := !slices.ContainsFunc(f.sinks, func(s modelSink) bool { return s.name == newSink })
	switch kind := random.IntN(12); {
	case kind == 0 && freeSink:
		sink.name = newSink
	case kind == 1 && freeSource:
		f.sources[newSource] = f.sources[source]
		delete(f.sources, source)
		for _, s := range f.sinks {
			if i := slices.Index(s.from, source); i >= 0 {
				s.from[i] = newSource
			}
		}
	case kind == 2 && freeSource:
		f.sources[newSource], sink.from = []string{topic}, append(sink.from, newSource)
	case kind == 3 && !slices.Contains(f.sources[source], topic):
		f.sources[source] = append(f.sources[source], topic)
	case kind == 4 && len(f.sources[source]) > 1:
		f.sources[source] = f.sources[source][1:]
	case kind <= 6 && freeSink && len(sink.from) > 1: // a split
		moved := sink.from[0]
		sink.from = sink.from[1:]
		f.sinks = append(f.sinks, modelSink{newSink, []string{moved}, ttl})
	case kind == 7 && freeSink:
		f.sinks = append(f.sinks, modelSink{newSink, []string{source}, ttl})
	case kind == 8 && at > 0: // a merge
		f.sinks[0].from = append(f.sinks[0].from, sink.from...)
		slices.Sort(f.sinks[0].from)
		f.sinks[0].from = slices.Compact(f.sinks[0].from)
		f.sinks = slices.Delete(f.sinks, at, at+1)
	default:
		sink.ttl = ttl
	}
}

func (f *modelFile) yaml(db string) string {
	text := "sources:\n"
	for _, name := range slices.Sorted(maps.Keys(f.sources)) {
		text += fmt.Sprintf("- {name: %s, kafka: {brokers: b, group: %[1]s, topics: [%s]}}\n", name, strings.Join(f.sources[name], ", "))
	}
	text += "sinks:\n"
	for _, s := range f.sinks {
		ttl := ""
		if s.ttl > 0 {
			ttl = fmt.Sprintf("ttl: %dh", s.ttl/time.Hour)
		}
		text += fmt.Sprintf("- {name: %s, from: [%s], sqlite: {path: %q, %s}}\n", s.name, strings.Join(s.from, ", "), db, ttl)
	}
	return text
}

func (f *modelFile) inputsOf(s modelSink) (inputs []modelInput) {
	for _, source := range s.from {
		for _, topic := range f.sources[source] {
			inputs = append(inputs, modelInput{source, topic})
		}
	}
	return inputs
}

// start notes what a run promises.
func (f *modelFile) start() {
	now, reads := map[modelInput]time.Duration{}, map[string]int{}
	for _, s := range f.sinks {
		for _, in := range f.inputsOf(s) {
			if ttl, twice := now[in]; !twice || retention.Outlives(s.ttl, ttl) {
				now[in] = s.ttl
			}
			reads[in.topic]++
		}
	}
	maps.Copy(f.keeps, now)
	for old := range f.keeps {
		f.doubtful[old.topic] = f.doubtful[old.topic] || reads[old.topic] != 1
		if _, read := now[old]; read {
			continue
		}
		for in, ttl := range now { // the source has gone, and one that reads its topic may be that source renamed
			if in.topic == old.topic && (!f.doubtful[old.topic] || retention.Outlives(f.keeps[old], ttl)) {
				f.keeps[old] = ttl
			}
		}
	}
}

// due reports whether all who wrote a row would let it go, and whether there is no doubt of that.
func (r *modelRow) due() (due, certain bool) {
	due, certain = true, true
	for w := range r.writers {
		ttl := w.keeps[modelInput{w.source, r.topic}]
		due = due && ttl > 0 && time.Since(r.arrived) > ttl
		certain = certain && !w.doubtful[r.topic]
	}
	return due, due && certain
}

// TestRetentionAgainstAModel edits and runs three configurations that share a table and some of its rows.
func TestRetentionAgainstAModel(t *testing.T) {
	expired := 0
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) { expired += playRetention(t, seed) })
	}
	if expired < 50 {
		t.Errorf("only %d rows expired", expired)
	}
}

func playRetention(t *testing.T, seed uint64) (expired int) {
	random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
	db, rows, history := filepath.Join(dir, "logs.db"), map[string]*modelRow{}, ""
	var files []*modelFile
	for i := range 3 {
		files = append(files, &modelFile{
			path: filepath.Join(dir, fmt.Sprint(i, ".yaml")), keeps: map[modelInput]time.Duration{}, doubtful: map[string]bool{},
			sources: map[string][]string{"in0": {"common"}, "in1": {oneOf(random, modelTopics[:2])}},
			sinks:   []modelSink{{"db0", []string{"in0", "in1"}, oneOf(random, modelTTLs)}},
		})
	}
	for step := range 20 {
		time.Sleep(time.Duration(1+random.IntN(3))*time.Hour + time.Second)
		f := oneOf(random, files)
		for range random.IntN(3) {
			f.edit(random)
		}
		history += fmt.Sprintf("\n%s at %s\n%s", f.path, time.Now(), f.yaml(db))
		cfg := fileAt(t, f.path, f.yaml(db))
		f.start()
		for _, i := range random.Perm(len(f.sinks)) {
			var records []record.Record
			inputs := f.inputsOf(f.sinks[i])
			for _, in := range inputs {
				id := fmt.Sprint(in.topic, step/3) // another run may write it again
				records = append(records, record.Record{ID: id, System: "app", Origin: record.Origin{Topic: in.topic}})
				if rows[id] == nil {
					rows[id] = &modelRow{topic: in.topic, writers: map[modelWriter]bool{}}
				}
			}
			before, after := runSQLiteSink(t, cfg.Sinks[i], records)
			for id, row := range rows {
				if due, _ := row.due(); len(row.writers) > 0 && !due && !before[id] {
					t.Fatalf("seed %d: %s has lost or hidden %s:%s", seed, f.sinks[i].name, id, history)
				}
				if !after[id] {
					clear(row.writers)
				}
			}
			for n, r := range records {
				rows[r.ID].arrived, rows[r.ID].writers[modelWriter{f, inputs[n].source}] = time.Now(), true
			}
			for id, row := range rows {
				_, certain := row.due()
				reads := slices.ContainsFunc(inputs, func(in modelInput) bool { return in.topic == row.topic })
				wrote := slices.ContainsFunc(slices.Collect(maps.Keys(row.writers)), func(w modelWriter) bool { return w.modelFile == f })
				if certain && reads && wrote {
					t.Fatalf("seed %d: %s has kept %s:%s", seed, f.sinks[i].name, id, history)
				}
				if len(row.writers) == 0 {
					delete(rows, id)
					expired++
				}
			}
		}
	}
	return expired
}

// runSQLiteSink takes the steps of a sink's task. It returns the ids that a query found at the start, and those that the
// file had after expiry, before the records were written.
func runSQLiteSink(t *testing.T, sink *Sink, records []record.Record) (before, after map[string]bool) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := sink.Output.(*SQLite).File("")
	must(err)
	store, err := sqlite.Create(t.Context(), file.path, file.owner)
	must(err)
	defer store.Close()
	unexpiring := file.owner
	unexpiring.TTL = 0
	all, err := sqlite.Open(t.Context(), file.path, unexpiring)
	must(err)
	defer all.Close()
	ids := func(from *sqlite.Store) map[string]bool {
		found := map[string]bool{}
		tables, err := from.Tables(t.Context())
		must(err)
		for _, table := range tables {
			for _, row := range scanAll(t, from, table) {
				found[string(row.Key[strings.LastIndex(string(row.Key), "|")+1:])] = true
			}
		}
		return found
	}
	before = ids(store)
	_, err = (&sqliteWriter{SQLiteFile: file}).expire(t.Context(), store, true)
	must(err)
	after = ids(all)
	if !maps.Equal(before, after) {
		t.Fatalf("a query found %v, but expiry left %v", before, after)
	}
	var rows []layout.Row
	for _, r := range records {
		row, err := file.Row(&r)
		must(err)
		rows = append(rows, row)
	}
	must(store.Write(t.Context(), rows))
	return before, after
}

func scanAll(t *testing.T, store reader.RowStore, table string) (rows []layout.Row) {
	t.Helper()
	for row, err := range store.Scan(t.Context(), layout.Scan{Table: table}) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}
