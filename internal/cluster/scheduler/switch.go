package scheduler

// A rebalance, an upgrade and the drain of a host are all a switch from one epoch to the next, in three steps:
//
//	stage         the next epoch's workers fetch the program, start, check their graph and stand by
//	awaitStaging  when all of them do, the present epoch is told to drain
//	awaitDrain    when it has, the next becomes the present, and its workers build their tasks
//
// The stream pauses only for the last two steps. Whatever is slow or likely to fail happens while the old epoch still
// runs. Each step is a single write to etcd, so any leader can continue from it.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// stagingTimeout is how long staged workers have to fetch their program and start.
	stagingTimeout = 3 * time.Minute
	// restageAfter is the pause after a failed staging, before the scheduler retries a switch that it began on its own.
	restageAfter = 30 * time.Second
)

// trigger is a reason for a new epoch, with the placement request that would address it.
type trigger struct {
	request
	reason string
}

// triggers returns the reasons to replace a, the most urgent first.
func (p *planner) triggers(t *privatepb.Topology, a *topov1.Assignment) (triggers []trigger) {
	r := request{blueprint: etcdstate.BlueprintOf(t), previous: a, pins: p.snap.Pins[t.GetName()]}
	switch running := a.GetBlueprint().GetRevision(); {
	case t.GetRevision() > running:
		triggers = append(triggers, trigger{r, fmt.Sprintf("revision %d was requested", t.GetRevision())})
	case t.GetRevision() < running:
		triggers = append(triggers, trigger{r, fmt.Sprintf("the upgrade to revision %d was undone", running)})
	case !wants(t, a):
		triggers = append(triggers, trigger{r, "a rebalance was requested"})
	}

	var automatic []trigger
	r.blueprint = a.GetBlueprint()
	if host := p.closedHost(a); host != "" {
		automatic = append(automatic, trigger{r, fmt.Sprintf("host %s is being drained", host)})
	}
	if reason := p.reasonToLeave(t, a); reason != "" {
		automatic = append(automatic, trigger{r, reason})
	}
	if component, host := p.uncovered(a); host != "" {
		r.grow = true
		automatic = append(automatic, trigger{r, fmt.Sprintf("component %s is to run on host %s too", component, host)})
	}
	if len(automatic) > 0 && a.GetFailure() != nil && !p.reached(a.GetFailure().GetTime().AsTime().Add(restageAfter)) {
		p.Blocked[t.GetName()] = automatic[0].reason + ", but the switch failed and will be tried again"
		return triggers
	}
	return append(triggers, automatic...)
}

// wants reports whether a was made from t's current blueprint.
func wants(t *privatepb.Topology, a *topov1.Assignment) bool {
	return t.GetRevision() == a.GetBlueprint().GetRevision() && t.GetRebalances() == a.GetBlueprint().GetRebalances()
}

// stage begins a switch for the first trigger whose placement succeeds.
func (p *planner) stage(t *privatepb.Topology, a *topov1.Assignment) {
	for _, m := range p.triggers(t, a) {
		next, err := p.nextEpoch(t, m.request, m.reason)
		if err != nil {
			p.Blocked[t.GetName()] = cmp.Or(p.Blocked[t.GetName()],
				fmt.Sprintf("%s, but the topology cannot be placed again, and stays where it is: %v", m.reason, err))
			continue
		}
		a = proto.CloneOf(a)
		if sameWorkers(a, next) {
			a.Blueprint = next.GetBlueprint()
			p.change(p.assign(t, a, "rebalanced, with nothing to move"))
		} else {
			a.Next = next
			p.change(p.assign(t, a, "staged "+describe(next)))
		}
		return
	}
}

// sameWorkers reports whether a switch from one epoch to the other would change nothing.
func sameWorkers(a, b *topov1.Assignment) bool {
	return a.GetBlueprint().GetRevision() == b.GetBlueprint().GetRevision() && slices.Equal(a.GetHosts(), b.GetHosts()) &&
		maps.EqualFunc(a.GetTasks(), b.GetTasks(), func(x, y *topov1.TaskWorkers) bool { return proto.Equal(x, y) })
}

// awaitStaging tells the present epoch to drain once all staged workers stand by. It drops the staged epoch if that is
// outdated or cannot start.
func (p *planner) awaitStaging(t *privatepb.Topology, present *topov1.Assignment) {
	a := proto.CloneOf(present)
	next := a.GetNext()
	if why := p.outdated(t, a); why != "" {
		a.Next = nil
		p.change(p.assign(t, a, fmt.Sprintf("dropped the staged epoch %d, because %s", next.GetEpoch(), why)))
		return
	}
	ready := true
	for i, host := range next.GetHosts() {
		notice := p.snap.NoticeIn(t.GetName(), next, i)
		switch exit := notice.GetFailure(); {
		case notice.GetReady(), p.snap.Hosts[host] == nil: // a lost host's pinned tasks start when it is back
		case exit != nil:
			p.abandonStaging(t, a, i, strings.TrimSuffix(exit.GetStatus()+": "+exit.GetError(), ": "), exit.GetOutput())
			return
		case p.reached(next.GetSince().AsTime().Add(stagingTimeout)):
			p.abandonStaging(t, a, i, fmt.Sprintf("it was not ready within %v", stagingTimeout), "")
			return
		default:
			ready = false
		}
	}
	if ready {
		a.Retire = NewDrain(p.now, p.retireTimeout(a))
		p.change(p.assign(t, a, fmt.Sprintf("draining epoch %d, to switch to epoch %d", a.GetEpoch(), next.GetEpoch())))
	}
}

