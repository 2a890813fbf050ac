// Package deadletters reads the dead letters that a topology has stored, whether it runs standalone or on a cluster.
package deadletters

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/rpc/endpoint"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

// InFolder yields the dead letters of the standalone topology with the given name and [topology.DataDir], including
// those that are queued for replay. The topology may be running. If some could not be read, an error comes last.
func InFolder(ctx context.Context, dataDir, name string) iter.Seq2[topology.DeadLetter, error] {
	return func(yield func(topology.DeadLetter, error) bool) {
		dir, err := filepath.Abs(filepath.Join(dataDir, name))
		var folder admin.Folder
		if err == nil {
			folder, err = admin.OpenFolder(dir, "")
		}
		read(ctx, folder, err, name, yield)
	}
}

// OnCluster is like [InFolder] for all hosts of a cluster. nimbus is the address of nimbus and certs is a folder of
// certificates, both in the form that `topo` takes, and either may be empty. Without certs, a nimbus on this machine
// must run as this user, as root, or as a user that the variable TOPO_NIMBUS_USER names.
func OnCluster(ctx context.Context, nimbus, certs, name string) iter.Seq2[topology.DeadLetter, error] {
	return func(yield func(topology.DeadLetter, error) bool) {
		client, err := control.Dial(cmp.Or(nimbus, endpoint.DefaultNimbus), certs, os.Getenv("TOPO_NIMBUS_USER"))
		var store admin.Store
		if err == nil {
			defer client.Close()
			store = client.Letters()
		}
		read(ctx, store, err, name, yield)
	}
}

// read yields the dead letters of store, or openErr if the store could not be opened.
func read(ctx context.Context, store admin.Store, openErr error, name string, yield func(topology.DeadLetter, error) bool) {
	query := &topov1.LetterQuery{Topology: name, Values: true}
	if err := cmp.Or(admin.Check(query), openErr); err != nil {
		yield(topology.DeadLetter{}, err)
		return
	}
	wanted := true
	problems, err := admin.Each(ctx, store, query, func(l *topov1.Letter, value []byte) bool {
		wanted = yield(topology.DeadLetter{
			ID: l.GetId(), Time: l.GetTime().AsTime(), Component: l.GetComponent(), Task: int(l.GetTask()),
			Input: l.GetInput(), Type: l.GetType(), Error: l.GetError(), Value: value,
		}, nil)
		return wanted
	})
	if err = errors.Join(err, problems.Err()); err != nil && wanted {
		yield(topology.DeadLetter{}, err)
	}
}
