package nimbus

// Waiting for what becomes of a command. Package outcome has the verdicts and their words.

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/outcome"
	"github.com/topo/topo/internal/cluster/scheduler"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// maxWait bounds each span of time in a request, so that no deadline overflows.
	maxWait = 365 * 24 * time.Hour
	// moveWait is how long the drain of a host waits for the workers that have left it to run elsewhere.
	moveWait = 15 * time.Second
)

func checkWait(what string, d *durationpb.Duration) error {
	switch span := d.AsDuration(); {
	case span < 0:
		return status.Errorf(codes.InvalidArgument, "%s cannot be negative", what)
	case span > maxWait:
		return status.Errorf(codes.InvalidArgument, "%s can be a year at most", what)
	}
	return nil
}

// awaitOutcome looks at a topology, from a revision of the cluster on, until the verdict is final or the time is up. It
// returns the last outcome, and the status that it follows from. It goes by the mirror, and so costs etcd nothing.
func (s *server) awaitOutcome(ctx context.Context, name string, revision int64, patience time.Duration,
	verdict outcome.Verdict,
) (*topov1.Outcome, *topov1.TopologyStatus, error) {
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, lookEvery) {
		snap, err := s.mirror.Await(ctx, func(snap *etcdstate.Snapshot) bool { return snap.Revision >= revision })
		if err != nil {
			return nil, nil, status.FromContextError(err).Err()
		}
		look := outcome.Snapshot{Wanted: snap.Topologies[name]}
		if t := look.Wanted; t != nil {
			look.Status = s.statusOf(ctx, snap, t)
			if len(look.Status.GetProblems()) > 0 {
				_, look.Unplaceable = scheduler.Preview(snap, t, snap.Pins[name])
			}
		}
		o, final := verdict(look)
		if !final && time.Now().Before(deadline) {
			if !wait.Sleep(ctx, pause) || s.term.Load() == nil { // a nimbus that is deposed may be cut off from etcd
				return nil, nil, status.Error(codes.Unavailable, "the order is stored, but this nimbus no longer leads")
			}
			continue
		}
		// The workers may have taken seconds to report, and a later command may have come meanwhile.
		if latest, _ := s.mirror.Latest(); !final || latest.Topologies[name] == look.Wanted || time.Now().After(deadline) {
			return o, look.Status, nil
		}
	}
}

// awaitMoves returns what has become of the topologies whose workers have left a host between two snapshots.
func (s *server) awaitMoves(ctx context.Context, before, snap *etcdstate.Snapshot, names []string) []*topov1.Outcome {
	outcomes := make([]*topov1.Outcome, len(names))
	var waiting sync.WaitGroup
	for i, name := range names {
		waiting.Go(func() {
			verdict := outcome.Moved(name, snap.Topologies[name].GetDeployment(), before.Assignment(name).GetEpoch())
			o, _, err := s.awaitOutcome(ctx, name, snap.Revision, moveWait, verdict)
			if err != nil {
				o = &topov1.Outcome{State: outcome.Pending, Summary: name + " has moved, but it is not known whether it runs"}
			}
			outcomes[i] = o
		})
	}
	waiting.Wait()
	return outcomes
}
