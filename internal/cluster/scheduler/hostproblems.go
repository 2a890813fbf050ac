package scheduler

// A host whose disk is full or failing is live, but takes no new work. Its workers move in one of two ways. Workers
// that still run there leave by an ordinary switch, with a drain. If a worker cannot be started, the stream has stopped
// already and there is nothing to drain, so the epoch is replaced at once, as in a failover.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// problemDrainTimeout bounds a drain on a host with a problem. The drain is likely to wait for the bad disk, and the
// stream is paused meanwhile.
const problemDrainTimeout = 10 * time.Second

// retireTimeout returns how long a has to drain for a switch.
func (p *planner) retireTimeout(a *topov1.Assignment) time.Duration {
	timeout := DrainTimeout(a.GetBlueprint().GetGraph())
	if slices.ContainsFunc(a.GetHosts(), func(host string) bool { return p.snap.Hosts[host].GetProblem() != "" }) {
		return min(timeout, problemDrainTimeout)
	}
	return timeout
}

// hostProblem returns why a host, which may be nil, cannot start a worker of prog, or "" if it can. The result
// completes a sentence that starts with the host's name.
func hostProblem(h *topov1.Host, prog *topov1.Program) string {
	if h.GetProblem() != "" || len(h.GetNoRoomFor()) == 0 {
		return h.GetProblem()
	}
	if slices.ContainsFunc(program.Blobs(prog), func(digest string) bool { return slices.Contains(h.GetNoRoomFor(), digest) }) {
		return "has too little room on its disk for this program's binary and files"
	}
	return ""
}

// hasTasks reports whether a has pinned tasks on the host, and whether it has free tasks there.
func hasTasks(a *topov1.Assignment, host string) (pinned, free bool) {
	for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
		if slices.Contains(taskHosts(a, c.GetName()), host) {
			pinned = pinned || c.GetPlacement() != nil
			free = free || c.GetPlacement() == nil
		}
	}
	return pinned, free
}

// reasonToLeave returns the reason for a switch away from a's hosts that have a problem, or "" if no switch is needed.
//
// A switch starts a new process for every worker, which is likely to fail on such a host. So a topology that has a task
// pinned there is left running as it is.
func (p *planner) reasonToLeave(t *privatepb.Topology, a *topov1.Assignment) (reason string) {
	for _, host := range a.GetHosts() {
		problem := p.snap.Hosts[host].GetProblem()
		if problem == "" {
			continue
		}
		if pinned, _ := hasTasks(a, host); pinned {
			p.Blocked[t.GetName()] = cmp.Or(p.Blocked[t.GetName()],
				fmt.Sprintf("host %s %s, but the worker there stays, since it has a pinned task", host, problem))
			return ""
		}
		reason = cmp.Or(reason, fmt.Sprintf("host %s %s", host, problem))
	}
	return reason
}

// replaceUnstartable replaces an epoch if a host's disk keeps one of its workers from starting, and reports whether it
// did.
func (p *planner) replaceUnstartable(t *privatepb.Topology, a *topov1.Assignment) bool {
	var reason string
	var movable bool
	r := request{blueprint: a.GetBlueprint(), previous: a, pins: p.snap.Pins[t.GetName()]}
	for i, host := range a.GetHosts() {
		why := hostProblem(p.snap.Hosts[host], a.GetBlueprint().GetProgram())
		if why == "" {
			continue
		}
		notice := p.snap.Notice(t.GetName(), i)
		if !notice.GetDiskFailure() {
			continue
		}
		if notice.GetNoFiles() {
			r.unpin = append(r.unpin, host)
		}
		_, free := hasTasks(a, host)
		movable = movable || free
		reason = cmp.Or(reason, fmt.Sprintf("host %s %s", host, why))
	}
	if reason == "" {
		return false
	}
	if !movable && r.unpin == nil {
		p.Blocked[t.GetName()] = reason + ", and the tasks that are pinned there wait for it"
		return false
	}
	next, err := p.nextEpoch(t, r, reason)
	if err != nil && movable && r.unpin != nil { // the free tasks may fit elsewhere even if the pinned tasks do not
		r.unpin = nil
		next, err = p.nextEpoch(t, r, reason)
	}
	if err != nil {
		p.Blocked[t.GetName()] = fmt.Sprintf("%s, but its tasks cannot be placed: %v", reason, err)
		return false
	}
	next.Failure = a.GetFailure()
	p.change(p.replace(t, a, next, "moved to "+describe(next), p.failoverEnds(t, a)))
	return true
}

// stagedOnBadHost returns why a's staged successor should be placed again, or "". A successor that has nowhere else to
// go is left to fail, so that its owner gets the real error.
func (p *planner) stagedOnBadHost(t *privatepb.Topology, a *topov1.Assignment) string {
	next := a.GetNext()
	for _, host := range next.GetHosts() {
		why := hostProblem(p.snap.Hosts[host], next.GetBlueprint().GetProgram())
		if why == "" {
			continue
		}
		other, err := p.fleet().place(request{blueprint: next.GetBlueprint(), previous: a, pins: p.snap.Pins[t.GetName()]})
		if err == nil && !slices.Contains(other.GetHosts(), host) {
			return fmt.Sprintf("host %s %s", host, why)
		}
	}
	return ""
}
