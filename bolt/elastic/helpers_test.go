package elastic_test

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/topo/topo/bolt/elastic"
)

// No test may leave a goroutine behind, whatever it did to the servers.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func at(urls ...string) elastic.Config { return elastic.Config{URLs: urls} }

func open(t testing.TB, cfg elastic.Config) *elastic.Client {
	t.Helper()
	c, err := elastic.Open(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func doc(index, id, source string) elastic.Document {
	return elastic.Document{Index: index, ID: id, Source: []byte(source)}
}

func numbered(index string, n int) []elastic.Document {
	docs := make([]elastic.Document, n)
	for i := range docs {
		docs[i] = doc(index, fmt.Sprint(i), fmt.Sprintf(`{"n":%d}`, i))
	}
	return docs
}

func mustWrite(t testing.TB, c *elastic.Client, docs ...elastic.Document) {
	t.Helper()
	if err := c.Write(t.Context(), docs); err != nil {
		t.Fatal(err)
	}
}

// A fake is a server for the replies that a real one cannot be made to give on demand.
type fake struct {
	*httptest.Server
	// whole, if it returns a status, answers a whole request. item does likewise for one document, with an error's type.
	whole func(docs []elastic.Document) (status int, reply string)
	item  func(d elastic.Document, among int) (status int, errorType string)

	mu       sync.Mutex
	requests int
	stored   map[string]string // sources by id
}

func serve(t testing.TB, handler http.Handler) *httptest.Server {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s
}

func (f *fake) start(t *testing.T) *elastic.Client {
	f.Server = serve(t, f)
	return open(t, at(f.URL))
}

func refusal(errorType string) string {
	return fmt.Sprintf(`{"error":{"type":%q,"reason":"as scripted"}}`, errorType)
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	docs, err := readBulk(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusTeapot)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests++
	if f.stored == nil {
		f.stored = map[string]string{}
	}
	if f.whole != nil {
		if status, reply := f.whole(docs); status != 0 {
			w.WriteHeader(status)
			fmt.Fprint(w, reply)
			return
		}
	}
	items := make([]string, len(docs))
	for i, d := range docs {
		var status int
		var errorType string
		if strings.HasPrefix(d.Index, "_") {
			status, errorType = 400, "invalid_index_name_exception"
		} else if f.item != nil {
			status, errorType = f.item(d, len(docs))
		}
		if status == 0 {
			f.stored[d.ID], items[i] = string(d.Source), `{"index":{"status":201}}`
		} else {
			items[i] = fmt.Sprintf(`{"index":{"status":%d,%s}`, status, refusal(errorType)[1:])
		}
	}
	fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(items, ","))
}

func (f *fake) wantStored(t *testing.T, n int) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.stored) != n {
		t.Errorf("the server holds %d documents, want %d", len(f.stored), n)
	}
}

func readBulk(r *http.Request) (docs []elastic.Document, err error) {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		var action struct {
			Index struct {
				Index string `json:"_index"`
				ID    string `json:"_id"`
			}
		}
		if err := json.Unmarshal(lines.Bytes(), &action); err != nil || !lines.Scan() {
			return nil, fmt.Errorf("no action and source at %q", lines.Text())
		}
		docs = append(docs, doc(action.Index.Index, action.Index.ID, lines.Text()))
	}
	return docs, lines.Err()
}
