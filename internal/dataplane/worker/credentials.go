package worker

import (
	"cmp"
	"errors"

	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// firstTrust returns whom the worker trusts, from the credentials or the local users in its first orders.
func firstTrust(orders *privatepb.Orders) (*endpoint.Trust, error) {
	given := orders.GetCredentials()
	if given == nil {
		return endpoint.NewTrust(pki.Worker, nil, localUsers(orders)), nil
	}
	creds, err := pki.ParseWorker(given.GetAuthorities(), given.GetIdentity())
	return endpoint.NewTrust(pki.Worker, creds, nil), err
}

// localUsers returns the cluster's users from the orders, or everyone if the supervisor names none.
func localUsers(orders *privatepb.Orders) *privatepb.LocalUsers {
	return cmp.Or(orders.GetLocalUsers(), &privatepb.LocalUsers{Everyone: true})
}

// renewTrust updates trust from later orders. After an error the worker must exit, so that its supervisor restarts it.
func renewTrust(trust *endpoint.Trust, orders *privatepb.Orders) error {
	creds := trust.Credentials()
	switch given := orders.GetCredentials(); {
	case (given == nil) != (creds == nil):
		return errors.New("its supervisor has turned TLS on or off, which takes a new start of the worker")
	case given == nil:
		trust.SetUsers(localUsers(orders))
		return nil
	default:
		return creds.Replace(given.GetAuthorities(), given.GetIdentity())
	}
}
