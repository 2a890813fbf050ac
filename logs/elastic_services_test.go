//go:build services

package logs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestElasticSink(t *testing.T) {
	testserver.SearchServers(t, func(t *testing.T, url string) {
		// Every case runs beside what a stock server has, which would make data streams of their names.
		rig := connectSearchRig(t, url)
		const stock = `{"index_patterns":["logs-*-*"],"priority":100,"template":{"mappings":{"dynamic":"strict"}}`
		if rig.client.Do(t.Context(), "PUT", "/_index_template/logs", []byte(stock+`,"data_stream":{}}`), nil) != nil {
			rig.do("PUT", "/_index_template/logs", stock+"}", nil) // this build of 7.10 has no data streams
		}
		defer rig.do("DELETE", "/_index_template/logs", "", nil)

		for name, test := range map[string]func(*searchRig){
			"reads as tables do": testReadsAsTablesDo, "paging": testPaging, "names": testNames,
			"refused records": testRefusedRecords, "closing by hand": testClosingByHand, "upkeep": testUpkeep,
			"waiting": testWaiting, "stray times": testStrayTimes, "old logs": testOldLogs, "full shards": testFullShards,
			"a race with a new part": testRaceWithANewPart, "renamed indices": testRenamedIndices,
			"the site's layout": testSiteLayout, "a missing shard": testMissingShard, "replacing": testReplacing,
			"sharing": testSharing, "unsigned indices": testUnsignedIndices, "ageing by arrival": testAgeingByArrival,
			"overlapping pipelines": testOverlappingPipelines,
		} {
			t.Run(name, func(t *testing.T) { test(newSearchRig(t, url)) })
		}
	})
}