// outdated says why a's staged successor is no longer worth switching to, or returns "".
func (p *planner) outdated(t *privatepb.Topology, a *topov1.Assignment) string {
	next := a.GetNext()
	if !wants(t, next) && !proto.Equal(a.GetBlueprint(), next.GetBlueprint()) {
		return "a later request has replaced it"
	}
	if host := p.closedHost(next); host != "" {
		return fmt.Sprintf("host %s is being drained", host)
	}
	if lost := p.strandedOn(next); len(lost) > 0 {
		return fmt.Sprintf("host %s is lost", lost[0])
	}
	for _, host := range next.GetHosts() {
		if p.snap.Hosts[host] == nil && !slices.Contains(a.GetHosts(), host) {
			return fmt.Sprintf("host %s is lost", host)
		}
	}
	return p.stagedOnBadHost(t, a)
}

// abandonStaging drops a's staged successor because one of its workers cannot start. If the successor was made for an
// upgrade or a rebalance, it also reverts the topology to the blueprint that is running.
func (p *planner) abandonStaging(t *privatepb.Topology, a *topov1.Assignment, worker int, cause, output string) {
	next := a.GetNext()
	a.Next, a.Failure = nil, &topov1.StagingFailure{
		Epoch: next.GetEpoch(), Revision: next.GetBlueprint().GetRevision(), Rebalances: next.GetBlueprint().GetRebalances(),
		Time: timestamppb.New(p.now), Output: output,
		Error: fmt.Sprintf("worker %d on %s did not start: %s", worker, next.GetHosts()[worker], cause),
	}
	c := p.assign(t, a, fmt.Sprintf("gave up the staged epoch %d: %s", next.GetEpoch(), a.GetFailure().GetError()))
	if wants(t, next) && !wants(t, a) {
		c.Topology = etcdstate.WithBlueprint(t, a.GetBlueprint())
	}
	p.change(c)
}

// awaitDrain switches to a's successor when a has drained, or as soon as one worker has failed to, because a drain
// needs every worker. The workers that still run are then fenced, and sources that can replay do so. One exception:
// once the drain's deadline has passed, the remaining workers are about to end too, so their final counts are worth a
// short wait.
func (p *planner) awaitDrain(t *privatepb.Topology, a *topov1.Assignment) {
	var undrained, running []*topov1.WorkerEnd
	var cutShort string
	patient := !p.now.Before(Deadline(a.GetRetire()))
	for i, host := range a.GetHosts() {
		switch end := p.snap.Notice(t.GetName(), i).GetEnd(); {
		case end.GetDrained():
		case end != nil:
			cutShort = cmp.Or(cutShort, fmt.Sprintf("worker %d did not drain (%s)", i, end.GetDetail()))
			undrained = append(undrained, end)
		default:
			if why := p.whyNoEnd(a, host); why != "" {
				cutShort, patient = cmp.Or(cutShort, why), false
				undrained = append(undrained, p.presumedEnd(t, i, host, why))
			} else {
				running = append(running, p.presumedEnd(t, i, host, stoppedUndrained))
			}
		}
	}
	if len(running) > 0 && (cutShort == "" || patient) {
		return
	}
	next := proto.CloneOf(a.GetNext())
	next.Since = timestamppb.New(p.now)
	reason := fmt.Sprintf("switched to epoch %d", next.GetEpoch())
	if cutShort != "" {
		reason += " without a whole drain, because " + cutShort
	}
	p.change(p.replace(t, a, next, reason, slices.Concat(undrained, running)))
}

// whyNoEnd returns why a host is no longer expected to report the end of a's drain, or "" if it still is.
func (p *planner) whyNoEnd(a *topov1.Assignment, host string) string {
	switch {
	case p.lost(host):
		return fmt.Sprintf("host %s is lost", host)
	case p.snap.Hosts[host].GetProblem() != "" && p.reached(Deadline(a.GetRetire())):
		return fmt.Sprintf("host %s %s", host, p.snap.Hosts[host].GetProblem())
	case p.reached(Deadline(a.GetRetire()).Add(DrainGrace)):
		return fmt.Sprintf("host %s did not answer", host)
	}
	return ""
}

// closedHost returns a cordoned host of a, or "".
func (p *planner) closedHost(a *topov1.Assignment) string {
	for _, host := range a.GetHosts() {
		if p.snap.Cordons[host] != nil {
			return host
		}
	}
	return ""
}

// uncovered returns a once-per-host component and a host that should have its tasks but does not. Both are empty if
// there is no such pair.
func (p *planner) uncovered(a *topov1.Assignment) (component, host string) {
	for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
		if !c.GetPlacement().GetEachHost() {
			continue
		}
		covered := map[string]bool{}
		for _, id := range taskHosts(a, c.GetName()) {
			covered[id] = true
		}
		for id, h := range p.snap.Hosts {
			s := node{host: h, closed: p.snap.Cordons[id] != nil, unreachable: p.snap.Unreachable(id)}
			if !covered[id] && (host == "" || id < host) && s.unfit(a.GetBlueprint().GetProgram(), c.GetPlacement()) == "" {
				host = id
			}
		}
		if host != "" {
			return c.GetName(), host
		}
	}
	return "", ""
}
