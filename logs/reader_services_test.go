//go:build services

package logs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestQueriesOfIndices(t *testing.T) {
	testserver.SearchServers(t, func(t *testing.T, url string) {
		r := newSearchRig(t, url)
		reader, _ := store(t, r.settings("@-{system}", ""), selectionRecords()...)
		testSelections(t, reader)

		index := r.holders("@-bags-*")[0]
		r.do("PUT", "/"+index+"/_doc/foreign", `{"system":"bags","message":"by hand"}`, nil)
		r.do("PUT", "/"+index+"/_doc/damaged", `{"system":"bags","order":"2020"}`, nil)
		got, omitted := answerOf(t, reader, Query{System: "bags", Limit: 1})
		r.want("records", got, "c")
		r.want("foreign documents", r.shorten(fmt.Sprint(omitted.Foreign)), "map["+index+":1]")
		if text := fmt.Sprint(omitted.Err()); !strings.Contains(text, `1 record that cannot be read, such as the document "damaged"`) {
			t.Error(text)
		}
	})
}
