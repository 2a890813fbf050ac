package logs

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/flume"
)

func TestASecretAcrossFlumesLongestLineIsNotStored(t *testing.T) {
	addr := testserver.FreeAddr(t)
	p := serve(t, fmt.Sprintf(`
sources: [{name: in, flume: {listen: %q}, clean: [mask: {patterns: card}]}]
sinks: [{name: out, sqlite: {path: %q, flush: 1ms}}]`, addr, filepath.Join(t.TempDir(), "logs.db")))
	for _, body := range []string{fmt.Sprintf("%2048s", "é paid 41111111"), "11111111", fmt.Sprintf("%2048s", "a long"), " line"} {
		sendEvent(t, addr, flume.Event{Body: []byte(body)})
	}
	var got []string
	for _, r := range p.stored() {
		got = append(got, strings.TrimSpace(r.Message))
	}
	if slices.Sort(got); !slices.Equal(got, []string{"a long", "line"}) {
		t.Errorf("stored %q", got)
	}
}
