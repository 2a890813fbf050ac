package nimbus

import (
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/release"
)

// firstCheckpoints returns the changes that remember which topologies have checkpointed, so that none of them starts
// empty on a host that lacks its store. The checkpoints of a revision on trial do not count, since they may be undone.
func firstCheckpoints(snap *etcdstate.Snapshot) (changes []etcdstate.Change) {
	for name, t := range snap.Topologies {
		if t.GetCheckpointed() || t.GetKill() != nil || !snap.Notice(name, 0).GetCheckpointed() ||
			snap.Assignment(name).GetBlueprint().GetRevision() > release.Accepted(t, snap.Histories[name]) {
			continue
		}
		t = proto.CloneOf(t)
		t.Checkpointed = true
		changes = append(changes, etcdstate.Change{Name: name, Reason: "has its first checkpoint", Topology: t})
	}
	return changes
}
