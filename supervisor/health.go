package supervisor

import (
	"context"
	"errors"

	"github.com/topo/topo/internal/cluster/daemon"
)

// answerProbes serves Config.Health until ctx ends. The health of the workers is not included: `topo status` reports
// that.
func (s *supervisor) answerProbes(ctx context.Context) error {
	return daemon.ServeHealth(ctx, daemon.Health{
		Listen: s.cfg.Health, AllowRemote: s.cfg.Insecure, Credentials: s.creds, Log: s.log,
		Ready: []daemon.Check{
			{Name: "etcd", Test: s.store.Ping},
			{Name: "disk", Test: s.checkDisk},
			{Name: "registered", Test: func(context.Context) error {
				if snap, _ := s.mirror.Latest(); snap == nil || snap.Hosts[s.host.GetId()] == nil {
					return errors.New("this host is not among the cluster's live hosts")
				}
				return nil
			}},
		},
	})
}