func testReadsAsTablesDo(r *searchRig) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	long := strings.Repeat("k", 40_000) // longer than a term
	keys := []string{"", "1", "12", "用户", long + "a", long + "b"}
	times := []time.Time{
		{}, time.Unix(-1e9, 0), time.Unix(1e9, 1), time.Unix(1e9, 2), time.Date(9999, 12, 31, 23, 0, 0, 0, time.UTC),
	}
	messages := []string{
		"用户登陆失败", "陆登 用户", "at java.lang.NullPointerException", `a AND b* "c" (d:e) \`, "a b", long, "\xff\x00\n",
	}
	fields := [][]Field{
		nil, {{"n", "9007199254740993", true}}, {{"n", "text", false}}, {{"n", `{"a": [1, {"b": "登陆"}]}`, true}},
		{{"n", "1e999", true}, {"n.a", "1", false}}, {{"", "1", true}, {".", "x", false}, {"a..b", "x", false}},
		{{" ", "x", false}, {"ok", "x", false}}, {{"n", `{"a":1,"a":2}`, true}}, {{"n", `{"\ud800":"\ud800"}`, true}},
		{{"n", strings.Repeat("[", 600) + strings.Repeat("]", 600), true}}, {{"n", strings.Repeat("9", 5000), true}},
		{{long + long, "x", false}}, {{"n", long + "a", false}}, {{"n", long + "b", false}}, {{"n", "a=b", false}},
		{{"n=a", "b", false}}, {{strings.Repeat("a.", 40) + "a", "x", false}}, {{"_id", "null", true}},
	}
	var all []Record
	for i := range 5 * len(fields) {
		all = append(all, Record{
			ID: fmt.Sprintf("%04d", i), System: pick("crm", "航班"), Key: pick(keys...), Message: pick(messages...),
			Time: times[random.IntN(len(times))], Fields: fields[i%len(fields)], OmitRaw: i%7 == 0,
			Raw:    []byte(pick("", "raw\xff", "<raw>\x00\u2028\"")),
			Origin: Origin{Topic: "t", Key: pick(pick(keys...), "\x00\xc8", "\x00\xc9"), Offset: int64(i)},
		})
	}
	indices, dead := store(r.T, r.settings("@-{system}", "gzip: true, zone: Asia/Shanghai"), append(all, all[:30]...)...)
	r.wantLetters(dead, nil)
	tables, _ := store(r.T, fmt.Sprintf("sqlite: {path: %q}", filepath.Join(r.TempDir(), "logs.db")), all...)
	r.want("records", len(query(r.T, indices, Query{})), len(all))

	queries := []Query{{}}
	for _, text := range []string{"登陆", "用户登陆", "nullpointerexception", "a AND b*", "*", `"c" (d:e) \`, "a b", long} {
		queries = append(queries, Query{Text: text})
	}
	for _, f := range []Field{
		{Name: "n", Value: "9007199254740993"}, {Name: "n.a", Value: "1"}, {Name: "n.a", Value: "2"},
		{Name: "n.a.b", Value: "登陆"}, {Name: "n", Value: long + "a"}, {Name: "n", Value: "a=b"}, {Name: "a..b", Value: "x"},
	} {
		queries = append(queries, Query{Fields: []Field{f}})
	}
	for _, q := range queries {
		if len(query(r.T, tables, q)) == 0 {
			r.Errorf("%.50v selects nothing, and so proves nothing", q)
		}
	}
	for range 25 {
		queries = append(queries, Query{
			System: pick("", "crm", "航班", "CRM"), Key: pick("", pick(keys...)), Limit: random.IntN(3) * 4,
			From: times[random.IntN(2)*random.IntN(len(times))], To: times[random.IntN(2)*random.IntN(len(times))],
			Text: pick("", "", "用户"),
		})
	}
	for _, q := range queries {
		r.want(fmt.Sprintf("%.50v", q), query(r.T, indices, q), query(r.T, tables, q))
	}

	var mappings map[string]struct {
		Mappings struct{ Properties map[string]map[string]any }
	}
	r.do("GET", "/@-crm-outliers/_mapping", "", &mappings)
	properties := mappings[r.expand("@-crm-outliers")].Mappings.Properties
	r.want("the type of time", properties["time"]["type"], "date")
	r.want("what the fields added to the mapping", properties["fields"]["properties"], nil)
}

// testPaging reads more records of one instant than a search's window holds, from more indices than a request can name.
func testPaging(r *searchRig) {
	const tied, days = 10_500, 18
	system := strings.Repeat("s", 64)
	var all []Record
	for i := range tied {
		all = append(all, dated(fmt.Sprintf("%05d", i), system, midYear(2020)))
	}
	for i := range days * 50 { // the names of the two systems' indices sort apart, and their times take turns
		all = append(all, dated(fmt.Sprintf("day%03d", i), system[i/50%2:], midYear(2020).AddDate(0, 0, 1+i/50)))
	}
	index := "@-" + strings.Repeat("x", 125-len(r.prefix)) + "-{system}"
	reader, _ := store(r.T, r.settings(index, "roll: day"), all...)
	got := query(r.T, reader, Query{})
	r.want("records", len(got), len(all))
	for i := range min(len(got), len(all)) {
		if got[i].ID != all[i].ID {
			r.Fatalf("record %d is %s, want %s", i, got[i].ID, all[i].ID)
		}
	}
}

func testNames(r *searchRig) {
	at := midYear(2020)
	first := r.settings("@-{system}", "")
	r.must(r.sink(first).Check(r.Context()))
	reader, dead := store(r.T, first,
		dated("1", "shop", at), dated("2", "shop-eu", at), dated("3", "shop-2020q2", at), dated("4", "shop", time.Time{}))
	r.wantLetters(dead, nil)
	r.want("the alias of shop", r.holders("@-shop"), []string{"@-shop-2020q2", "@-shop-undated"})
	r.want("the pattern of shop", r.holders("@-shop-*"), []string{"@-shop-2020q2", "@-shop-undated"})

	// These sinks' names lie within the patterns of the first one's shop.
	second, dead := store(r.T, r.settings("@-shop-2-{system}", `alias: "@"`), dated("5", "shop", at))
	r.wantLetters(dead, nil)
	third, _ := store(r.T, r.settings("@-shop-1", "roll: all"), dated("6", "a", at), dated("7", "b", at))
	r.want("the first sink", r.read(reader, Query{}), "4 1 2 3")
	r.want("the second sink", r.read(second, Query{}), "5")
	r.want("one system of the third", r.read(third, Query{System: "b"}), "7")
	r.want("the shared alias", r.count("@", ""), 5)
	r.want("the alias of shop", r.count("@-shop", ""), 2)

	tables, err := reader.Tables(r.Context())
	r.must(err)
	r.want("tables", r.shorten(fmt.Sprint(tables)), "[{@-shop-2020q2 shop 1} {@-shop-undated shop 1} "+
		"{@-shop~2020q2-2020q2 shop-2020q2 1} {@-shop~eu-2020q2 shop-eu 1}]")

	err = r.sink(r.settings("@-{system}", "mappings: {properties: {a: {type: nonsense}}}")).Check(r.Context())
	if err == nil || !strings.Contains(err.Error(), "nonsense") {
		r.Errorf("the check of a bad mapping gave %v", err)
	}
}

func testRefusedRecords(r *searchRig) {
	now := time.Now()
	amount := func(id, value string) Record { return dated(id, "a", now).WithField("amount", value) }
	settings := r.settings("@-{system}",
		"max_systems: 1, delete_after: 730d, mappings: {properties: {fields: {properties: {amount: {type: long}}}}}")
	_, dead := store(r.T, settings, amount("1", "5"), amount("conflict", "five"), amount("2", "50").WithField("", "odd"),
		dated("old", "a", now.AddDate(0, 0, -731)), dated("", "a", now), dated("3", "", now))
	r.wantLetters(dead, map[string]string{
		"conflict": "fields.amount", "old": "older than the sink's delete_after", "": "no ID",
	})
	r.want("a search by the user's mapping", r.count("@", `{"query":{"range":{"fields.amount":{"gt":9}}}}`), 1)

	reader, dead := store(r.T, settings, dated("4", "a", now), dated("invented", "b", now))
	r.wantLetters(dead, map[string]string{"invented": "max_systems is 1"})
	store(r.T, r.settings("@-{system}", "max_systems: 1, systems: [a]"), dated("5", "c", now))
	r.want("stored", r.read(reader, Query{}), "1 2 3 4 5")
	r.want("unlisted", r.read(reader, Query{System: record.OtherSystem, Fields: []Field{{Name: "system", Value: "c"}}}), "5")
}

func testClosingByHand(r *searchRig) {
	settings := r.settings("@-{system}", "")
	sink, old := r.sink(settings), r.expand("@-a-2020q2")
	reader, _ := store(r.T, settings, dated("1", "a", midYear(2020)), dated("2", "a", midYear(2021)))
	for range 2 {
		r.must(sink.CloseIndex(r.Context(), old))
	}
	r.want("indices", r.states(sink), []string{"[@-a-2020q2]", "@-a-2021q2"})
	r.want("the aliases", []int{r.count("@", ""), r.count("@-a", "")}, []int{1, 1})

	end := time.Date(2020, 7, 1, 0, 0, 0, 0, time.UTC)
	r.want("everything", r.read(reader, Query{}), "2 [@-a-2020q2]")
	r.want("the closed period", r.read(reader, Query{From: end.Add(-1), To: end}), "[@-a-2020q2]")
	r.want("after it", r.read(reader, Query{From: end}), "2")
	r.want("another system", r.read(reader, Query{System: "b"}), "")
	n, err := reader.Count(r.Context(), Query{})
	if _, closed := errors.AsType[*ClosedError](err); n != 1 || !closed {
		r.Errorf("the count is %d, %v", n, err)
	}

	late := dated("late", "a", midYear(2020))
	_, dead := store(r.T, settings, late, dated("3", "a", midYear(2021)))
	r.wantLetters(dead, map[string]string{"late": "@-a-2020q2 is closed"})

	r.must(sink.OpenIndex(r.Context(), old, time.Time{}))
	store(r.T, settings, late, late)
	r.want("everything, opened", r.read(reader, Query{}), "1 late 2 3")
	r.want("the aliases, opened", []int{r.count("@", ""), r.count("@-a", "")}, []int{4, 4})
}

// makeStranger makes an index whose name fits the sink's, from a template that is not the sink's.
func (r *searchRig) makeStranger(index string) {
	r.do("PUT", "/_index_template/topo-@-stranger", `{"index_patterns":["`+index+`"],"priority":101}`, nil)
	r.do("PUT", "/"+index, "", nil)
}

func testUpkeep(r *searchRig) {
	now := time.Now().UTC()
	year, current := now.Year(), fmt.Sprintf("@-a-%dq%d", now.Year(), (now.Month()+2)/3)
	ancient, old, older := year-9, year-3, year-4
	name := func(year int) string { return fmt.Sprintf("@-a-%dq2", year) }
	closed := func(year int) string { return "[" + name(year) + "]" }
	r.makeStranger("@-theirs-2001q1")

	// Old records can be loaded: the sink does not close what it is filling.
	settings := r.settings("@-{system}", "close_after: 270d")
	dst := r.sink(settings)
	_, dead := store(r.T, settings, dated("1", "a", midYear(ancient)), dated("2", "a", midYear(older)),
		dated("3", "a", midYear(old)), dated("4", "a", now), dated("5", "a", time.Time{}))
	r.wantLetters(dead, nil)
	r.want("after loading", r.states(dst), []string{name(ancient), name(older), name(old), current, "@-a-undated"})

	// Nor does a replay of dead letters, which may run meanwhile.
	replay := newTopology(r.TempDir())
	topology.AddReplay(replay, sink.ReplaySpout, spout.Values[topology.DeadLetter]())
	dst.Write(replay, topology.AddSpout(replay, "in", spout.Values[Record]()).Shuffle())
	r.must(topology.Run(r.Context(), replay))
	r.want("after a replay", r.states(dst), []string{name(ancient), name(older), name(old), current, "@-a-undated"})

	settings = r.settings("@-{system}", "close_after: 270d, delete_after: 2500d")
	store(r.T, settings)
	r.want("after a round", r.states(dst), []string{closed(older), closed(old), current, "@-a-undated"})
	r.want("the alias", r.count("@", ""), 2)

	r.must(dst.OpenIndex(r.Context(), r.expand(name(old)), time.Now().Add(time.Hour)))
	r.do("POST", "/"+name(older)+"/_open", "", nil)
	r.do("POST", "/@-a-undated/_close", "", nil)
	store(r.T, settings)
	r.want("after an operator", r.states(dst), []string{name(older), name(old), current, "[@-a-undated]"})
	r.want("the alias", r.holders("@"), []string{name(older), name(old), current})

	r.must(dst.OpenIndex(r.Context(), r.expand(name(old)), time.Now().Add(-time.Hour)))
	store(r.T, settings)
	r.want("after its time", r.states(dst), []string{name(older), closed(old), current, "[@-a-undated]"})

	for _, index := range []string{"@-theirs-2001q1", "@-*", "_all"} {
		if err := dst.CloseIndex(r.Context(), r.expand(index)); err == nil || !strings.Contains(err.Error(), "no index") {
			r.Errorf("closing %s gave %v", index, err)
		}
	}
	r.want("the stranger, still open", r.count("@-theirs-2001q1", ""), 0)
}

// testWaiting blocks one index as a full disk does, and puts a stranger in the place of another.
func testWaiting(r *searchRig) {
	settings := r.settings("@-{system}", "")
	r.makeStranger("@-taken-2020q2")
	reader, _ := store(r.T, settings, dated("1", "full", midYear(2020)))
	// A server lifts read_only_allow_delete by itself when it watches its disks, and the test servers do not.
	r.do("PUT", "/@-full-2020q2/_settings", `{"index.blocks.read_only_allow_delete":true}`, nil)

	dataDir := r.TempDir()
	topo := newTopology(dataDir)
	at := midYear(2020)
	records := spout.Values(dated("2", "full", at), dated("3", "taken", at), dated("4", "free", at))
	r.sink(settings).Write(topo, topology.AddSpout(topo, "in", records).Shuffle())
	ended := make(chan error, 1)
	go func() { ended <- topology.Run(r.Context(), topo) }()

	problems := func() (all string) {
		for _, task := range topo.Status() {
			for _, p := range task.GetProblems() {
				all += r.shorten(fmt.Sprintln(p))
			}
		}
		return all
	}
	r.await("both causes", func() bool {
		p := problems()
		return strings.Contains(p, "@-full-2020q2") && strings.Contains(p, "flood-stage") &&
			strings.Contains(p, "@-taken-2020q2 was not made from this sink's template")
	})
	r.await("the free index", func() bool { return r.read(reader, Query{}) == "1 4" })

	r.do("PUT", "/@-full-2020q2/_settings", `{"index.blocks.read_only_allow_delete":null}`, nil)
	r.want("the stranger's documents", r.count("@-taken-2020q2", ""), 0)
	r.do("DELETE", "/@-taken-2020q2", "", nil)
	r.await("the run's end", func() bool { return len(ended) > 0 })
	r.must(<-ended)
	r.want("problems", problems(), "")
	r.want("stored", r.read(reader, Query{}), "1 2 3 4")
	r.wantLetters(deadLetters(r.T, dataDir), nil)
}
