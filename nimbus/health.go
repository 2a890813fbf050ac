package nimbus

import (
	"context"
	"errors"

	"github.com/topo/topo/internal/cluster/daemon"
)

// answerProbes serves Config.Health until ctx ends. A standby is as ready as the leader.
func (s *server) answerProbes(ctx context.Context, cfg Config) error {
	return daemon.ServeHealth(ctx, daemon.Health{
		Listen: cfg.Health, AllowRemote: cfg.Insecure, Credentials: s.trust.Credentials(), Log: s.log,
		Ready: []daemon.Check{
			{Name: "etcd", Test: s.store.Ping},
			{Name: "space", Test: s.store.CheckSpace},
			{Name: "leader", Test: func(context.Context) error {
				if snap, _ := s.mirror.Latest(); snap == nil || !s.hasLeader(snap) {
					return errors.New("no nimbus has been elected")
				}
				return nil
			}},
		},
	})
}
