//go:build services

package elastic_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/internal/testkit/testserver"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// A cluster is a real server, as one test sees it.
type cluster struct {
	*testing.T
	*elastic.Client
	cfg elastic.Config
}

func connect(t *testing.T, cfg elastic.Config) cluster { return cluster{t, open(t, cfg), cfg} }

func (c cluster) do(method, path, body string, result any) {
	c.Helper()
	if err := c.Do(c.Context(), method, path, []byte(body), result); err != nil {
		c.Fatal(err)
	}
}

// newIndex creates an index in which n is a number.
func (c cluster) newIndex() string {
	c.Helper()
	index := testserver.UniqueName(c.T)
	c.do("PUT", "/"+index, `{"mappings":{"properties":{"n":{"type":"long"}}}}`, nil)
	return index
}

func (c cluster) wantCount(index string, want int) {
	c.Helper()
	var got struct{ Count int }
	c.do("POST", "/"+index+"/_refresh", "", nil)
	c.do("GET", "/"+index+"/_count", "", &got)
	if got.Count != want {
		c.Errorf("index %s has %d documents, want %d", index, got.Count, want)
	}
}

func (c cluster) wantSource(index, id, want string) {
	c.Helper()
	var got json.RawMessage
	c.do("GET", "/"+index+"/_source/"+url.PathEscape(id), "", &got)
	if string(got) != want {
		c.Errorf("document %q is %s, want %s", id, got, want)
	}
}

func (c cluster) write(docs ...elastic.Document) error { return c.Write(c.Context(), docs) }

// A run is a topology that writes some documents and ends.
type run struct {
	t    *testing.T
	dir  string
	topo *topology.Topology
	done chan error
}

func startRun(t *testing.T, cfg elastic.Config, docs ...elastic.Document) *run {
	r := &run{t: t, dir: t.TempDir(), done: make(chan error, 1)}
	r.topo = topology.New("test", topology.DataDir(r.dir), topology.Logger(slog.New(slog.DiscardHandler)))
	same := func(d elastic.Document) (elastic.Document, error) { return d, nil }
	source := topology.AddSpout(r.topo, "documents", spout.Values(docs...))
	topology.AddBolt(r.topo, "store", source.Shuffle(), elastic.Bolt(cfg, same))
	go func() { r.done <- topology.Run(t.Context(), r.topo) }()
	return r
}

func (r *run) problems() (all []*topov1.Problem) {
	for _, report := range r.topo.Status() {
		all = append(all, report.GetProblems()...)
	}
	return all
}

func (r *run) awaitProblem(cause string) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !strings.Contains(fmt.Sprint(r.problems()), cause); {
		time.Sleep(20 * time.Millisecond)
		if time.Now().After(deadline) {
			r.t.Fatalf("the problems are %v, want %q", r.problems(), cause)
		}
	}
}

// wantLetters waits for the end, and checks that the dead letters are those of the given ids, with such reasons.
func (r *run) wantLetters(want map[string]string) {
	r.t.Helper()
	if err := <-r.done; err != nil || len(r.problems()) > 0 {
		r.t.Fatalf("the run ended with %v and the problems %v", err, r.problems())
	}
	letters := 0
	for letter, err := range topology.ReadDeadLetters(filepath.Join(r.dir, "test")) {
		var d elastic.Document
		if err := errors.Join(err, letter.Decode(&d)); err != nil {
			r.t.Fatal(err)
		}
		letters++
		if want[d.ID] == "" || !strings.Contains(letter.Error, want[d.ID]) {
			r.t.Errorf("document %q is a dead letter: %s", d.ID, letter.Error)
		}
	}
	if letters != len(want) {
		r.t.Errorf("%d dead letters, want %d", letters, len(want))
	}
}

func TestAgainstRealServers(t *testing.T) {
	testserver.SearchServers(t, func(t *testing.T, url string) {
		for name, test := range map[string]func(cluster){
			"replay": testReplay, "bad documents": testBadDocuments, "mapping conflict": testMappingConflict,
			"write block": testWriteBlock, "closed index": testClosedIndex, "faulty set-up": testFaultySetUp,
			"probe": testProbe, "a late request": testLateRequest,
		} {
			t.Run(name, func(t *testing.T) { test(connect(t, at(url))) })
		}
	})
}

