//go:build services

package logs

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/logs/internal/sink"
)

// numberedAt returns records of the system "a" whose ids count from the first.
func numberedAt(at time.Time, first, n int) (records []Record) {
	for i := range n {
		records = append(records, dated(fmt.Sprintf("%04d", first+i), "a", at))
	}
	return records
}

func limitShards(dst *Sink, docs int64) *Sink {
	dst.spec.Output.(*sink.Elastic).Spec.MaxShardDocs = docs
	return dst
}

func testStrayTimes(r *searchRig) {
	random := rand.New(rand.NewPCG(3, 4))
	var all []Record
	for i := range 600 { // durations in nanoseconds, read as seconds
		all = append(all, dated(fmt.Sprint(i), "a", time.Unix(random.Int64N(9e9), 0)))
	}
	for i := range 300 { // days of the last years
		all = append(all, dated(fmt.Sprint("near", i), "a", time.Now().AddDate(0, 0, -10-7*i)))
	}
	sink := r.pipeline("in", "roll: day")
	for range 2 {
		r.write(sink, all...)
		r.want("documents", r.count("@-a", ""), len(all))
		if indices := r.states(sink); len(indices) > 20 {
			r.Fatalf("there are %d indices: %v", len(indices), indices)
		}
	}
	r.want("flagged", int64(r.count("@", `{"query":{"term":{"outlier":true}}}`)), r.counts(sink)["@-a-outliers"])
	for _, record := range all[:5] {
		r.want("by its time", r.ids(sink, Query{From: record.Time, To: record.Time.Add(1)}), record.ID)
	}
}

// testOldLogs loads a period in two runs, of which the first has too few records to earn it an index.
func testOldLogs(r *searchRig) {
	sink, old := r.pipeline("in", ""), numberedAt(midYear(2005), 0, 40)
	unset := dated("unset", "a", time.Unix(5, 0))
	r.write(sink, append(old[:3:3], unset)...)
	r.want("at first", r.counts(sink), map[string]int64{"@-a-outliers": 4})
	r.write(sink, old[2:]...)
	want := map[string]int64{"@-a-2005q2": 40, "@-a-outliers": 1}
	r.want("in the end", r.counts(sink), want)
	r.want("flagged", r.count("@", `{"query":{"term":{"outlier":true}}}`), 1)

	// A move that was cut short has left a document in both places.
	var doc struct {
		Source map[string]any `json:"_source"`
	}
	r.do("GET", "/@-a-2005q2/_doc/0000", "", &doc)
	doc.Source["period"] = "2005q2"
	r.must(r.client.Do(r.Context(), "PUT", r.expand("/@-a-outliers/_doc/0000"), doc.Source, nil))
	r.write(sink)
	r.want("after upkeep", r.counts(sink), want)

	r.do("DELETE", "/@-a-outliers/_doc/unset", "", nil)
	r.write(sink, dated("first", "a", midYear(2006)))
	r.write(sink, numberedAt(midYear(2006), 100, 40)...)
	r.want("with no outliers left", r.counts(sink), map[string]int64{"@-a-2005q2": 40, "@-a-2006q2": 41})
}

func testFullShards(r *searchRig) {
	sink, at := limitShards(r.pipeline("in", ""), 50), midYear(time.Now().Year()-1)
	var all []Record
	for first := 0; first < 180; first += 60 {
		more := append(numberedAt(at, first, 60), numberedAt(time.Time{}, 1000+first, 60)...)
		r.write(sink, more...)
		all = append(all, more...)
	}
	counts := r.counts(sink)
	for _, index := range []string{fmt.Sprintf("@-a-%dq2_3", at.Year()), "@-a-undated_3"} {
		if counts[index] == 0 {
			r.Errorf("%s is not among %v", index, counts)
		}
	}
	for index, n := range counts {
		if n > 50+60 {
			r.Errorf("%s has %d documents", index, n)
		}
	}

	for i := range all {
		all[i].Message = "again"
	}
	r.write(sink, all...)
	r.want("documents", r.count("@-a", ""), len(all))
	r.want("overwritten", len(query(r.T, openReader(r.T, &Config{Sinks: []*Sink{sink}}), Query{Text: "again"})), len(all))
}

