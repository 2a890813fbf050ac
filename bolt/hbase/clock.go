package hbase

import (
	"context"
	"sync"
	"time"
)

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