func testReplay(c cluster) {
	if err := elastic.Check(c.Context(), c.cfg); err != nil {
		c.Error(err)
	}
	index := testserver.UniqueName(c.T)
	docs := append(numbered(index, 6000), doc(index, "7", `{"n":-7}`))
	for _, c.cfg.Gzip = range []bool{true, false} {
		startRun(c.T, c.cfg, docs...).wantLetters(nil)
		c.wantCount(index, 6000)
		c.wantSource(index, "7", `{"n":-7}`)
	}
}

// testLateRequest has a node carry out a request after the client has given it up and written a newer document.
func testLateRequest(c cluster) {
	index := c.newIndex()
	var late []byte
	gateway := serve(c.T, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		late, _ = io.ReadAll(r.Body)
		w.WriteHeader(http.StatusGatewayTimeout)
	}))
	err := open(c.T, at(gateway.URL)).Write(c.Context(), []elastic.Document{doc(index, "a", `{"n":1}`)})
	bolttest.WantOutcomes(c.T, err, "unavailable 504")
	mustWrite(c.T, c.Client, doc(index, "a", `{"n":2}`))
	c.do("POST", "/_bulk", string(late), nil)
	c.wantSource(index, "a", `{"n":2}`)

	// A writer whose clock is far ahead does not keep others from writing.
	c.do("PUT", "/"+index+"/_doc/a?version_type=external&version=900000000000000000", `{"n":3}`, nil)
	mustWrite(c.T, c.Client, doc(index, "a", `{"n":4}`), doc(index, "b", "{}"), doc(index, "a", `{"n":5}`))
	c.wantSource(index, "a", `{"n":5}`)
}

func testBadDocuments(c cluster) {
	index := c.newIndex()
	const oddID = "航班/\"\\\n?#"
	nested := func(n int) string { return strings.Repeat(`{"a":`, n) + "1" + strings.Repeat("}", n) }
	var docs []elastic.Document
	var want []string
	for _, d := range []struct{ index, id, source, want string }{
		{index, strings.Repeat("x", 512), "{}", "ok"},
		{index, strings.Repeat("界", 171), "{}", "permanent has 513 bytes"},
		{index, "", "{}", "permanent no id"},
		{index, "\xff", "{}", "permanent not UTF-8"},
		{index, oddID, `{"n":9007199254740993}`, "ok"},
		{index, "lines", "{\r\n\"text\":\n\"a\\nb\"\n}\n", "ok"},
		{index, "brackets", `{"text":"\"` + strings.Repeat("{[", 1000) + `"}`, "ok"},
		{index, "x", "{\"text\":\"a\nb\"}", "permanent not valid JSON"},
		{index, "x", "{}\n" + `{"delete":{"_index":"` + index + `","_id":"lines"}}`, "permanent not valid JSON"},
		{index, "x", "", "permanent not a JSON object"},
		{index, "x", "[1]", "permanent not a JSON object"},
		{index, "x", `{"text":`, "permanent refuses the document"},
		{index, "x", `{}{}`, "permanent refuses the document"},
		{index, "x", `{"n":1,"n":2}`, "permanent refuses the document"},
		{index, "x", "{\"text\":\"\xff\"}", "permanent refuses the document"},
		{index, "x", `{"_id":"y"}`, "permanent refuses the document"},
		{index, "x", `{"":1}`, "permanent refuses the document"},
		{index, "x", `{"data stream":[1,"a"]}`, "permanent refuses the document"},
		{index, "x", nested(500), "permanent refuses the document"},
		{index, "x", nested(100_000), "permanent nested more than"},
		{"<" + index + "-{now/d}>", "x", "{}", "permanent is illegal"},
		{"<{>", "x", "{}", "permanent is illegal"},
		{"", "x", "{}", "permanent is illegal"},
		{"Upper" + index, "x", "{}", "permanent must be lowercase"},
		{index, "last", "{}", "ok"},
	} {
		docs, want = append(docs, doc(d.index, d.id, d.source)), append(want, d.want)
	}
	bolttest.WantOutcomes(c.T, c.write(docs...), want...)
	c.wantCount(index, 5)
	c.wantSource(index, oddID, `{"n":9007199254740993}`)
	c.wantSource(index, "lines", `{"text":"a\nb"}`)
}

