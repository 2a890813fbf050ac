package etcdstate

import (
	"cmp"
	"context"
	"fmt"
)

// WatchForDuplicate watches the registration of the nimbus or supervisor that has the given id and address. It returns
// an error when another process registers under that id, which means that one of their folders is a copy of the other.
// It returns nil when ctx ends. It calls watching whenever it sees this process's own registration, and cannot detect a
// duplicate before the first such call.
//
// Without this check, two such supervisors would both run the host's workers, and two such nimbuses would depose each
// other for ever.
func (m *Mirror) WatchForDuplicate(ctx context.Context, id, address string, watching func()) error {
	// own is the revision of this process's registration. An older entry belongs to an earlier run, and a restore of
	// etcd may bring it back.
	var own int64
	var duplicate string
	_, _ = m.Await(ctx, func(snap *Snapshot) bool {
		at := cmp.Or(snap.Hosts[id].GetAddress(), snap.Nimbuses[id].GetAddress())
		if revision := max(snap.modified[hostsDir+id], snap.modified[nimbusesDir+id]); at == address {
			own = revision
			watching()
		} else if own > 0 && revision > own {
			duplicate = at
		}
		return duplicate != ""
	})
	if duplicate == "" {
		return nil
	}
	return fmt.Errorf("the process at %s has taken over the id %s, so one of the two folders is a copy of the other: "+
		"start the copy again with an empty Config.Dir", duplicate, id)
}
