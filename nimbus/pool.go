package nimbus

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// pruneEvery limits how often the pool is compared with the snapshot, however often that changes.
	pruneEvery = 500 * time.Millisecond
	// maxConnectionAge bounds how long a connection is used with certificates that may since have been renewed or
	// revoked.
	maxConnectionAge = time.Hour
)

// peer is a supervisor or a worker that nimbus calls.
type peer struct {
	address string
	role    pki.Role
	// lease distinguishes one run of a supervisor from the next. A connection to a host that has rebooted looks healthy
	// until it is used.
	lease etcdstate.Lease
}

func supervisorOf(snap *etcdstate.Snapshot, host string) peer {
	return peer{snap.Hosts[host].GetAddress(), pki.Supervisor, snap.HostLease(host)}
}

func workerAt(address string) peer { return peer{address: address, role: pki.Worker} }

// pool keeps one connection to each peer. It is safe for concurrent use.
type pool struct {
	trust *endpoint.Trust

	mu    sync.Mutex
	conns map[peer]*pooledConn
}

// pooledConn is a reference-counted connection. It is closed once it has left the pool and its last user has released
// it.
type pooledConn struct {
	*grpc.ClientConn
	dialled time.Time
	users   int // counting the pool itself
}

func newPool(trust *endpoint.Trust) *pool { return &pool{trust: trust, conns: map[peer]*pooledConn{}} }

// get returns a connection, and a function to call once when it is no longer used.
//
// A connection that has failed to connect is replaced. It would otherwise fail every call until gRPC's back-off ends,
// which can take minutes, and so hide a peer that is back.
func (p *pool) get(to peer) (*grpc.ClientConn, func(), error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.conns[to]
	if c == nil || c.GetState() == connectivity.TransientFailure || time.Since(c.dialled) > maxConnectionAge {
		p.remove(to)
		conn, err := endpoint.Dial(to.address, p.trust, to.role)
		if err != nil {
			return nil, nil, err
		}
		c = &pooledConn{ClientConn: conn, dialled: time.Now(), users: 1}
		p.conns[to] = c
	}
	c.users++
	return c.ClientConn, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.release()
	}, nil
}

// peerConn is a client connection to one peer. Each call on it borrows the pool's connection for as long as it lasts.
type peerConn struct {
	pool *pool
	to   peer
}

// Invoke implements grpc.ClientConnInterface.
func (c peerConn) Invoke(ctx context.Context, method string, req, reply any, opts ...grpc.CallOption) error {
	conn, release, err := c.pool.get(c.to)
	if err != nil {
		return err
	}
	defer release()
	return conn.Invoke(ctx, method, req, reply, opts...)
}

// NewStream implements grpc.ClientConnInterface.
func (c peerConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string,
	opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	conn, release, err := c.pool.get(c.to)
	if err != nil {
		return nil, err
	}
	release = sync.OnceFunc(release)
	stream, err := conn.NewStream(ctx, desc, method, append(slices.Clip(opts), grpc.OnFinish(func(error) { release() }))...)
	if err != nil {
		release()
	}
	return stream, err
}

// supervisor returns a connection to the supervisor that runs on host in snap.
func (s *server) supervisor(snap *etcdstate.Snapshot, host string) peerConn {
	return peerConn{s.pool, supervisorOf(snap, host)}
}

// worker returns a client of the worker that listens at address.
func (s *server) worker(address string) privatepb.MeshClient {
	return privatepb.NewMeshClient(peerConn{s.pool, workerAt(address)})
}

// drop makes the next call to the peer use a new connection.
func (p *pool) drop(to peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(to)
}

// keepOnly drops the connections to all peers that are not wanted. Calls in progress are not affected.
func (p *pool) keepOnly(wanted map[peer]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for to := range p.conns {
		if !wanted[to] {
			p.remove(to)
		}
	}
}

// remove takes a connection out of the pool. The caller holds mu, as does the caller of release.
func (p *pool) remove(to peer) {
	if c := p.conns[to]; c != nil {
		delete(p.conns, to)
		c.release()
	}
}

func (c *pooledConn) release() {
	c.users--
	if c.users == 0 {
		_ = c.Close() // it fails only if closed twice
	}
}

// prunePool closes the connections to hosts that have gone and to workers that need no fencing, until ctx ends.
func (s *server) prunePool(ctx context.Context) {
	s.mirror.Loop(ctx, nil, func(snap *etcdstate.Snapshot) time.Duration {
		wanted := map[peer]bool{}
		for host := range snap.Hosts {
			wanted[supervisorOf(snap, host)] = true
		}
		for _, o := range unsupervised(snap) {
			wanted[workerAt(o.GetAddress())] = true
		}
		s.pool.keepOnly(wanted)
		wait.Sleep(ctx, pruneEvery)
		return time.Minute // a call may add a peer that no snapshot wants
	})
}

// fanOut calls all the given hosts that are live, concurrently, and returns the errors by host.
func (s *server) fanOut(snap *etcdstate.Snapshot, hosts []string, call func(host string, conn peerConn) error) map[string]error {
	var mu sync.Mutex
	var calls sync.WaitGroup
	failures := map[string]error{}
	for _, host := range distinct(hosts) {
		if snap.Hosts[host] == nil {
			continue
		}
		calls.Go(func() {
			if err := call(host, s.supervisor(snap, host)); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[host] = err
			}
		})
	}
	calls.Wait()
	return failures
}