func testMappingConflict(c cluster) {
	index := c.newIndex()
	docs := slices.Insert(numbered(index, 100), 50, doc(index, "odd", `{"n":"many"}`))
	startRun(c.T, c.cfg, docs...).wantLetters(map[string]string{"odd": "failed to parse field [n]"})
	c.wantCount(index, 100)
}

// The second block is the one that a server sets when its disk is full. It lifts that itself if it watches its disk.
func testWriteBlock(c cluster) {
	for block, cause := range map[string]string{"write": "index write", "read_only_allow_delete": "disk usage exceeded"} {
		index := c.newIndex()
		c.do("PUT", "/"+index+"/_settings", `{"index.blocks.`+block+`":true}`, nil)
		r := startRun(c.T, c.cfg, numbered(index, 100)...)
		r.awaitProblem(cause)
		c.do("PUT", "/"+index+"/_settings", `{"index.blocks.`+block+`":null}`, nil)
		r.wantLetters(nil)
		c.wantCount(index, 100)
	}
}

func testClosedIndex(c cluster) {
	closed, other := c.newIndex(), c.newIndex()
	c.do("POST", "/"+closed+"/_close", "", nil)
	late := doc(closed, "late", "{}")
	startRun(c.T, c.cfg, slices.Insert(numbered(other, 100), 50, late)...).
		wantLetters(map[string]string{"late": "index " + closed + " is closed"})
	c.wantCount(other, 100)
	c.do("POST", "/"+closed+"/_open", "", nil)
	mustWrite(c.T, c.Client, late)
	c.wantCount(closed, 1)
}

// These faults have the status, and some the type, of a bad document.
func testFaultySetUp(c cluster) {
	alias := testserver.UniqueName(c.T)
	for range 2 {
		c.do("PUT", "/"+c.newIndex()+"/_alias/"+alias, "", nil)
	}
	bolttest.WantOutcomes(c.T, c.write(doc(alias, "1", "{}")), "unavailable no write index")

	index := c.newIndex()
	c.do("PUT", "/"+index+"/_settings", `{"index.default_pipeline":"missing"}`, nil)
	bolttest.WantOutcomes(c.T, c.write(doc(index, "1", "{}")), "unavailable pipeline with id [missing]")

	index = testserver.UniqueName(c.T)
	c.do("PUT", "/"+index+"?wait_for_active_shards=0", `{"settings":{"routing.allocation.include._name":"none"}}`, nil)
	defer c.do("DELETE", "/"+index, "", nil)
	c.cfg.Timeout = 4 * time.Second
	bolttest.WantOutcomes(c.T, open(c.T, c.cfg).Write(c.Context(), numbered(index, 1)), "unavailable ")
}

// The request by which Write tells a bad document from a bad proxy must get through, and store nothing.
func testProbe(c cluster) {
	var reply struct {
		Items []struct{ Index struct{ Status int } }
	}
	c.do("POST", "/_bulk", `{"index":{"_index":"_topo-probe","_id":"probe"}}`+"\n{}\n", &reply)
	if len(reply.Items) != 1 || reply.Items[0].Index.Status != 400 {
		c.Errorf("the reply is %+v", reply)
	}
}

