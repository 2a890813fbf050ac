//go:build services

package logs

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/layout"
)

// testSharing has two pipelines with the same sink name and the same `index`.
func testSharing(r *searchRig) {
	year := time.Now().Year() - 3
	name := func(system string) string { return fmt.Sprintf("@-%s-%dq2", system, year) }
	audit, debug := r.pipeline("audit", ""), r.pipeline("debug", "")
	r.write(audit, dated("1", "audit", midYear(year)), dated("2", "both", midYear(year)))
	r.write(debug, dated("3", "debug", midYear(year)), dated("4", "both", midYear(year)))
	for _, system := range []string{"audit", "both"} {
		err := debug.CloseIndex(r.Context(), r.expand(name(system)))
		if !errors.Is(err, ErrNotOwner) || !strings.Contains(err.Error(), `the source "audit"`) {
			r.Errorf("closing the index of %s gave %v", system, err)
		}
	}

	debug = r.pipeline("debug", "close_after: 1d, delete_after: 7d")
	r.write(debug)
	r.want("after debug's upkeep", r.states(debug), []string{name("audit"), name("both")})

	// Debug lengthens its age again, and audit shortens its own.
	r.write(r.pipeline("debug", "delete_after: 3650d"))
	r.write(r.pipeline("audit", "delete_after: 365d"))
	r.want("after audit's", r.states(debug), []string{name("both")})
	r.write(debug)
	r.want("once both agree", r.states(debug), []string(nil))

	r.write(audit, dated("5", "retired", midYear(year)))
	r.must(debug.AdoptIndex(r.Context(), r.expand(name("retired"))))
	r.write(debug)
	r.want("after adopting", r.states(debug), []string(nil))
}

// makeUnsigned makes an index with one record from a file, as a release that left no claims did. It returns the record.
func (r *searchRig) makeUnsigned(system, period string, at time.Time, file string) Record {
	index := "@-" + system + "-" + period
	r.do("PUT", "/_index_template/topo-@-"+system, `{"index_patterns":["@-`+system+`-*"],"priority":101,
		"_meta":{"topo":{"version":1,"index":"@-{system}"}}}`, nil)
	r.do("PUT", "/"+index, `{"aliases":{"@":{}},"settings":{"number_of_replicas":0},"mappings":{"dynamic":false,
		"_meta":{"topo":{"version":1,"index":"@-{system}","system":"`+system+`"}},
		"properties":{"order":{"type":"keyword"},"time":{"type":"date"},"system":{"type":"keyword"},
		"origin":{"properties":{"file":{"type":"keyword"},"topic":{"type":"keyword"}}}}}}`, nil)
	record := Record{ID: system + period, System: system, Time: at, Origin: Origin{Host: "h", File: file}}
	doc := fmt.Sprintf(`%s,"order":"%s|%s"}`, strings.TrimSuffix(string(record.internal().AppendJSON(nil)), "}"),
		layout.AppendTime(nil, at), record.ID)
	r.do("PUT", "/"+index+"/_doc/"+record.ID, doc, nil)
	return record
}

func testUnsignedIndices(r *searchRig) {
	year := time.Now().Year() - 3
	old, older := fmt.Sprintf("%dq2", year), fmt.Sprintf("%dq2", year-1)
	records := []Record{
		r.makeUnsigned("app", old, midYear(year), "/logs/app"),
		r.makeUnsigned("app", "1973q2", midYear(1973), "/logs/app"),
		r.makeUnsigned("app", "2262q2", midYear(2262), "/logs/app"),
		r.makeUnsigned("app", "undated", time.Time{}, "/logs/app"),
	}
	r.makeUnsigned("app", older, midYear(year-1), "/logs/app")
	r.makeUnsigned("audit", old, midYear(year), "/logs/audit")
	r.write(r.pipeline("debug", "delete_after: 7d"), dated("new", "audit", time.Now()), dated("new", "app", time.Now()))
	r.want("after another pipeline", r.count("@", ""), 8)

	sink := r.pipeline("app", "")
	r.write(sink, records...)
	r.want("after a replay", r.count("@", ""), 8)
	r.must(sink.CloseIndex(r.Context(), r.expand("@-app-"+older)))
	r.write(r.pipeline("app", "delete_after: 7d"))
	r.want("after its own", r.ids(sink, Query{}), "appundated app1973q2 audit"+old+" new new app2262q2")
}

func testAgeingByArrival(r *searchRig) {
	future := time.Now().AddDate(30, 0, 0)
	r.makeUnsigned("unsigned", "2262q2", midYear(2262), "/logs/in")
	sink := r.pipeline("in", "roll: day, delete_after: 7d")
	r.write(sink, dated("u1", "a", time.Time{}), dated("u2", "a", time.Time{}), dated("shared", "b", time.Time{}),
		dated("f1", "a", future), dated("f2", "a", future), dated("unset", "a", time.Unix(1, 0)))
	r.write(r.pipeline("in", "roll: all, delete_after: 7d"), dated("a1", "a", midYear(2001)), dated("a2", "a", midYear(2002)))
	r.write(r.pipeline("in", "roll: day"), dated("stray", "a", midYear(2003)))
	r.write(r.pipeline("keeper", ""), dated("kept", "b", time.Time{}))

	backdate := fmt.Sprintf(`{"doc":{"age_from":%q}}`, time.Now().AddDate(0, 0, -8).Format(time.RFC3339))
	for _, doc := range []string{"a-undated/_update/u1", "a-outliers/_update/f1", "a-all/_update/a1", "b-undated/_update/shared"} {
		r.do("POST", "/@-"+doc, backdate, nil)
	}
	r.write(sink)
	r.want("after a week", r.ids(sink, Query{}), "kept shared u2 unset a2 f2 unsigned2262q2")

	r.await("the rest to expire", func() bool {
		r.write(r.pipeline("in", "roll: day, delete_after: 1s"))
		return len(r.states(sink)) == 1
	})
	r.want("in the end", r.ids(sink, Query{}), "kept shared")
}