// testRaceWithANewPart holds back one sink's write while another starts a new part and writes the same record there.
func testRaceWithANewPart(r *searchRig) {
	records := numberedAt(time.Time{}, 0, 2)
	quick := limitShards(r.pipeline("in", ""), 1)
	r.write(quick, records[0])

	server, err := url.Parse(r.url)
	r.must(err)
	var overtake sync.Once
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/_bulk" {
			overtake.Do(func() { r.write(quick, records[1]) })
		}
		httputil.NewSingleHostReverseProxy(server).ServeHTTP(w, req)
	}))
	defer proxy.Close()
	slow := *r
	slow.url = proxy.URL
	r.write(slow.pipeline("in", ""), records[1])
	r.want("indices", r.counts(quick), map[string]int64{"@-a-undated": 1, "@-a-undated_2": 1})
}

// testRenamedIndices takes the steps of a life-cycle policy's shrink action.
func testRenamedIndices(r *searchRig) {
	year := time.Now().Year() - 3
	sink, records := r.pipeline("in", ""), numberedAt(midYear(year), 0, 3)
	index := fmt.Sprintf("@-a-%dq2", year)
	shrunk := "shrink-x1y2-" + index
	r.write(sink, records[:2]...)
	r.do("PUT", "/"+index+"/_block/write", "", nil)
	r.do("POST", "/"+index+"/_clone/"+shrunk+"?wait_for_active_shards=1", "", nil)
	r.Cleanup(func() { r.do("DELETE", "/"+shrunk+"?ignore_unavailable=true", "", nil) })
	r.do("POST", "/_aliases", fmt.Sprintf(`{"actions":[{"remove_index":{"index":%q}},
		{"add":{"index":%q,"aliases":[%[1]q,"@","@-a"]}}]}`, index, shrunk), nil)
	r.want("the query", r.ids(sink, Query{System: "a", From: midYear(year)}), "0000 0001")

	r.write(sink, records...)
	r.want("after a replay and a late record", r.counts(sink), map[string]int64{shrunk: 2, index + "_2": 1})
	r.write(r.pipeline("in", "close_after: 30d"))
	r.want("closed", r.states(sink), []string{"[" + shrunk + "]", "[" + index + "_2]"})
	r.must(sink.OpenIndex(r.Context(), r.expand(shrunk), time.Time{}))
	r.want("opened", r.ids(sink, Query{}), "0000 0001 ["+index+"_2]")
	r.write(r.pipeline("in", "delete_after: 30d"))
	r.want("deleted", r.holders("shrink-x1y2-@*,@*"), []string(nil))
}

func testSiteLayout(r *searchRig) {
	settingsOf := func(index string) []any {
		var found map[string]struct{ Settings map[string]any }
		r.do("GET", "/"+index+"/_settings?flat_settings", "", &found)
		s := found[r.expand(index)].Settings
		return []any{s["index.number_of_shards"], s["index.number_of_replicas"], s["index.default_pipeline"]}
	}
	r.do("PUT", "/_component_template/@", `{"template":{"settings":{"number_of_shards":2}}}`, nil)
	defer r.do("DELETE", "/_component_template/@", "", nil)
	defer r.do("DELETE", "/_index_template/topo-@-site", "", nil)
	defer r.do("DELETE", "/_index_template/topo-@-c", "", nil)
	r.do("PUT", "/_index_template/topo-@-site", `{"index_patterns":["@-a*"],"priority":102,"composed_of":["@"],
		"template":{"settings":{"number_of_replicas":3,"default_pipeline":"drop"}}}`, nil)
	r.write(r.pipeline("in", ""), dated("1", "a", time.Time{}), dated("2", "b", time.Time{}))
	r.want("under the site's template", settingsOf("@-a-undated"), []any{"2", "0", nil})
	r.want("outside it", settingsOf("@-b-undated"), []any{"1", "0", nil})
	r.write(r.pipeline("in", `composed_of: "@"`), dated("3", "c", time.Time{}))
	r.want("with a component", settingsOf("@-c-undated"), []any{"2", "0", nil})

	legacy := newSearchRig(r.T, r.url)
	legacy.prefix = "old" + legacy.prefix // a legacy template cannot lie within the stock one's pattern
	legacy.do("PUT", "/_template/@", `{"index_patterns":["@-d*"],"settings":{"number_of_shards":3}}`, nil)
	defer legacy.do("DELETE", "/_template/@", "", nil)
	legacy.write(legacy.pipeline("in", ""), dated("4", "d", time.Time{}))
	r.want("under a legacy template", settingsOf(legacy.expand("@-d-undated")), []any{"3", "0", nil})
}

