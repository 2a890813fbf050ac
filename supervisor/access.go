package supervisor

// This file limits what other users of the machine can reach of a supervisor, apart from its port.

import (
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// privateFolders returns the folders in Config.Dir, besides blobs, to close to other users. Workers that run as other
// users must be able to enter topologies/ and workers/, and users.go then protects the contents.
func privateFolders(cfg Config) []string {
	if len(cfg.WorkerUsers) > 0 {
		return []string{"logs", historyFolder}
	}
	return []string{"logs", historyFolder, "topologies", "workers"}
}

// workersTrust returns the trust for the control socket, which has no TLS and accepts the users that workers run as.
func (s *supervisor) workersTrust() *endpoint.Trust {
	users := new(privatepb.LocalUsers)
	for _, a := range s.users {
		users.Ids = append(users.Ids, uint32(a.uid))
	}
	return endpoint.NewTrust(pki.Supervisor, nil, users)
}
