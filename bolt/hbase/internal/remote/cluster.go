// Package remote talks to an HBase cluster: it finds servers and regions,
// keeps connections, and makes single calls.
//
// It uses gohbase's protocol types but not its client. That client retries on goroutines of its own, with a back-off
// that has no ceiling, and tells its caller only that the deadline has passed. It hangs for good after repeated
// connection drops, ServerNotRunningYetException or a silent server, and its goroutines outlive Close. Its connections
// report why they failed only to logrus's global logger, which a library must leave alone.
//
// Here nothing retries in the background. Every call ends in bounded time with
// its real cause, and a failure drops whatever cached fact led to it: the
// connection, the table's layout, the server's address. So the next try starts
// from the present state, and [Cluster.Retry] is the only retry loop.
package remote

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/topo/topo/internal/base/wait"
)

var errClosed = errors.New("the HBase client is closed")

// A Cluster is a handle on one HBase cluster, safe for concurrent use.
type Cluster struct {
	quorum  []string // ZooKeeper's servers, each host:port
	znode   string
	timeout time.Duration
	log     *slog.Logger

	// life ends at Close. Look-ups and connections are shared among callers,
	// so they run under it and not under any one caller's context.
	life context.Context
	end  context.CancelCauseFunc

	locking chan struct{} // held by the one caller that holds or is requesting the lock in ZooKeeper

	addrs   cache[string] // by the name of the znode that gives the address
	conns   cache[conn]   // by service and address
	layouts cache[Layout] // by table
}

// New returns a Cluster that connects when it is first used. The timeout
// bounds each wait for a server, and the time for which Retry tries.
func New(quorum []string, znode string, timeout time.Duration, log *slog.Logger) *Cluster {
	c := &Cluster{quorum: quorum, znode: znode, timeout: timeout, log: log, locking: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// Close ends all connections, and with them the calls in flight.
func (c *Cluster) Close() { c.end(errClosed) }

// Retry calls try until its error is not transient or the timeout is over, and
// returns the last error.
func (c *Cluster) Retry(ctx context.Context, try func() error) error {
	backoff := wait.Backoff{First: 20 * time.Millisecond, Max: 500 * time.Millisecond, Jitter: 0.3}
	for start, tries := time.Now(), 1; ; tries++ {
		err := try()
		if !IsTransient(err) || time.Since(start) >= c.timeout {
			return err
		}
		c.log.Debug("trying HBase again", "error", err)
		if !wait.Sleep(ctx, backoff.Delay(tries)) {
			return ctx.Err()
		}
	}
}

// send makes one call to the server at addr.
func (c *Cluster) send(ctx context.Context, service, addr string, r *request) error {
	key := service + " " + addr
	for {
		conn, err := c.conns.get(ctx, key, func() (*conn, error) {
			return dial(c.life, addr, service, c.timeout, c.log)
		})
		if err != nil {
			return c.unlessClosed(err)
		}
		// Servers close idle connections, which is no failure of this call.
		if conn.life.Err() != nil && conn.answered.Load() {
			c.conns.forget(key, conn)
			continue
		}
		err = conn.call(ctx, r)
		if conn.life.Err() != nil {
			c.conns.forget(key, conn)
		}
		return c.unlessClosed(err)
	}
}

// unlessClosed replaces an error after Close with errClosed, so that it is not mistaken for an outage.
func (c *Cluster) unlessClosed(err error) error {
	if err != nil && c.life.Err() != nil {
		return errClosed
	}
	return err
}

// withServer calls do with the address in the named znode, and forgets that address if the server seems to have gone.
func (c *Cluster) withServer(ctx context.Context, name string, do func(addr string) error) error {
	addr, err := c.addrs.get(ctx, name, func() (*string, error) {
		addr, err := c.locate(c.life, name)
		return &addr, err
	})
	if err != nil && name == metaNode {
		err = downError{err}
	}
	if err != nil {
		return c.unlessClosed(err)
	}
	if err = do(*addr); IsTransient(err) {
		c.addrs.forget(name, addr)
		if name == metaNode && !isBusy(err) {
			return downError{err}
		}
	}
	return err
}

// A cache caches values that are slow to fetch. Its zero value is ready.
type cache[V any] struct {
	values  sync.Map // string to *V
	flights singleflight.Group
}

// get returns the value for key. Concurrent callers share one fetch, which continues if they give up. Errors are not
// cached.
func (m *cache[V]) get(ctx context.Context, key string, fetch func() (*V, error)) (*V, error) {
	if v, ok := m.values.Load(key); ok {
		return v.(*V), nil
	}
	flight := m.flights.DoChan(key, func() (any, error) {
		if v, ok := m.values.Load(key); ok {
			return v, nil
		}
		v, err := fetch()
		if err == nil {
			m.values.Store(key, v)
		}
		return v, err
	})
	select {
	case r := <-flight:
		return r.Val.(*V), r.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// forget drops v, unless a newer value has already replaced it.
func (m *cache[V]) forget(key string, v *V) { m.values.CompareAndDelete(key, v) }
