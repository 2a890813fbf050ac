package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
)

func TestRecordedDocumentsKeepTheirBytesInFullBatches(t *testing.T) {
	c := &recorder{server: http.NotFoundHandler(), bulks: map[string][]*bulk{}}
	post := func(uri, body string) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		c.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, uri, strings.NewReader(body)))
		return reply
	}
	document := func(index string, n int) string {
		return fmt.Sprintf(`{"index":{"_index":%q,"_id":"%d"}}`+"\n"+`{"n":%[2]d}`+"\n", index, n)
	}
	var want strings.Builder
	for n := range batchDocuments + 1 {
		want.WriteString(document("a", n))
		reply := post("/_bulk?filter_path=items&x=1", document("a", n)+document("b", n)).Body.String()
		if reply != `{"errors":false,"items":[{"index":{"status":201}},{"index":{"status":201}}]}` {
			t.Fatalf("the reply is %s", reply)
		}
	}
	a := c.bulks["/_bulk?filter_path=errors&x=1 a"]
	if len(c.bulks) != 2 || len(a) != 2 || a[0].documents != batchDocuments || string(a[0].body)+string(a[1].body) != want.String() {
		t.Errorf("%d indices are recorded, and the first has other bytes in its %d requests", len(c.bulks), len(a))
	}
	if code := post("/_index_template/a", "{}").Code; code != http.StatusNotFound {
		t.Errorf("a template did not reach the server: status %d", code)
	}
	if _, err := c.keep("/_bulk", []byte(`{"index":{}}`+"\n")); err == nil {
		t.Error("an action without a document is accepted")
	}
}

func TestSavedRowsAreSortedOnlyWithinABatch(t *testing.T) {
	var scanned []hbase.Row
	for n := range batchRows + 2 { // the lowest keys were written last
		scanned = append(scanned, hbase.Row{Key: fmt.Appendf(nil, "%05d", n), Time: time.UnixMilli(int64(-n))})
	}
	var starts []string
	for _, batch := range batchesOf(scanned) {
		starts = append(starts, fmt.Sprint(len(batch), " from ", string(batch[0].Key)))
	}
	if want := []string{fmt.Sprint(batchRows, " from 00002"), "2 from 00000"}; !slices.Equal(starts, want) {
		t.Errorf("the batches are %q, want %q", starts, want)
	}
}

func TestDestinationsTakeTurns(t *testing.T) {
	if got, want := inTurn([][]int{{1, 3}, {}, {2, 4, 5}}), []int{1, 2, 3, 4, 5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
