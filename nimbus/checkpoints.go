package nimbus

import (
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/release"
)

// firstCheckpoints returns the changes that record which topologies have taken a checkpoint. If such a topology later
// finds no checkpoint in its store, it refuses to start rather than start empty. The checkpoints of a revision on trial
// do not count, because they may be undone.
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
