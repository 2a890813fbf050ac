package supervisor_test

// What must hold in the model: after every write, after every tick, and at rest. None of it asks the scheduler how to count.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

type revisionID struct {
	deployment string
	number     uint64
}

// ledger is what the checks remember.
type ledger struct {
	epochs        map[string]uint64   // by name, the highest so far
	acked         map[revisionID]bool // it has processed input
	badAccepted   map[string]int      // by deployment, how many revisions that do not work were accepted
	hasFiles      map[string]bool     // by HOST/TOPOLOGY, that a worker has written to its durable folder
	garbled       map[string]bool     // by key
	troubledUntil time.Time           // a revision that was made before may fail through no fault of its own
}

func newLedger() ledger {
	return ledger{
		epochs: map[string]uint64{}, acked: map[revisionID]bool{}, badAccepted: map[string]int{},
		hasFiles: map[string]bool{}, garbled: map[string]bool{},
	}
}

// troubled notes a fault that lasts so long. Its workers' back-off may outlast it.
func (m *model) troubled(lasts time.Duration) {
	if until := time.Now().Add(lasts + 30*time.Second); until.After(m.troubledUntil) {
		m.troubledUntil = until
	}
}

// checkCommit sees a change that etcd has taken from the holder of a lease. The truth is still that from before.
func (m *model) checkCommit(lease etcdstate.Lease, c etcdstate.Change) {
	before := m.truth()
	if before.LeaderLease() != lease {
		m.fail("two leaders", "a nimbus wrote after its term: %s", c.Reason)
	}
	if strings.HasPrefix(c.Reason, "failed over") && !slices.ContainsFunc(before.Assignment(c.Name).GetHosts(),
		func(id string) bool { return before.Hosts[id] == nil }) {
		m.fail("a false failover", "all hosts of %s are live: %s", c.Name, c.Reason)
	}
}

func (m *model) checkWrite(before, after *etcdstate.Snapshot) {
	for key, err := range after.Unreadable {
		if !m.garbled[key] {
			m.fail("an unreadable value", "%s: %v", key, err)
		}
	}
	for name, t := range after.Topologies {
		if old := before.Topologies[name]; old.GetKill() != nil && t.GetKill() == nil {
			m.fail("a lost command", "the kill of %s is undone", name)
		}
		m.checkEpochs(name, before, after)
		m.checkVerdicts(t, release.History{History: before.Histories[name]}, release.History{History: after.Histories[name]})
	}
	for _, h := range m.hosts {
		if claimed := claimedOn(after, h.self.GetId()); claimed > h.self.GetCapacity().GetCpuMillis() {
			m.fail("overbooking", "%v has claims of %d", h.self, claimed)
		}
	}
}

func hostsOfTasks(a *topov1.Assignment, component string) (hosts []string) {
	for _, worker := range a.GetTasks()[component].GetWorkers() {
		hosts = append(hosts, a.GetHosts()[worker])
	}
	return hosts
}

// claimedOn takes, for each topology, whichever of its epochs needs more of the host.
func claimedOn(snap *etcdstate.Snapshot, host string) (claimed uint64) {
	for _, present := range snap.Assignments {
		var most uint64
		for _, a := range etcdstate.Epochs(present) {
			var need uint64
			for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
				for _, id := range hostsOfTasks(a, c.GetName()) {
					if id == host {
						need += c.GetResources().GetCpuMillis()
					}
				}
			}
			most = max(most, need)
		}
		claimed += most
	}
	return claimed
}

func (m *model) checkEpochs(name string, before, after *etcdstate.Snapshot) {
	old, present := before.Assignment(name), after.Assignment(name)
	if present.GetEpoch() < old.GetEpoch() {
		m.fail("a shrinking epoch", "%s went from %d to %d", name, old.GetEpoch(), present.GetEpoch())
	}
	for _, a := range etcdstate.Epochs(present) {
		if a.GetEpoch() == old.GetEpoch() || a.GetEpoch() == old.GetNext().GetEpoch() {
			continue
		}
		if a.GetEpoch() <= m.epochs[name] {
			m.fail("a shrinking epoch", "%s gets %d after %d", name, a.GetEpoch(), m.epochs[name])
		}
		m.epochs[name] = a.GetEpoch()
		for _, id := range a.GetHosts() {
			if before.Cordons[id] != nil {
				m.fail("work on a closed host", "epoch %d of %s is on %s", a.GetEpoch(), name, id)
			}
		}
		for _, c := range old.GetBlueprint().GetGraph().GetComponents() {
			was, is := hostsOfTasks(old, c.GetName())[0], hostsOfTasks(a, c.GetName())[0]
			if p := c.GetPlacement(); p != nil && !p.GetEachHost() && was != is && m.hasFiles[was+"/"+name] {
				m.fail("a moved pin", "%s of %s went from %s to %s", c.GetName(), name, was, is)
			}
		}
	}
}

