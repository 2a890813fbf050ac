package nimbus

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/deadletter/admin"
)

// openLetters returns the union of a topology's dead letters on all live hosts, wherever the topology runs now. It
// reports a lost host as missing if that host has ever had one of the topology's workers. A cordoned host is not
// reported, because its drain has moved or given up its dead letters. Nor is a host whose dead letters another host has
// recovered from the checkpoint store.
func (s *server) openLetters(ctx context.Context, topology string) (admin.Store, error) {
	snap, err := s.readName(ctx, topology)
	if err != nil {
		return nil, err
	}
	if snap.Topologies[topology] == nil && snap.Pins[topology] == nil {
		return nil, status.Errorf(codes.NotFound,
			"this cluster has never run a topology %q: `topo list` shows those that it runs", topology)
	}
	union := admin.Union{Hosts: map[string]admin.Store{}, Lost: map[string]string{}}
	union.Deployment = snap.Topologies[topology].GetDeployment()
	for _, host := range distinct(slices.Concat(snap.Pins[topology].GetHosts(), snap.Assignment(topology).GetHosts())) {
		if snap.Hosts[host] == nil && snap.Cordons[host] == nil {
			union.Lost[host] = fmt.Sprintf("supervisor %s is lost: start it again on its folder; "+
				"if it is gone for good, `topo nodes drain %[1]s --leave-dead-letters` gives up its dead letters", host)
		}
	}
	for id := range snap.Hosts {
		union.Hosts[id] = admin.Remote(s.supervisor(snap, id), func(err error) error { return err })
	}
	return union, nil
}
