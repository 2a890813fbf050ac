package hbase

import (
	"context"
	"sync"
	"time"
)

const (
	// clockLife is how long a reading of the cluster's clock is used.
	clockLife = 10 * time.Minute
	// clockPatience bounds a reading, so that writes go on while ZooKeeper is silent.
	clockPatience = 3 * time.Second
)

// A clusterClock carries a reading of the cluster's clock forward on this host's monotonic one.
type clusterClock struct {
	mu              sync.Mutex
	reading, readAt time.Time
	next            time.Time // when to read it again
}

// Now returns the time as the cluster has it, which is what this host's clock may not tell. It is ZooKeeper's time, or
// the host's own until ZooKeeper has given one.
func (c *Client) Now(ctx context.Context) time.Time {
	k := &c.clock
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().After(k.next) {
		ctx, cancel := context.WithTimeout(ctx, clockPatience)
		defer cancel()
		reading, err := c.cluster.Time(ctx)
		if err == nil {
			k.reading, k.readAt, k.next = reading, time.Now(), time.Now().Add(clockLife)
		} else {
			c.log.Debug("cannot read ZooKeeper's clock", "error", err)
			k.next = time.Now().Add(clockLife / 10)
		}
	}
	if k.reading.IsZero() {
		return time.Now()
	}
	return k.reading.Add(time.Since(k.readAt))
}
