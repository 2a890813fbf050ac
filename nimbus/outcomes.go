package nimbus

// This file waits for the outcome of a command. Package outcome decides and words the outcomes.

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
	// maxWait bounds each duration in a request, so that no deadline overflows.
	maxWait = 365 * 24 * time.Hour
	// moveWait is how long DrainNode waits for the moved workers to run on their new hosts.
	moveWait = 15 * time.Second
)

func checkWait(field string, d *durationpb.Duration) error {
	switch span := d.AsDuration(); {
	case span < 0:
		return status.Errorf(codes.InvalidArgument, "%s cannot be negative", field)
	case span > maxWait:
		return status.Errorf(codes.InvalidArgument, "%s can be a year at most", field)
	}
	return nil
}

// awaitOutcome polls a topology's status, from the given revision of the cluster on, until the verdict is final or the
// timeout has passed. It returns the last outcome, and the status that produced it. It reads only the mirror, so it
// puts no load on etcd.
func (s *server) awaitOutcome(ctx context.Context, name string, revision int64, timeout time.Duration,
	verdict outcome.Verdict,
) (*topov1.Outcome, *topov1.TopologyStatus, error) {
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, pollEvery) {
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
				return nil, nil, status.Error(codes.Unavailable, "the request is stored, but this nimbus no longer leads")
			}
			continue
		}
		// The workers may have taken seconds to report. If another command has changed the topology meanwhile, poll
		// again.
		if latest, _ := s.mirror.Latest(); !final || latest.Topologies[name] == look.Wanted || time.Now().After(deadline) {
			return o, look.Status, nil
		}
	}
}

// awaitMoves returns the outcome for each topology whose workers have left a host between two snapshots.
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
