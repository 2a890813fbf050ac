package scheduler

// The switch from one epoch to the next, which is all that a rebalance, an upgrade and the drain of a host are:
//
//	stage         the next epoch's workers fetch the program, start, check their graph and stand by
//	awaitStaging  when all of them do, the present epoch is told to drain
//	awaitDrain    when it has, the next becomes the present, and its workers build their tasks
//
// So the stream pauses only for the last two, and what is slow or likely to fail comes while the old epoch still runs.
// Each step is one write, from which any leader can go on.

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
	// restageAfter is the pause after a failed staging, before the scheduler tries a switch that nobody has asked for.
	restageAfter = 30 * time.Second
)

// motive is a reason for a new epoch.
type motive struct {
	request
	reason string
}

// motives returns why a should make way, the most pressing first.
func (p *planner) motives(t *privatepb.Topology, a *topov1.Assignment) (motives []motive) {
	r := request{blueprint: etcdstate.BlueprintOf(t), previous: a, pins: p.snap.Pins[t.GetName()]}
	if t.GetRevision() != a.GetBlueprint().GetRevision() {
		motives = append(motives, motive{r, fmt.Sprintf("revision %d is wanted", t.GetRevision())})
	} else if !wants(t, a) {
		motives = append(motives, motive{r, "a rebalance is wanted"})
	}

	var unasked []motive
	r.blueprint = a.GetBlueprint()
	if host := p.closedHost(a); host != "" {
		unasked = append(unasked, motive{r, fmt.Sprintf("host %s is being drained", host)})
	}
	if reason := p.leaveTrouble(t, a); reason != "" {
		unasked = append(unasked, motive{r, reason})
	}
	if component, host := p.uncovered(a); host != "" {
		r.grow = true
		unasked = append(unasked, motive{r, fmt.Sprintf("component %s is to run on host %s too", component, host)})
	}
	if len(unasked) > 0 && a.GetFailure() != nil && !p.reached(a.GetFailure().GetTime().AsTime().Add(restageAfter)) {
		p.Blocked[t.GetName()] = unasked[0].reason + ", but the switch failed and will be tried again"
		return motives
	}
	return append(motives, unasked...)
}

// wants reports whether a is made from the blueprint that t has now.
func wants(t *privatepb.Topology, a *topov1.Assignment) bool {
	return t.GetRevision() == a.GetBlueprint().GetRevision() && t.GetRebalances() == a.GetBlueprint().GetRebalances()
}

// stage begins a switch, for the first motive that can be met.
func (p *planner) stage(t *privatepb.Topology, a *topov1.Assignment) {
	for _, m := range p.motives(t, a) {
		next, err := p.draft(t, m.request, m.reason)
		if err != nil {
			p.Blocked[t.GetName()] = cmp.Or(p.Blocked[t.GetName()],
				fmt.Sprintf("%s, but the topology cannot be placed anew, and stays where it is: %v", m.reason, err))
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

// awaitStaging retires a once its successor stands by, or gives the successor up.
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
			p.giveUp(t, a, i, strings.TrimSuffix(exit.GetStatus()+": "+exit.GetError(), ": "), exit.GetOutput())
			return
		case p.reached(next.GetSince().AsTime().Add(stagingTimeout)):
			p.giveUp(t, a, i, fmt.Sprintf("it was not ready within %v", stagingTimeout), "")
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
		return "something else is wanted now"
	}
	if host := p.closedHost(next); host != "" {
		return fmt.Sprintf("host %s is being drained", host)
	}
	if lost := p.strands(next); len(lost) > 0 {
		return fmt.Sprintf("host %s is lost", lost[0])
	}
	for _, host := range next.GetHosts() {
		if p.snap.Hosts[host] == nil && !slices.Contains(a.GetHosts(), host) {
			return fmt.Sprintf("host %s is lost", host)
		}
	}
	return p.stagedOnTrouble(t, a)
}

// giveUp drops a's successor, one of whose workers cannot start, and with it the wish that it was made for.
func (p *planner) giveUp(t *privatepb.Topology, a *topov1.Assignment, worker int, cause, output string) {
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

// awaitDrain switches to a's successor when a has drained, or as soon as it is clear that it will not: a drain needs
// every worker. Those that still run are then fenced, and the sources that can do so replay what they had in hand. But
// when a worker has run out of time the others are about to as well, and their counts are worth the short wait.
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

// whyNoEnd says why a host is no longer expected to report the end of a's drain, or returns "".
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

// closedHost returns a host of a that is being drained, if there is one.
func (p *planner) closedHost(a *topov1.Assignment) string {
	for _, host := range a.GetHosts() {
		if p.snap.Cordons[host] != nil {
			return host
		}
	}
	return ""
}

// uncovered returns a once-per-host component and a host that it should run on but does not, if there are any.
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
			s := site{host: h, closed: p.snap.Cordons[id] != nil}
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
