package nimbus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/release"
	"github.com/topo/topo/internal/state"
	"github.com/topo/topo/internal/wait"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// lookEvery is the pause between two looks at a revision on trial.
const lookEvery = 500 * time.Millisecond

// judgeTrials sees every trial through, for as long as the term lasts. Each has a goroutine, since a look waits for
// supervisors, and neither the scheduler nor another trial should wait with it.
func (s *server) judgeTrials(ctx context.Context, term *state.Term) {
	var judges sync.WaitGroup
	defer judges.Wait()
	judged, finished := map[string]bool{}, make(chan string)
	for ctx.Err() == nil {
		snap, changed := s.mirror.Latest()
		for name := range snap.Histories {
			if judged[name] || !unsettled(snap, name) {
				continue
			}
			judged[name] = true
			judges.Go(func() {
				s.judgeTrial(ctx, term, snap, name)
				select {
				case finished <- name:
				case <-ctx.Done():
				}
			})
		}
		select {
		case <-changed:
		case name := <-finished:
			delete(judged, name)
		case <-ctx.Done():
		}
	}
}

// unsettled reports whether a topology has a trial, or a failed staging that its history does not tell of yet.
func unsettled(snap *state.Snapshot, name string) bool {
	t, h := snap.Topologies[name], release.History{History: snap.Histories[name]}
	return h.History != nil && h.GetDeployment() == t.GetDeployment() && t.GetKill() == nil && !snap.Frozen(name) &&
		(h.GetTrial() != nil || !h.Agrees(t))
}

// judgeTrial returns when what is unsettled in snap has been settled, by this judge or by a command.
func (s *server) judgeTrial(ctx context.Context, term *state.Term, snap *state.Snapshot, name string) {
	first := release.History{History: snap.Histories[name]}
	judge := release.NewJudge(first)
	for ; unsettled(snap, name); snap, _ = s.mirror.Latest() {
		t := snap.Topologies[name]
		h := release.Of(t, snap.Histories[name])
		if h.GetDeployment() != first.GetDeployment() || h.Newest().GetNumber() != first.Newest().GetNumber() {
			return
		}
		if change := s.look(ctx, snap, t, h, judge); change != nil {
			// One that is not stored is found again at the next look, if it still holds.
			if _, err := term.Commit(ctx, snap, *change); err == nil {
				s.log.Info(change.Reason, "topology", name)
			} else if !errors.Is(err, state.ErrStale) && ctx.Err() == nil {
				s.log.Warn("cannot store how an upgrade goes; will try again", "topology", name, "error", err)
			}
		}
		if !wait.Sleep(ctx, lookEvery) {
			return
		}
	}
}

// look has the judge look at t, and returns what there is to store, if anything.
func (s *server) look(ctx context.Context, snap *state.Snapshot, t *topov1.Topology, h release.History,
	judge *release.Judge,
) *state.Change {
	wanted := h.Wanted().GetNumber()
	if !h.Agrees(t) {
		h.Concede(t.GetRevision(), snap.Assignment(t.GetName()).GetFailure())
		reason := fmt.Sprintf("revision %d could not be staged", wanted)
		return &state.Change{Name: t.GetName(), Reason: reason, Topology: h.Apply(t), History: h.History}
	}
	st, err := s.Status(ctx, &topov1.StatusRequest{Name: t.GetName()})
	if err != nil || st.GetRevision() != wanted { // the mirror logs an outage, and will bring any change
		return nil
	}
	if verdict := judge.Observe(h.Look(time.Now(), st)); verdict.State != release.OnTrial {
		return endTrial(t, h, verdict)
	}
	trial := judge.Trial()
	if proto.Equal(trial, h.GetTrial()) {
		return nil
	}
	h.Trial = trial
	return &state.Change{Name: t.GetName(), Reason: release.Progress(h), History: h.History}
}

// endTrial returns the change that ends t's trial with a verdict, and goes back unless that accepts the revision.
func endTrial(t *topov1.Topology, h release.History, v release.Verdict) *state.Change {
	h.End(v)
	if v.State == release.Current {
		return &state.Change{Name: t.GetName(), Reason: release.Progress(h), History: h.History}
	}
	return &state.Change{Name: t.GetName(), Reason: release.Progress(h), Topology: h.Apply(t), History: h.History}
}
