package etcdstate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
)

func testRetired(t *testing.T, f *fixture) {
	term := f.campaign(f.ctx, "n")()
	retire := func(name string, pins *privatepb.Pins) *Snapshot {
		return f.commit(term, f.commit(term, NewSnapshot(), Change{Name: name, Pins: pins}), Change{Name: name, Retire: true})
	}
	pinned := &privatepb.Pins{Hosts: []string{"h"}, Epoch: 7, Components: map[string]*privatepb.Pin{"c": {Hosts: []string{"h"}}}}
	snap := retire("pinned", pinned)
	for i := range 4 {
		snap = retire(fmt.Sprint("ci-", i), &privatepb.Pins{Hosts: []string{"h"}})
	}
	if read := must(f.Read(f.ctx)); len(snap.Pins)+len(read.Pins) > 0 || len(read.modified) != 2 {
		t.Errorf("retired pins are in a snapshot: %+v", read)
	}

	if err := term.TrimRetired(f.ctx, 3); err != nil {
		t.Fatal(err)
	}
	kept := slices.Sorted(maps.Keys(must(f.RecallHost(f.ctx, snap, "h")).Pins))
	if !slices.Equal(kept, []string{"ci-2", "ci-3", "pinned"}) {
		t.Errorf("it kept %v, want the newest names and the one with pinned tasks", kept)
	}
	if got := must(f.RecallAbsentHosts(f.ctx, snap)).Pins; len(got) != len(kept) {
		t.Errorf("the pins with an absent host are %v", got)
	}

	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	if again, err := f.RecallAbsentHosts(ended, snap); err != nil || len(again.Pins) != len(kept) {
		t.Errorf("a second scan of the same retired keys went to etcd: %v", err)
	}
	if got := must(f.RecallAbsentHosts(f.ctx, retire("later", pinned))).Pins; got["later"] == nil {
		t.Errorf("a name that was retired after the last scan is not among %v", got)
	}

	snap = f.commit(term, must(f.Recall(f.ctx, snap, "pinned")), Change{Name: "pinned", Topology: submission("pinned").Topology})
	if !proto.Equal(snap.Pins["pinned"], pinned) || len(must(f.get(f.ctx, retiredDir+"pinned")).Kvs) > 0 {
		t.Errorf("a new submission has the pins %v", snap.Pins)
	}
	if _, err := f.Recall(f.ctx, f.put(retiredDir+"bad", "garbage"), "bad"); !strings.Contains(fmt.Sprint(err), "etcdctl del retired/retired/bad") {
		t.Errorf("got %v, want the key and the remedy", err)
	}
}
