package liveness

import (
	"maps"
	"slices"

	"github.com/topo/topo/internal/cluster/etcdstate"
)

const (
	// maxWorkersProbed bounds the connections of one probe. A single worker that answers proves the host alive.
	maxWorkersProbed = 8
	// maxProbers is how many other hosts probe a suspect.
	maxProbers = 4
)

// Addresses returns the addresses to probe on a live host: its supervisor's, and some of its workers', because workers
// keep running while a supervisor restarts.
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

// Probers returns the live hosts that should probe a suspect. Hosts whose workers exchange tuples with the suspect come
// first: if they reach it, its topologies still work, even if nimbus cannot reach it.
func Probers(snap *etcdstate.Snapshot, suspect string) (probers []string) {
	var peers []string
	for _, a := range snap.Assignments {
		if slices.Contains(a.GetHosts(), suspect) {
			peers = append(peers, a.GetHosts()...)
		}
	}
	for _, id := range slices.AppendSeq(peers, maps.Keys(snap.Hosts)) {
		if id != suspect && snap.Hosts[id] != nil && len(probers) < maxProbers && !slices.Contains(probers, id) {
			probers = append(probers, id)
		}
	}
	return probers
}

// Confirmed reports whether the probers confirm that a host is dead. No prober may have reached it, and at least half
// must have answered. With fewer answers, it is more likely that nimbus and etcd are the ones cut off.
func Confirmed(asked, unreachable, reachable int) bool {
	return asked > 0 && reachable == 0 && 2*unreachable >= asked
}
