package etcdstate

import (
	"cmp"
	"context"
	"fmt"
)

// WatchForTwin is for the nimbus or the supervisor that registers with the given id and address. It fails when another
// process takes over that id, which it can have only from a copy of the folder, and returns nil when ctx ends.
// It calls watching whenever it sees the entry of its own process. Before the first time, it would miss a twin.
//
// Left alone, two such supervisors would both run the host's workers, and two nimbuses depose each other for ever.
func (m *Mirror) WatchForTwin(ctx context.Context, id, address string, watching func()) error {
	listed := func(snap *Snapshot) (address string, revision int64) {
		return cmp.Or(snap.Hosts[id].GetAddress(), snap.Nimbuses[id].GetAddress()),
			max(snap.modified[hostsDir+id], snap.modified[nimbusesDir+id])
	}
	var own int64 // an entry from before it is an earlier run's, which a restore of etcd may bring back
	var twin string
	_, _ = m.Await(ctx, func(snap *Snapshot) bool {
		if at, revision := listed(snap); at == address {
			own = revision
			watching()
		} else if own > 0 && revision > own {
			twin = at
		}
		return twin != ""
	})
	if twin == "" {
		return nil
	}
	return fmt.Errorf("the process at %s has taken over the id %s, so one of the two folders is a copy of the other: "+
		"start the copy again with an empty Config.Dir", twin, id)
}
