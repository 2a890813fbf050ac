package hbase

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/bolt/hbase/internal/remote"
)

// ErrNoTable is in the error for a table that does not exist. Test for it with
// [errors.Is].
var ErrNoTable = remote.ErrNoTable

// A Client writes and reads rows. It is safe for concurrent use, and recovers
// from any outage by itself: there is never a need to open another.
type Client struct {
	cluster *remote.Cluster
	create  *TableSpec
	log     *slog.Logger

	clock   clusterClock
	refusal atomic.Pointer[refusal] // Admit's latest refusal
	scans   atomic.Int64            // the number of scans in progress
}

// Open returns a Client that connects when it is first used, so it fails only
// if cfg is invalid. A nil log discards the client's messages.
func Open(cfg Config, log *slog.Logger) (*Client, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	quorum, _ := parseQuorum(cfg.ZooKeeper) // valid, as just checked
	log = cmp.Or(log, slog.New(slog.DiscardHandler))
	cluster := remote.New(quorum, cfg.znode(), cmp.Or(cfg.Timeout, defaultTimeout), log)
	return &Client{cluster: cluster, create: cfg.Create, log: log}, nil
}

// Close ends the connections, and fails the calls in flight. It returns nil.
func (c *Client) Close() error {
	c.cluster.Close()
	return nil
}

// Tables returns the sorted names of the tables in all namespaces but HBase's
// own, each as "name" or "namespace:name".
func (c *Client) Tables(ctx context.Context) (names []string, err error) {
	err = c.cluster.Retry(ctx, func() error {
		names, err = c.cluster.Tables(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing HBase's tables: %w", err)
	}
	return names, nil
}

// Check validates cfg and makes one call each to ZooKeeper, the master and the
// server of HBase's catalog. It changes nothing, and does not wait for a
// cluster that is starting.
func Check(ctx context.Context, cfg Config) error {
	c, err := Open(cfg, nil)
	if err != nil {
		return err
	}
	defer c.cluster.Close()
	if _, err := c.cluster.Tables(ctx); err != nil {
		return err
	}
	return c.cluster.PingMeta(ctx)
}

const (
	// clockTTL is how long a reading of the cluster's clock is used.
	clockTTL = 10 * time.Minute
	// clockTimeout bounds a reading, so that writes go on while ZooKeeper is silent.
	clockTimeout = 3 * time.Second
)

// A clusterClock extrapolates a reading of the cluster's clock with this host's monotonic clock.
type clusterClock struct {
	mu              sync.Mutex
	reading, readAt time.Time
	next            time.Time // when to read it again
}

// Now returns the cluster's time, which may differ from this host's. It is ZooKeeper's time, or the host's own until
// ZooKeeper has answered.
func (c *Client) Now(ctx context.Context) time.Time {
	k := &c.clock
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().After(k.next) {
		ctx, cancel := context.WithTimeout(ctx, clockTimeout)
		defer cancel()
		reading, err := c.cluster.Time(ctx)
		if err == nil {
			k.reading, k.readAt, k.next = reading, time.Now(), time.Now().Add(clockTTL)
		} else {
			c.log.Debug("cannot read ZooKeeper's clock", "error", err)
			k.next = time.Now().Add(clockTTL / 10)
		}
	}
	if k.reading.IsZero() {
		return time.Now()
	}
	return k.reading.Add(time.Since(k.readAt))
}
