// Package daemon holds what nimbus and a supervisor have in common: the steps of their start-up, and their health
// endpoints.
//
// Its errors name the fields of nimbus.Config and supervisor.Config, which have the same names in both.
package daemon

import (
	"path/filepath"
	"time"

	"google.golang.org/grpc"

	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/home"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
)

// Config holds the settings that both daemons have. See nimbus.Config for their meanings.
type Config struct {
	Role pki.Role
	// Name is how errors refer to the daemon, such as "a supervisor".
	Name string
	// Private lists the folders in Dir, besides blobs, that are closed to other users.
	Private []string

	Etcd, AllowUsers                          []string
	EtcdPrefix, Dir, Listen, Advertise, Certs string
	Insecure                                  bool
}

// Daemon holds the resources of a running daemon, until Close.
type Daemon struct {
	*home.Home
	// ID is the identity that is stored in the daemon's folder.
	ID       string
	Trust    *endpoint.Trust
	Listener *endpoint.Listener
	Store    *etcdstate.Store
	Blobs    *depot.Depot
}

// Open loads the certificates, locks the folder, takes the API's port and creates a client of etcd. It does not wait
// for etcd to answer.
func Open(cfg Config) (_ *Daemon, err error) {
	creds, err := pki.Load(cfg.Certs, cfg.Role)
	if err != nil {
		return nil, advice.Errorf("%s: %w", advice.Certs, err)
	}
	etcdOptions, err := endpoint.Etcd(cfg.Etcd, cfg.Certs, cfg.Insecure)
	if err != nil {
		return nil, err
	}
	d := &Daemon{}
	if d.Trust, err = endpoint.DaemonTrust(cfg.Role, creds, cfg.AllowUsers); err != nil {
		return nil, err
	}
	if d.Home, err = home.Claim(cfg.Name, cfg.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if err := d.MakePrivate(append(cfg.Private, "blobs")...); err != nil {
		return nil, err
	}
	if d.Listener, err = endpoint.Listen(advice.Listen, cfg.Listen, cfg.Advertise, cfg.Insecure || creds != nil); err != nil {
		return nil, err
	}
	if d.ID, err = d.Home.ID(); err != nil {
		return nil, err
	}
	dialNimbus := func(addr string) (*grpc.ClientConn, error) { return endpoint.Dial(addr, d.Trust, pki.Nimbus) }
	if d.Blobs, err = depot.Open(filepath.Join(d.Dir, "blobs"), dialNimbus); err != nil {
		return nil, err
	}
	d.Store, err = etcdstate.Open(cfg.Etcd, cfg.EtcdPrefix, append(etcdOptions, endpoint.PlainEtcd(cfg.Etcd, d.Trust)...)...)
	return d, err
}

// CheckDuration refuses a setting that is negative, or so short that it must be a number without its unit.
func CheckDuration(setting advice.Setting, d time.Duration) error {
	switch {
	case d < 0:
		return advice.Errorf("%s cannot be negative", setting)
	case d > 0 && d < time.Millisecond:
		return advice.Errorf("%s is only %v: check its unit", setting, d)
	}
	return nil
}

// Close releases whatever Open has acquired.
func (d *Daemon) Close() {
	if d.Store != nil {
		d.Store.Close()
	}
	if d.Listener != nil {
		_ = d.Listener.Close() // the gRPC server has usually closed it already
	}
	d.Home.Close()
}
