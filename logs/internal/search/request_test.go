package search

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/topo/topo/bolt/elastic"
)

func TestAFailedShardIsNamed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Elastic-Product", "Elasticsearch")
		fmt.Fprint(w, `{"_shards":{"total":3,"successful":2,"failures":[{"index":"log-gate-all",
			"reason":{"type":"corrupt_index_exception"}}]},"hits":{"total":{"value":7}}}`)
	}))
	defer server.Close()
	client, err := elastic.Open(elastic.Config{URLs: []string{server.URL}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	found := &Selection{Failed: map[string]error{}, store: new(Spec).On(client), targets: []string{"both"}, maxTries: 2}
	n, _, err := found.Count(t.Context())
	missed := fmt.Sprint(found.Failed["both"])
	if n != 7 || err != nil || !strings.HasPrefix(missed, "1 of 3 shards did not answer: index log-gate-all: corrupt") {
		t.Errorf("got %d, %v, and missed %s", n, err, missed)
	}
}
