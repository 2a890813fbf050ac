package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const batchDocuments = 5000

// A bulk is one request, for one index.
type bulk struct {
	uri       string
	body      []byte
	documents int
}

// A recorder stands between the pipeline and Elasticsearch. It keeps the documents of bulk requests, in full batches,
// and passes on every other request.
type recorder struct {
	server http.Handler

	mu    sync.Mutex
	bulks map[string][]*bulk // by URI and index
}

func (c *recorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "/_bulk") {
		c.server.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	query := r.URL.Query()
	query.Set("filter_path", "errors") // the shortest reply that reports success
	items, err := c.keep(r.URL.EscapedPath()+"?"+query.Encode(), body)
	if err != nil {
		log.Fatal(err)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"errors":false,"items":[%s]}`, strings.Join(items, ","))
}

// keep takes a request's documents, and returns a result for each.
func (c *recorder) keep(uri string, body []byte) (items []string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(body) > 0 {
		action, rest, _ := bytes.Cut(body, []byte("\n"))
		_, rest, whole := bytes.Cut(rest, []byte("\n"))
		verb, index := "", ""
		gjson.ParseBytes(action).ForEach(func(name, target gjson.Result) bool {
			verb, index = name.Str, target.Get("_index").Str
			return false
		})
		if !whole || verb == "" {
			return nil, fmt.Errorf("a bulk request has %.80q in place of an action and its document", body)
		}
		b := c.withRoom(uri, index)
		b.body = append(b.body, body[:len(body)-len(rest)]...)
		b.documents++
		items, body = append(items, `{"`+verb+`":{"status":201}}`), rest
	}
	return items, nil
}

func (c *recorder) withRoom(uri, index string) *bulk {
	key := uri + " " + index
	own := c.bulks[key]
	if len(own) == 0 || own[len(own)-1].documents == batchDocuments {
		own = append(own, &bulk{uri: uri})
		c.bulks[key] = own
	}
	return own[len(own)-1]
}

// record runs the pipeline, which sets up the indices, and returns the requests that would fill each.
func record() ([][]*bulk, error) {
	listener, err := net.Listen("tcp", *proxy)
	if err != nil {
		return nil, err
	}
	c := &recorder{
		server: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *store}), bulks: map[string][]*bulk{},
	}
	server := &http.Server{Handler: c}
	go func() { _ = server.Serve(listener) }() // it ends with the Shutdown below
	err = errors.Join(runPipeline(), server.Shutdown(context.Background()))
	return slices.Collect(maps.Values(c.bulks)), err
}

func writeDocuments() error {
	indices, err := record()
	if err != nil {
		return err
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: writers * *parallelism, DisableCompression: true}}
	return replay(indices, func(ctx context.Context, b *bulk) (int, error) { return b.documents, b.send(ctx, client) })
}

func (b *bulk) send(ctx context.Context, client *http.Client) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+*store+b.uri, bytes.NewReader(b.body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-ndjson")
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err == nil && gjson.GetBytes(text, "errors").Type != gjson.False {
		return fmt.Errorf("not every document was stored: %s: %.500s", reply.Status, text)
	}
	return err
}
