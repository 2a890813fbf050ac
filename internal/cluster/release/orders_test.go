package release

import (
	"strings"
	"testing"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestWhichComponentsMayLeaveTheHostsOfACheckpoint(t *testing.T) {
	b := &topov1.Blueprint{Graph: &topov1.Graph{Components: []*topov1.Component{
		{Name: "agent", Placement: &topov1.Placement{EachHost: true}}, {Name: "pinned", Placement: &topov1.Placement{}},
	}}}
	for want, submitted := range map[string]*privatepb.Topology{
		"agent":        {},
		"":             {Savepoint: "/savepoint"},
		"agent pinned": {Savepoint: "/savepoint", ForgetHosts: true},
	} {
		if got := strings.Join(CheckpointOrders(submitted, nil, b).GetMayMove(), " "); got != want {
			t.Errorf("for %v, %q may move, want %q", submitted, got, want)
		}
	}
}