// One private server has security, and the small limits that would be in other tests' way.
func TestSecuredServer(t *testing.T) {
	t.Parallel()
	server, caFile := testserver.StartSecureElasticsearch(t,
		"http.max_content_length: 1mb", "indexing_pressure.memory.limit: 512kb")
	anonymous := elastic.Config{URLs: []string{"https://" + server.Addr()}, CAFile: caFile}
	admin := anonymous
	admin.Username, admin.Password = testserver.ElasticsearchUser, testserver.ElasticsearchPassword

	t.Run("password", func(t *testing.T) {
		inURL := anonymous
		inURL.URLs = []string{"https://" + url.UserPassword(admin.Username, admin.Password).String() + "@" + server.Addr()}
		for _, cfg := range []elastic.Config{admin, inURL} {
			c := connect(t, cfg)
			index := c.newIndex()
			mustWrite(t, c.Client, numbered(index, 3)...)
			c.wantCount(index, 3)
		}
	})
	t.Run("API key", func(t *testing.T) {
		c := connect(t, admin)
		allowed, forbidden := c.newIndex(), c.newIndex()
		var key struct {
			ID, Encoded string
			Key         string `json:"api_key"`
		}
		c.do("POST", "/_security/api_key", `{"name":"writer","role_descriptors":{"writer":{"indices":[
			{"names":["`+allowed+`"],"privileges":["index"]}]}}}`, &key)
		cfg := anonymous
		for _, cfg.APIKey = range []string{key.Encoded, key.ID + ":" + key.Key} {
			if err := elastic.Check(t.Context(), cfg); err != nil {
				t.Error(err)
			}
			bolttest.WantOutcomes(t, connect(t, cfg).write(doc(allowed, "1", "{}"), doc(forbidden, "1", "{}")),
				"ok", "unavailable is unauthorized")
		}
		c.wantCount(allowed, 1)
		cfg.APIKey = key.ID + ":mistyped"
		bolttest.WantError(t, elastic.Check(t.Context(), cfg), "(401)")
	})
	t.Run("wrong credentials", func(t *testing.T) {
		c := connect(t, admin)
		index := c.newIndex()
		cfg := anonymous
		cfg.Username, cfg.Password = "newcomer", "not-known-yet"
		r := startRun(t, cfg, numbered(index, 10)...)
		r.awaitProblem("unable to authenticate user [newcomer]")
		if problems := fmt.Sprint(r.problems()); strings.Contains(problems, cfg.Password) {
			t.Errorf("the password is in %s", problems)
		}
		c.do("PUT", "/_security/user/newcomer", `{"password":"not-known-yet","roles":["superuser"]}`, nil)
		r.wantLetters(nil)
		c.wantCount(index, 10)
	})
	t.Run("wrong settings", func(t *testing.T) {
		bolttest.WantError(t, elastic.Check(t.Context(), anonymous), "missing authentication credentials")
		bolttest.WantError(t, elastic.Check(t.Context(), at(anonymous.URLs...)), "as the CA file")
		bolttest.WantError(t, elastic.Check(t.Context(), at("http://"+server.Addr())), "may want https")
	})
	// The batches are too large first for a request (413), and then for the server's room to index in (429).
	t.Run("oversize", func(t *testing.T) {
		c := connect(t, admin)
		index := c.newIndex()
		docs := numbered(index, 64)
		for i := range docs {
			docs[i].Source = []byte(`{"text":"` + strings.Repeat("word ", 4000) + `"}`)
		}
		docs[32].Source = []byte(`{"text":"` + strings.Repeat("word ", 400_000) + `"}`)
		startRun(t, admin, docs...).wantLetters(map[string]string{"32": "http.max_content_length"})
		c.wantCount(index, 63)
	})
	t.Run("data stream", func(t *testing.T) {
		c := connect(t, admin)
		c.do("PUT", "/_index_template/stream", `{"index_patterns":["stream"],"data_stream":{}}`, nil)
		bolttest.WantOutcomes(t, c.write(doc("stream", "1", `{"@timestamp":1}`)), "unavailable data streams")
	})
	t.Run("too many shards", func(t *testing.T) {
		c := connect(t, admin)
		c.newIndex()
		c.do("PUT", "/_cluster/settings", `{"persistent":{"cluster.max_shards_per_node":1}}`, nil)
		defer c.do("PUT", "/_cluster/settings", `{"persistent":{"cluster.max_shards_per_node":null}}`, nil)
		bolttest.WantOutcomes(t, c.write(doc("another", "1", "{}")), "unavailable this action would add")
	})
	t.Run("silence", func(t *testing.T) {
		c := connect(t, admin)
		index, cfg := c.newIndex(), admin
		cfg.Timeout = 2 * time.Second
		server.Pause()
		r := startRun(t, cfg, numbered(index, 10)...)
		r.awaitProblem(server.Addr())
		if testserver.Long() {
			server.Stop()
			server.Start()
			server.Kill()
			server.Start()
		} else {
			server.Resume()
		}
		r.wantLetters(nil)
		c.wantCount(index, 10)
	})
}
