package liveness

import (
	"maps"
	"slices"

	"github.com/topo/topo/internal/cluster/etcdstate"
)

const (
	// maxWorkersProbed bounds the connections of one probe. Any one worker that answers is enough.
	maxWorkersProbed = 8
	// maxWitnesses is how many other hosts probe a suspect.
	maxWitnesses = 4
)

// Addresses returns what to probe on a live host: its supervisor, and workers, which outlast a supervisor's restart.
func Addresses(snap *etcdstate.Snapshot, host string) []string {
	addresses := []string{snap.Hosts[host].GetAddress()}
	for name, a := range snap.Assignments {
		for i, id := range a.GetHosts() {
			if id != host {
				continue
			}
			notice := snap.NoticeIn(name, a, i)
			if notice.GetAddress() != "" && notice.GetEnd() == nil && !slices.Contains(addresses, notice.GetAddress()) {
				addresses = append(addresses, notice.GetAddress())
			}
			if len(addresses) > maxWorkersProbed {
				return addresses
			}
		}
	}
	return addresses
}

// Witnesses returns the live hosts that are to probe a suspect. Those whose workers exchange tuples with it come first:
// if they reach it, its topologies flow, whatever nimbus can see.
func Witnesses(snap *etcdstate.Snapshot, suspect string) (witnesses []string) {
	var peers []string
	for _, a := range snap.Assignments {
		if slices.Contains(a.GetHosts(), suspect) {
			peers = append(peers, a.GetHosts()...)
		}
	}
	for _, id := range slices.AppendSeq(peers, maps.Keys(snap.Hosts)) {
		if id != suspect && snap.Hosts[id] != nil && len(witnesses) < maxWitnesses && !slices.Contains(witnesses, id) {
			witnesses = append(witnesses, id)
		}
	}
	return witnesses
}

// Agreed reports whether the witnesses confirm a death. None may have reached the suspect, and at least half must have
// answered: otherwise it is more likely nimbus and etcd that are cut off.
func Agreed(asked, unreachable, reachable int) bool {
	return asked > 0 && reachable == 0 && 2*unreachable >= asked
}
