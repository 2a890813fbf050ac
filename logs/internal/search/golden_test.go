package search

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/elastic"
)

const goldenMark = `{"topo":{"version":1,"index":"log-{system}","system":"shop","closed":true,"open_until":"2026-01-02T03:04:05Z"}}`

// serveMark returns a store whose server has one index and one template, both with the mark. Any write fails the test.
func serveMark(t *testing.T, mark string) *Store {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet:
			t.Errorf("the server was sent %s %s", r.Method, r.URL)
		case strings.HasPrefix(r.URL.Path, "/_resolve/"):
			fmt.Fprint(w, `{"indices":[{"name":"log-shop-all"}]}`)
		case strings.HasPrefix(r.URL.Path, "/_index_template/"):
			fmt.Fprintf(w, `{"index_templates":[{"index_template":{"_meta":%s}}]}`, mark)
		default:
			fmt.Fprintf(w, `{"log-shop-all":{"mappings":{"_meta":%s}}}`, mark)
		}
	}))
	t.Cleanup(server.Close)
	client, err := elastic.Open(elastic.Config{URLs: []string{server.URL}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return newSpec(t, "log-{system}", All, "UTC").On(client)
}

func TestGoldenMark(t *testing.T) {
	s := serveMark(t, goldenMark)
	list, err := s.Indices(t.Context())
	if err != nil || len(list) != 1 || list[0].System != "shop" || !list[0].markClosed ||
		!list[0].OpenUntil.Equal(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)) {
		t.Errorf("got %+v, %v", list, err)
	}
	written, err := json.Marshal(s.template("log-shop", "shop")["_meta"])
	if want := `{"topo":{"version":1,"index":"log-{system}","system":"shop"}}`; string(written) != want || err != nil {
		t.Errorf("a template's mark is %s, %v", written, err)
	}
}

func TestNewerIndicesAndTemplatesAreRefused(t *testing.T) {
	s := serveMark(t, strings.Replace(goldenMark, `"version":1`, `"version":2`, 1))
	_, listing := s.Indices(t.Context())
	for what, err := range map[string]error{
		"index log-shop-all": listing, "template topo-log-shop": s.install(t.Context(), "log-shop", "shop"),
	} {
		if !strings.Contains(fmt.Sprint(err), what+" was written by a newer release of Topo (format 2") {
			t.Errorf("the %s: %v", what, err)
		}
	}
}

func TestATemplateThatIsTheSameIsNotWritten(t *testing.T) {
	version := newSpec(t, "log-{system}", All, "UTC").template("log-shop", "shop")["version"]
	s := serveMark(t, fmt.Sprintf(`%s,"version":%d`, goldenMark, version))
	if err := s.install(t.Context(), "log-shop", "shop"); err != nil {
		t.Error(err)
	}
}

func TestGoldenStamps(t *testing.T) {
	spec, now := newSpec(t, "log-{system}", Quarter, "UTC"), instant(t, "2026-02-03T04:05:06Z")
	const arrival = `,"age_from":"2026-02-03T04:05:06.000Z"`
	for _, c := range []struct{ index, period, want string }{
		{"2026q1", "2026q1", ""},
		{"undated", "undated", arrival},
		{"all", "all", arrival},
		{"2040q1", "2040q1", arrival},
		{"outliers", "2040q1", arrival + `,"outlier":true`},
		{"outliers", "1970q1", arrival + `,"outlier":true`},
		{"outliers", "2009q1", `,"age_from":"2009-04-01T00:00:00.000Z","outlier":true,"period":"2009q1"`},
	} {
		a, _ := spec.split("log-shop-"+c.index, time.UTC)
		period, _ := parsePeriod(c.period, time.UTC)
		const doc = `{"id":"1","fields":{"period":"x","outlier":1}}`
		plain, stamp := cutStamp(withStamp([]byte(doc), a.stamp(period, now)))
		if string(plain) != doc || string(stamp) != c.want {
			t.Errorf("%+v: got %s and %s", c, plain, stamp)
		}
	}
}
