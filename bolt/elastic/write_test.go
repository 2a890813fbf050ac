package elastic_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/topology"
)

func has(docs []elastic.Document, id string) bool {
	return slices.ContainsFunc(docs, func(d elastic.Document) bool { return d.ID == id })
}

func TestEachItemIsSettledByItsOwnResult(t *testing.T) {
	f := &fake{item: func(d elastic.Document, _ int) (status int, errorType string) {
		_, _ = fmt.Sscanf(string(d.Source), `{"%d %s `, &status, &errorType) // other sources are stored
		return status, errorType
	}}
	var docs []elastic.Document
	var want []string
	for i, c := range [][2]string{
		{"fine", "ok"},
		{"400 mapper_parsing_exception", "permanent index i refuses the document: mapper_parsing_exception (400)"},
		{"400 index_closed_exception", "permanent index i is closed"},
		{"500 fail_processor_exception", "permanent as scripted"},
		{"403 cluster_block_exception", "unavailable index i takes no writes: cluster_block_exception (403)"},
		{"429 cluster_block_exception", "unavailable cluster_block_exception (429)"},
		{"403 security_exception", "unavailable security_exception"},
		{"404 index_not_found_exception", "unavailable index_not_found_exception"},
		{"503 unavailable_shards_exception", "unavailable unavailable_shards_exception"},
		{"500 unheard_of_exception", "unavailable unheard_of_exception"},
	} {
		docs, want = append(docs, doc("i", fmt.Sprint(i), `{"`+c[0]+` ":1}`)), append(want, c[1])
	}
	docs, want = append(docs, doc("i", "1", "{}")), append(want, "ok") // the id of one that was refused
	bolttest.WantOutcomes(t, f.start(t).Write(t.Context(), docs), want...)
	if f.requests != 1 {
		t.Errorf("%d requests, though nothing was worth another at once", f.requests)
	}
}

func TestAFullShardIsNotTheDocumentsFault(t *testing.T) {
	for _, reason := range []string{
		"Number of documents in the index can't exceed [2147483519]",
		"Number of documents in the shard cannot exceed [2147483519]",
		"number of documents in the index cannot exceed 2147483519",
	} {
		f := &fake{whole: func([]elastic.Document) (int, string) {
			return 200, `{"items":[{"index":{"status":400,"error":{"type":"illegal_argument_exception","reason":"` +
				reason + `"}}}]}`
		}}
		bolttest.WantOutcomes(t, f.start(t).Write(t.Context(), numbered("i", 1)), "unavailable 2147483519")
	}
}