func does(r *topov1.Revision) string { return r.GetProgram().GetArgs()[0] }

func (m *model) checkVerdicts(t *privatepb.Topology, before, after release.History) {
	for _, old := range before.GetRevisions() {
		r := after.Number(old.GetNumber())
		if r == nil || r.GetState() == old.GetState() && r.GetProof() == old.GetProof() {
			continue
		}
		id := revisionID{t.GetDeployment(), r.GetNumber()}
		m.note("revision %d of %s is %v, %v: %s", r.GetNumber(), t.GetName(), r.GetState(), r.GetProof(), r.GetDetail())
		if r.GetState() == release.Current && old.GetState() != release.Current && does(r) != works {
			m.badAccepted[t.GetDeployment()]++
		}
		proven := r.GetProof() == release.Proven && old.GetProof() != release.Proven
		blocked := slices.ContainsFunc(m.processes(), func(p *process) bool {
			return p.revision() == id && p.host.reachable() && !p.blocked.IsZero() && time.Since(p.blocked) > 5*time.Second
		})
		if proven && (!m.acked[id] || blocked) {
			m.fail("a false proof", "revision %d of %s, which %s", r.GetNumber(), t.GetName(), does(r))
		}
		failed := r.GetState() == release.Failed || r.GetProof() == release.Disproven
		noRoom := strings.Contains(r.GetDetail(), "cannot be placed")
		if failed && does(r) == works && !noRoom && r.GetCreated().AsTime().After(m.troubledUntil) {
			m.fail("a false failure", "revision %d of %s: %s", r.GetNumber(), t.GetName(), r.GetDetail())
		}
	}
}

// checkProcesses requires that the workers which share a durable folder be of one epoch.
func (m *model) checkProcesses() {
	for _, h := range m.hosts {
		for i, p := range h.processes {
			for _, q := range h.processes[:i] {
				if p.hasTasks() && q.hasTasks() && p.orders.GetTopology() == q.orders.GetTopology() &&
					(p.orders.GetEpoch() != q.orders.GetEpoch() || p.orders.GetWorker() == q.orders.GetWorker()) {
					m.fail("a double worker", "%v runs beside %v", p, q)
				}
			}
		}
	}
}

// restless says what the cluster has yet to do, or returns "".
func (m *model) restless() string {
	if time.Now().Before(m.troubledUntil) || m.truth().Leader == nil {
		return "a fault goes on"
	}
	snap, assigned := m.truth(), 0
	blocked := scheduler.Next(snap, time.Now(), nil).Blocked
	for name, t := range snap.Topologies {
		a, h := snap.Assignment(name), release.Of(t, snap.Histories[name])
		served := a != nil && a.GetBlueprint().GetRevision() == t.GetRevision() && a.GetBlueprint().GetRebalances() == t.GetRebalances() &&
			!slices.ContainsFunc(a.GetHosts(), func(id string) bool { return snap.Cordons[id] != nil })
		switch {
		case t.GetKill() != nil:
			return name + " is still being killed"
		case h.GetTrial() != nil, !h.Matches(t):
			return fmt.Sprintf("the trial of %s has no end: %v", name, h.GetTrial())
		case h.GetProbation() != nil && blocked[name] == "" && m.badAccepted[t.GetDeployment()] < 2:
			return fmt.Sprintf("%s has input, and is still on probation", name)
		case a.GetNext() != nil && does(h.Current()) == works:
			return name + " is still changing its epoch"
		case !served && blocked[name] == "" && does(h.Current()) == works:
			return name + " does not have what it asks for, and there is no reason why"
		}
		if a.GetBlueprint().GetProgram() == nil || a.GetBlueprint().GetProgram().GetArgs()[0] != works {
			continue
		}
		assigned += len(a.GetHosts())
		for i, host := range a.GetHosts() {
			if !slices.ContainsFunc(m.processes(), func(p *process) bool {
				return p.phase == running && p.String() == fmt.Sprintf("%s/%d/%d on %s", name, a.GetEpoch(), i, host)
			}) {
				return fmt.Sprintf("worker %d of %s does not run", i, name)
			}
		}
	}
	if sound := slices.DeleteFunc(m.processes(), func(p *process) bool { return p.does != works }); len(sound) > assigned {
		return fmt.Sprintf("%d workers are assigned, and these run: %v", assigned, sound)
	}
	return ""
}

// checkRest requires that a topology be left with a revision that does not work only if the one before it was no better.
func (m *model) checkRest() {
	snap := m.truth()
	for name, t := range snap.Topologies {
		r := release.Of(t, snap.Histories[name]).Current()
		if does(r) != works && r.GetProof() == release.Unproven && m.badAccepted[t.GetDeployment()] < 2 &&
			snap.Assignment(name).GetBlueprint().GetRevision() == r.GetNumber() {
			m.fail("a bad revision", "%s rests on revision %d, which %s", name, r.GetNumber(), does(r))
		}
	}
}
