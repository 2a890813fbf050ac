package worker

import (
	"errors"

	"github.com/topo/topo/internal/pki"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// firstCredentials returns those in a worker's first orders, or nil in a cluster without TLS.
func firstCredentials(orders *topov1.Orders) (*pki.Credentials, error) {
	given := orders.GetCredentials()
	if given == nil {
		return nil, nil
	}
	return pki.ParseWorker(given.GetAuthorities(), given.GetIdentity())
}

// renewCredentials takes those in later orders. After an error the worker must end, for its supervisor to start anew.
func renewCredentials(creds *pki.Credentials, orders *topov1.Orders) error {
	switch given := orders.GetCredentials(); {
	case (given == nil) != (creds == nil):
		return errors.New("its supervisor has turned TLS on or off, which takes a new start of the worker")
	case given == nil:
		return nil
	default:
		return creds.Replace(given.GetAuthorities(), given.GetIdentity())
	}
}
