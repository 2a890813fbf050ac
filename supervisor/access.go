package supervisor

// What the machine's other users can reach of a supervisor, besides its port.

import (
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// privateFolders returns the folders in Config.Dir that no other user needs. Workers of other users must pass through
// two of them, and users.go then guards what is below.
func privateFolders(cfg Config) []string {
	if len(cfg.WorkerUsers) > 0 {
		return []string{"logs", historyFolder}
	}
	return []string{"logs", historyFolder, "topologies", "workers"}
}

// workersTrust is that of the control socket, which has no TLS and accepts the users that workers run as.
func (s *supervisor) workersTrust() *endpoint.Trust {
	users := new(privatepb.LocalUsers)
	for _, a := range s.users {
		users.Ids = append(users.Ids, uint32(a.uid))
	}
	return endpoint.NewTrust(pki.Supervisor, nil, users)
}
