//go:build services

package logs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// A searchRig is a corner of a search server. In the texts that its methods take, @ stands for the unique start of the
// names there, and in those that they return it stands for it again.
type searchRig struct {
	*testing.T
	url, prefix string
	client      *elastic.Client
}

func connectSearchRig(t *testing.T, url string) *searchRig {
	client, err := elastic.Open(elastic.Config{URLs: []string{url}, Timeout: 2 * time.Minute}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return &searchRig{t, url, "logs-" + testserver.UniqueName(t), client}
}

// newSearchRig returns a rig whose indices and templates are removed after the test.
func newSearchRig(t *testing.T, url string) *searchRig {
	r := connectSearchRig(t, url)
	t.Cleanup(func() {
		for _, index := range r.holders("@*") {
			r.do("DELETE", "/"+index, "", nil)
		}
		r.do("DELETE", "/_index_template/topo-@*", "", nil)
	})
	return r
}

func (r *searchRig) expand(s string) string  { return strings.ReplaceAll(s, "@", r.prefix) }
func (r *searchRig) shorten(s string) string { return strings.ReplaceAll(s, r.prefix, "@") }

func (r *searchRig) do(method, path, body string, result any) {
	r.Helper()
	var request any
	if body != "" {
		request = []byte(r.expand(body))
	}
	if err := r.client.Do(context.WithoutCancel(r.Context()), method, r.expand(path), request, result); err != nil {
		r.Fatal(err)
	}
}

// holders returns the indices, open or closed, that a pattern or an alias stands for.
func (r *searchRig) holders(name string) (indices []string) {
	r.Helper()
	var found map[string]any
	r.do("GET", "/"+name+"/_settings/index.uuid?expand_wildcards=all&ignore_unavailable=false", "", &found)
	for _, index := range slices.Sorted(maps.Keys(found)) {
		indices = append(indices, r.shorten(index))
	}
	return indices
}

// count asks the server itself, as a user of an alias would.
func (r *searchRig) count(alias, query string) int {
	r.Helper()
	var found struct{ Count int }
	r.do("POST", "/"+alias+"/_refresh", "", nil)
	r.do("POST", "/"+alias+"/_count", query, &found)
	return found.Count
}

func (r *searchRig) settings(index, more string) string {
	return r.expand(fmt.Sprintf(`elasticsearch: {url: %q, index: %q, timeout: 2m, settings: {number_of_replicas: 0}, %s}`,
		r.url, index, more))
}

func (r *searchRig) sink(settings string) *Sink {
	return mustConfig(r, "sources: [{name: in, files: {paths: x}}]\nsinks: [{name: out, "+settings+"}]").Sinks[0]
}

// pipeline returns a sink named "out" of a pipeline that reads a file of the given name.
func (r *searchRig) pipeline(name, more string) *Sink {
	const config = "sources: [{name: %s, files: {paths: /logs/%[1]s}}]\nsinks: [{name: out, tasks: 2, %s}]"
	return mustConfig(r, fmt.Sprintf(config, name, r.settings("@-{system}", more))).Sinks[0]
}

// write runs a sink, and so a round of its upkeep. No record may be a dead letter.
func (r *searchRig) write(sink *Sink, records ...Record) {
	r.Helper()
	dataDir := r.TempDir()
	topo := newTopology(dataDir)
	sink.Write(topo, topology.AddSpout(topo, "in", spout.Values(records...)).Shuffle())
	run(r.T, topo)
	r.wantLetters(deadLetters(r.T, dataDir), nil)
}

// counts returns the number of records in each of the sink's open indices.
func (r *searchRig) counts(sink *Sink) map[string]int64 {
	r.Helper()
	indices, err := sink.Indices(r.Context())
	r.must(err)
	counts := map[string]int64{}
	for _, ix := range indices {
		counts[r.shorten(ix.Name)] = ix.Records
	}
	return counts
}

// ids returns the ids that a query of the sink gives.
func (r *searchRig) ids(sink *Sink, q Query) string {
	r.Helper()
	return r.read(openReader(r.T, &Config{Sinks: []*Sink{sink}}), q)
}

// states returns the sink's indices, each closed one in brackets.
func (r *searchRig) states(sink *Sink) (states []string) {
	r.Helper()
	indices, err := sink.Indices(r.Context())
	r.must(err)
	for _, ix := range indices {
		if ix.Closed {
			ix.Name = "[" + ix.Name + "]"
		}
		states = append(states, r.shorten(ix.Name))
	}
	return states
}

// read returns the ids that a query gives, and the closed indices that it reports.
func (r *searchRig) read(reader *Reader, q Query) string {
	r.Helper()
	var got []string
	for record, err := range reader.Records(r.Context(), q) {
		if closed, ok := errors.AsType[*ClosedError](err); ok {
			got = append(got, r.shorten(fmt.Sprint(closed.Indices)))
			continue
		}
		r.must(err)
		got = append(got, record.ID)
	}
	return strings.Join(got, " ")
}

func (r *searchRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *searchRig) want(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("%s:\n%.3000s", what, diff)
	}
}

// wantLetters checks that there is one dead letter for each key, whose reason holds the value.
func (r *searchRig) wantLetters(got, want map[string]string) {
	r.Helper()
	for raw, reason := range want {
		if !strings.Contains(r.shorten(got[raw]), reason) {
			r.Errorf("the dead letter of %q has the reason %q, want %q", raw, got[raw], reason)
		}
	}
	if len(got) != len(want) {
		r.Errorf("dead letters: %.500q", got)
	}
}

func (r *searchRig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// dated returns a record whose original bytes are its id.
func dated(id, system string, at time.Time) Record {
	return Record{ID: id, System: system, Time: at, Raw: []byte(id)}
}

func midYear(year int) time.Time { return time.Date(year, 5, 15, 0, 0, 0, 0, time.UTC) }
