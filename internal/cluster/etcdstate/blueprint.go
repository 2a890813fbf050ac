package etcdstate

import (
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// BlueprintOf returns the revision and the numbers of workers and tasks that t's owner has asked for.
func BlueprintOf(t *privatepb.Topology) *topov1.Blueprint {
	return &topov1.Blueprint{
		Revision: t.GetRevision(), Graph: t.GetGraph(), Program: t.GetProgram(),
		Workers: t.GetWorkers(), Tasks: t.GetTasks(), Rebalances: t.GetRebalances(),
	}
}

// WithBlueprint returns a copy of t that asks for b.
func WithBlueprint(t *privatepb.Topology, b *topov1.Blueprint) *privatepb.Topology {
	t = proto.CloneOf(t)
	t.Revision, t.Graph, t.Program = b.GetRevision(), b.GetGraph(), b.GetProgram()
	t.Workers, t.Tasks, t.Rebalances = b.GetWorkers(), b.GetTasks(), b.GetRebalances()
	return t
}

// Epochs returns a and its staged successor, leaving out whichever is nil.
func Epochs(a *topov1.Assignment) (epochs []*topov1.Assignment) {
	for ; a != nil; a = a.GetNext() {
		epochs = append(epochs, a)
	}
	return epochs
}