func TestShortOrUnreadableReplyStoresNothing(t *testing.T) {
	const stored = `{"index":{"status":201}}`
	for name, reply := range map[string]string{
		"empty":     "",
		"a page":    "<html>Welcome</html>",
		"no items":  `{"errors":false}`,
		"short":     `{"items":[` + stored + `]}`,
		"long":      `{"items":[` + stored + "," + stored + "," + stored + `]}`,
		"cut":       `{"items":[` + stored + "," + stored,
		"no status": `{"items":[` + stored + `,{"index":{}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			f := new(fake)
			f.whole = func([]elastic.Document) (int, string) {
				if f.requests == 1 {
					return 0, ""
				}
				return 200, reply
			}
			c := f.start(t)
			mustWrite(t, c, numbered("i", 2)...) // whose results must not linger in memory that is reused
			bolttest.WantOutcomes(t, c.Write(t.Context(), numbered("i", 2)), "unavailable unreadable", "unavailable unreadable")
		})
	}
	t.Run("connection lost", func(t *testing.T) {
		s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			fmt.Fprint(w, `{"items":[`+stored+`]}`)
		}))
		bolttest.WantOutcomes(t, open(t, at(s.URL)).Write(t.Context(), numbered("i", 1)), "unavailable broke off")
	})
}

func TestRequestIsHalvedUntilItFits(t *testing.T) {
	tooMany := func(status int, reply string) *fake {
		return &fake{whole: func(docs []elastic.Document) (int, string) {
			if len(docs) > 5 {
				return status, reply
			}
			return 0, ""
		}}
	}
	for name, f := range map[string]*fake{
		"413": tooMany(413, ""),
		"429": tooMany(429, refusal("circuit_breaking_exception")),
		"429 for each item": {item: func(_ elastic.Document, among int) (int, string) {
			if among > 5 {
				return 429, "es_rejected_execution_exception"
			}
			return 0, ""
		}},
	} {
		t.Run(name, func(t *testing.T) {
			mustWrite(t, f.start(t), numbered("i", 16)...)
			f.wantStored(t, 16)
		})
	}
}

func TestDocumentThatFailsWholeRequestsIsFoundAlone(t *testing.T) {
	for _, status := range []int{400, 413} {
		for _, culprit := range []int{0, 5} { // before and after any request has got through
			f := &fake{whole: func(docs []elastic.Document) (int, string) {
				if has(docs, fmt.Sprint(culprit)) {
					return status, ""
				}
				return 0, ""
			}}
			want := slices.Repeat([]string{"ok"}, 8)
			want[culprit] = fmt.Sprint("permanent ", status)
			bolttest.WantOutcomes(t, f.start(t).Write(t.Context(), numbered("i", 8)), want...)
			f.wantStored(t, 7)
		}
	}
}

func TestServerThatRefusesEverythingDeadLettersNothing(t *testing.T) {
	for _, c := range []struct {
		status      int
		reply, want string
		requests    int
	}{
		{400, "The plain HTTP request was sent to HTTPS port", "no bulk request gets through", 6},
		{413, "", "no bulk request gets through", 6},
		{429, refusal("es_rejected_execution_exception"), "es_rejected_execution_exception (429)", 6},
		{429, refusal("cluster_block_exception"), "cluster_block_exception (429)", 1},
		{401, refusal("security_exception"), "check the user name and the password", 1},
		{403, refusal("security_exception"), "security_exception (403)", 1},
		{404, `{"error":"no handler found"}`, "Not Found (404)", 1},
		{301, "", "Moved Permanently (301)", 1},
		{503, "", "Service Unavailable (503)", 1},
	} {
		f := &fake{whole: func([]elastic.Document) (int, string) { return c.status, c.reply }}
		err := f.start(t).Write(t.Context(), numbered("i", 16))
		bolttest.WantOutcomes(t, err, slices.Repeat([]string{"unavailable " + c.want}, 16)...)
		if f.requests != c.requests {
			t.Errorf("%d requests after status %d, want %d", f.requests, c.status, c.requests)
		}
	}
}

func TestOnlyThe429sInsideA200AreSentAgain(t *testing.T) {
	sent := map[string]int{}
	f := &fake{item: func(d elastic.Document, _ int) (int, string) {
		sent[d.ID]++
		if d.ID == "1" && sent[d.ID] == 1 {
			return 429, "es_rejected_execution_exception"
		}
		return 0, ""
	}}
	mustWrite(t, f.start(t), numbered("i", 3)...)
	if want := map[string]int{"0": 1, "1": 2, "2": 1}; !reflect.DeepEqual(sent, want) {
		t.Errorf("sent %v, want %v", sent, want)
	}
	f.wantStored(t, 3)
}

func TestRetryNeverBringsBackAnOlderVersion(t *testing.T) {
	for _, status := range []int{429, 503} {
		refused := false
		f := &fake{item: func(elastic.Document, int) (int, string) {
			if !refused {
				refused = true
				return status, "busy"
			}
			return 0, ""
		}}
		mustWrite(t, f.start(t), doc("i", "a", `{"v":1}`), doc("i", "a", `{"v":2}`))
		if got := f.stored["a"]; got != `{"v":2}` {
			t.Errorf("after a %d the server holds %s", status, got)
		}
	}
}

func TestPrepareDecidesForItsIndex(t *testing.T) {
	f := new(fake)
	cfg := at(serve(t, f).URL)
	var asked []string
	cfg.Prepare = func(_ context.Context, _ *elastic.Client, index string) error {
		asked = append(asked, index)
		return map[string]error{"old": topology.Permanent(errors.New("too old")), "new": errors.New("no template")}[index]
	}
	err := open(t, cfg).Write(t.Context(), []elastic.Document{
		doc("old", "1", "{}"), doc("ok", "2", "{}"), doc("new", "3", "{}"), doc("ok", "4", "{}"), doc("<x>", "5", "{}"),
	})
	bolttest.WantOutcomes(t, err, "permanent too old", "ok", "unavailable no template", "ok", "permanent illegal")
	f.wantStored(t, 2)
	if !slices.Equal(asked, []string{"old", "ok", "new"}) {
		t.Errorf("Prepare was asked about %q", asked)
	}
}

func TestAnyIDAndSourceArriveAsTheyWere(t *testing.T) {
	f := new(fake)
	cfg := at(serve(t, f).URL)
	cfg.Gzip = true
	c := open(t, cfg)
	rapid.Check(t, func(r *rapid.T) {
		id := rapid.StringN(1, -1, 512).Draw(r, "id")
		fields := rapid.MapOf(rapid.String(), rapid.String()).Draw(r, "fields")
		source, _ := json.MarshalIndent(fields, "", "\t")
		ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(r, "line ending")
		text := rapid.SampledFrom([]string{"", "\uFEFF", " "}).Draw(r, "start") + string(source) + "\n"
		if err := c.Write(t.Context(), []elastic.Document{doc("i", id, strings.ReplaceAll(text, "\n", ending))}); err != nil {
			r.Fatal(err)
		}
		var got map[string]string
		if err := json.Unmarshal([]byte(f.stored[id]), &got); err != nil || !reflect.DeepEqual(got, fields) {
			r.Fatalf("the server holds %q: %v", f.stored[id], err)
		}
	})
}

// BenchmarkWrite measures the client's side, against a server that only reads. An operation is 1,000 documents.
func BenchmarkWrite(b *testing.B) {
	docs, size := numbered("log-shop-2026q4", 1000), 0
	for i := range docs {
		docs[i].Source = fmt.Appendf(nil, `{"time":"2026-10-01T00:00:00Z","key":"%d","message":%q}`, i*7919,
			strings.Repeat("GET /cart 200 ", 11))
		size += len(docs[i].Source)
	}
	reply := []byte(`{"items":[` + strings.Repeat(`,{"index":{"status":201}}`, len(docs))[1:] + `]}`)
	s := serve(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = w.Write(reply)
	}))
	for _, gzip := range []bool{false, true} {
		b.Run(fmt.Sprint("gzip=", gzip), func(b *testing.B) {
			c := open(b, elastic.Config{URLs: []string{s.URL}, Gzip: gzip})
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				mustWrite(b, c, docs...)
			}
		})
	}
}