func testMissingShard(r *searchRig) {
	sink := r.pipeline("in", "")
	r.write(sink, dated("1", "a", time.Time{}))
	r.do("PUT", "/@-a-2020q2?wait_for_active_shards=0", `{"settings":{"routing.allocation.include._name":"none"}}`, nil)
	indices, err := sink.Indices(r.Context())
	r.must(err)
	if len(indices) != 2 || !indices[0].Partial || indices[1].Partial {
		r.Errorf("the indices are %+v", indices)
	}
}

// testReplacing reads more entries than one page holds, and replaces documents as remask does.
func testReplacing(r *searchRig) {
	at := time.Date(1971, 2, 3, 4, 5, 6, 7, time.UTC)
	sink := r.pipeline("in", "")
	r.write(sink, numberedAt(at, 0, 10_050)...)
	r.must(sink.spec.WithStore(func(store *search.Store) error {
		indices, err := store.Indices(r.Context())
		r.must(err)
		ix, seen := indices[0], map[string]bool{}
		r.must(store.EachEntry(r.Context(), ix, func(id string, t time.Time) error {
			seen[id] = t.Equal(at)
			return nil
		}))
		r.want("entries", []any{len(seen), seen["10049"]}, []any{10_050, true})

		var changes []search.Replacement
		for page, err := range store.Documents(r.Context(), ix) {
			r.must(err)
			for _, old := range page {
				delete(seen, old.ID)
				if old.ID == "0001" || old.ID == "0002" {
					record := Record{ID: strings.Replace(old.ID, "2", "two", 1), System: "a", Time: at, Message: "masked"}
					source, err := new(search.Encoder).Document(string(record.internal().AppendJSON(nil)), "", at)
					r.must(err)
					changes = append(changes, search.Replacement{Old: old, ID: record.ID, Source: source})
				}
			}
		}
		r.want("documents that were not read", len(seen), 0)
		r.must(store.Replace(r.Context(), changes))
		if !testserver.Long() { // the server takes half a minute to let go
			return nil
		}
		r.must(store.Expunge(r.Context(), ix))
		var segments []struct {
			Deleted string `json:"docs.deleted"`
		}
		r.do("GET", "/_cat/segments/@-a-outliers?format=json", "", &segments)
		for _, segment := range segments {
			r.want("deleted documents in a segment", segment.Deleted, "0")
		}
		return nil
	}))
	r.want("replaced", r.ids(sink, Query{Text: "masked"}), "0001 000two")
	r.want("documents with an age", r.count("@", `{"query":{"exists":{"field":"age_from"}}}`), 10_050)
}

// TestElasticSinkWithTheListedPrivileges gives the sink a user who may do nothing to the cluster or its templates.
func TestElasticSinkWithTheListedPrivileges(t *testing.T) {
	server, caFile := testserver.StartSecureElasticsearch(t)
	address := "https://" + server.Addr()
	admin, err := elastic.Open(elastic.Config{
		URLs: []string{address}, CAFile: caFile, Timeout: 2 * time.Minute,
		Username: testserver.ElasticsearchUser, Password: testserver.ElasticsearchPassword,
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	r := &searchRig{t, address, "log", admin}
	keyWith := func(privileges string) string {
		var key struct{ Encoded string }
		r.do("POST", "/_security/api_key", `{"name":"k","role_descriptors":{"r":{"indices":[
			{"names":["@","@-*"],"privileges":[`+privileges+`]}]}}}`, &key)
		return fmt.Sprintf("ca_file: %q, api_key: %q, ", caFile, key.Encoded)
	}
	writer := keyWith(`"manage","read","write"`)
	sink, year := limitShards(r.pipeline("in", writer), 1), time.Now().Year()
	r.must(sink.Check(r.Context()))
	records := slices.Concat(numberedAt(midYear(year-5), 0, 1), numberedAt(time.Unix(1, 0), 1, 1))
	r.write(sink, records...)
	r.write(sink, records...)
	r.want("the alias", r.count("@", ""), 2)
	r.want("a query", r.ids(r.pipeline("in", keyWith(`"read","view_index_metadata"`)), Query{}), "0001 0000")
	r.write(r.pipeline("in", writer+"delete_after: 30d"))
	r.want("after upkeep", r.ids(sink, Query{}), "0001")
}
