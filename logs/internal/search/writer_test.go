package search

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/topology"
)

// countingWriter returns a writer with room for one system, and the number of requests that it has made.
func countingWriter(t *testing.T, handle http.HandlerFunc) (*Writer, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	client, err := elastic.Open(elastic.Config{URLs: []string{server.URL}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	spec := newSpec(t, "log-{system}", Day, "UTC")
	spec.MaxSystems = 1
	return spec.On(client).NewWriter(slog.New(slog.DiscardHandler)), requests
}

// invented returns items that each have a system and a day of their own.
func invented(t *testing.T, w *Writer, n int) (items []Item) {
	for i := range n {
		it, err := w.Item(fmt.Sprint("s", i), time.Unix(int64(i)*1e6, 0))
		if err != nil {
			t.Fatal(err)
		}
		items = append(items, it)
	}
	return items
}

func wantAll(t *testing.T, err error, is func(error) bool) {
	t.Helper()
	for i, err := range err.(bolt.ItemErrors) { //nolint:errorlint // Write does not wrap it
		if !is(err) {
			t.Fatalf("item %d: %v", i, err)
		}
	}
}

func TestEverNewSystemsCostLittleInAnOutage(t *testing.T) {
	w, requests := countingWriter(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	items := invented(t, w, 10_000)
	if queues := groupBy(items, func(it Item) string { return it.Queue }); len(queues) != maxPending+1 {
		t.Errorf("%d queues", len(queues))
	}
	wantAll(t, w.Write(t.Context(), items), topology.IsUnavailable)
	if n := requests.Load(); n != 1 {
		t.Errorf("%d requests", n)
	}
}

func serveOneSystem(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/_resolve/") {
		fmt.Fprint(w, `{"indices":[{"name":"log-shop-all"}]}`)
	} else {
		fmt.Fprintf(w, `{"log-shop-all":{"mappings":{"_meta":%s}}}`, goldenMark)
	}
}

func TestRefusingEverNewSystemsTakesOneCount(t *testing.T) {
	w, requests := countingWriter(t, serveOneSystem)
	wantAll(t, w.Write(t.Context(), invented(t, w, 10_000)), topology.IsPermanent)
	if _, err := w.Item("later", time.Time{}); !strings.Contains(fmt.Sprint(err), "max_systems is 1") {
		t.Errorf("a later system: %v", err)
	}
	if n := requests.Load(); n != 2 {
		t.Errorf("%d requests", n)
	}
}

func TestStrayTimesShareAQueue(t *testing.T) {
	w, _ := countingWriter(t, serveOneSystem)
	if err := w.admission.count(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, years := range []int{-2000, -57, -5, 1, 200} {
		if it, err := w.Item("shop", time.Now().AddDate(years, 0, 0)); it.Queue != "log-shop-outliers" {
			t.Errorf("%d years from now: %q, %v", years, it.Queue, err)
		}
	}
}
