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
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// lookEvery is the pause between two looks at a revision on trial.
	lookEvery = 500 * time.Millisecond
	// probationEvery is that for one on probation, which may last for as long as the topology is idle.
	probationEvery = 3 * time.Second
)

// judgeTrials sees every trial and probation through, for as long as the term lasts. Each has a goroutine, since a look waits for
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

// unsettled reports whether a topology has a trial or a probation, or a failed staging that its history does not tell of yet.
func unsettled(snap *state.Snapshot, name string) bool {
	t, h := snap.Topologies[name], release.History{History: snap.Histories[name]}
	return h.History != nil && h.GetDeployment() == t.GetDeployment() && t.GetKill() == nil && !snap.Frozen(name) &&
		(h.GetTrial() != nil || h.GetProbation() != nil || !h.Agrees(t))
}

// hearing names what a judge is for. Another hearing needs a new judge.
type hearing struct {
	deployment string
	newest     uint64
	trial      bool
}

func hearingOf(snap *state.Snapshot, name string) hearing {
	h := release.History{History: snap.Histories[name]}
	return hearing{h.GetDeployment(), h.Newest().GetNumber(), h.GetTrial() != nil}
}

// judgeTrial returns when what is unsettled in snap has been settled, by this judge or by a command. It goes by the
// mirror, and so reads nothing from etcd.
func (s *server) judgeTrial(ctx context.Context, term *state.Term, snap *state.Snapshot, name string) {
	first, judge := hearingOf(snap, name), release.NewJudge(release.History{History: snap.Histories[name]})
	pause := probationEvery
	if first.trial {
		pause = lookEvery
	}
	for ; unsettled(snap, name) && hearingOf(snap, name) == first; snap, _ = s.mirror.Latest() {
		if change := s.look(ctx, snap, name, judge); change != nil {
			// One that is not stored is found again at the next look, if it still holds.
			if _, err := term.Commit(ctx, snap, *change); err == nil {
				s.log.Info(change.Reason, "topology", name)
			} else if !errors.Is(err, state.ErrStale) && ctx.Err() == nil {
				s.log.Warn("cannot store how an upgrade goes; will try again", "topology", name, "error", err)
			}
		}
		// A new trial must not wait for the next look of a probation.
		resting, cancel := context.WithTimeout(ctx, pause)
		_, _ = s.mirror.Await(resting, func(snap *state.Snapshot) bool { return !unsettled(snap, name) || hearingOf(snap, name) != first })
		cancel()
		if ctx.Err() != nil {
			return
		}
	}
}

// look has the judge look at a topology, and returns what there is to store, if anything.
func (s *server) look(ctx context.Context, snap *state.Snapshot, name string, judge *release.Judge) *state.Change {
	t, stored := snap.Topologies[name], release.History{History: snap.Histories[name]}
	if !stored.Agrees(t) {
		h, reason := release.Of(t, stored.History), fmt.Sprintf("revision %d could not be staged", stored.Wanted().GetNumber())
		h.Concede(t.GetRevision(), snap.Assignment(name).GetFailure())
		return &state.Change{Name: name, Reason: reason, Topology: h.Apply(t), History: h.History}
	}
	st := s.statusOf(ctx, snap, t)
	verdict := judge.Observe(stored.Look(time.Now(), st))
	onTrial, trial := stored.GetTrial() != nil, judge.Trial()
	if ctx.Err() != nil || verdict.State == release.OnTrial && (!onTrial || proto.Equal(trial, stored.GetTrial())) {
		return nil
	}
	h := release.Of(t, stored.History)
	if !onTrial {
		return endProbation(t, h, verdict)
	}
	h.Trial = trial
	if verdict.State != release.OnTrial {
		return endTrial(t, h, verdict)
	}
	return &state.Change{Name: name, Reason: release.Progress(h), History: h.History}
}

// endProbation returns the change that ends t's probation with a verdict, and that begins a rollback if one is due.
func endProbation(t *topov1.Topology, h release.History, v release.Verdict) *state.Change {
	h.EndProbation(v, time.Now())
	change := &state.Change{Name: t.GetName(), Reason: release.Summarize(t, h.History).GetSummary(), History: h.History}
	if !h.Agrees(t) {
		change.Topology = h.Apply(t)
	}
	return change
}

// endTrial returns the change that ends t's trial with a verdict, and goes back unless that accepts the revision.
func endTrial(t *topov1.Topology, h release.History, v release.Verdict) *state.Change {
	h.End(v, time.Now())
	if v.State == release.Current {
		return &state.Change{Name: t.GetName(), Reason: release.Progress(h), History: h.History}
	}
	return &state.Change{Name: t.GetName(), Reason: release.Progress(h), Topology: h.Apply(t), History: h.History}
}
