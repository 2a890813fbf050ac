package checkpoint

import (
	"strconv"
	"testing"

	"github.com/topo/topo/internal/storage/objects"
)

func TestARevisionsCheckpointsCountOnlyIfItIsAccepted(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	for i, run := range []struct {
		deployment         string
		revision, accepted uint64
		finds, writes      string
	}{
		{"a", 1, 1, "", "one"},
		{"a", 2, 1, "one", "two"},
		{"a", 2, 1, "two", "two again"}, // a restart during the trial
		{"a", 1, 1, "one", "one again"},
		{"a", 3, 1, "one again", "three"},
		{"a", 4, 1, "one again", ""}, // before the way back has run; and it is idle
		{"a", 5, 4, "one again", "five"},
		{"a", 6, 5, "five", "six"},
		{"b", 1, 1, "six", ""}, // killed on trial, and submitted again
	} {
		l := must(Open(ctx, store, Owner{
			Deployment: run.deployment, Revision: run.revision, Accepted: run.accepted, Run: strconv.Itoa(i),
		}))
		var found string
		if must(l.Latest()) != nil {
			found = textOf(ctx, l)
		}
		if found != run.finds {
			t.Fatalf("run %d, %+v, found %q", i, run, found)
		}
		for n := 0; n < 2*keptLatest && run.writes != ""; n++ {
			must(0, commit(ctx, l, run.writes, true))
		}
	}
}
