package state

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/stored"
	"github.com/topo/topo/internal/wait"
)

const (
	// resyncEvery bounds the life of a watch. One that resumes on an etcd restored from a backup would miss what the
	// restore undid.
	resyncEvery = time.Minute
	// probeEvery is how often a watch is asked for a sign of life. After twice that without one it is made anew, most
	// likely on another member: one that is frozen or cut off would otherwise hide a failover.
	probeEvery = 1500 * time.Millisecond
)

// Mirror holds the latest snapshot of a store. While etcd is away it keeps the last that it saw.
type Mirror struct {
	store *Store

	mu      sync.Mutex
	latest  *Snapshot
	changed chan struct{}
}

// NewMirror returns a mirror that is empty until Run fills it.
func NewMirror(s *Store) *Mirror { return &Mirror{store: s, changed: make(chan struct{})} }

// Latest returns the latest snapshot, which is nil before the first, and a channel that is closed at the next.
func (m *Mirror) Latest() (*Snapshot, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest, m.changed
}

// Await returns the first snapshot that it sees for which ok is true.
func (m *Mirror) Await(ctx context.Context, ok func(*Snapshot) bool) (*Snapshot, error) {
	for {
		snap, changed := m.Latest()
		if snap != nil && ok(snap) {
			return snap, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Run follows etcd until ctx ends. It rides out every error but [stored.ErrNewerVersion].
func (m *Mirror) Run(ctx context.Context, log *slog.Logger) error {
	return persist(ctx, log, "read the cluster's state", m.follow)
}

// follow reads everything and then applies changes, until its watch ends.
func (m *Mirror) follow(ctx context.Context, working func()) error {
	snap, err := m.store.Read(ctx)
	if err != nil {
		return err
	}
	m.set(snap)
	working()

	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), resyncEvery)
	defer cancel()
	silence := time.AfterFunc(2*probeEvery, cancel)
	defer silence.Stop()
	probes := time.NewTicker(probeEvery)
	defer probes.Stop()

	// It starts at the revision that it has, because etcd answers no probe for a watch that starts in the future.
	watch := m.store.client.Watch(ctx, m.store.prefix, clientv3.WithPrefix(), clientv3.WithRev(snap.Revision))
	for {
		select {
		case <-probes.C:
			_ = m.store.client.RequestProgress(ctx) // its failure is silence too
		case resp, open := <-watch:
			if !open || ctx.Err() != nil {
				return nil
			}
			if err := resp.Err(); err != nil {
				return m.store.explain(err)
			}
			silence.Reset(2 * probeEvery)
			if snap, err = m.advance(snap, resp.Events); err != nil {
				return err
			}
		}
	}
}

// advance makes the snapshot that follows from old and the events the latest, and returns it.
func (m *Mirror) advance(old *Snapshot, events []*clientv3.Event) (*Snapshot, error) {
	events = slices.DeleteFunc(events, func(ev *clientv3.Event) bool { return ev.Kv.ModRevision <= old.Revision })
	if len(events) == 0 {
		return old, nil
	}
	snap := old.clone()
	for _, ev := range events {
		snap.Revision = ev.Kv.ModRevision
		e := entry{string(ev.Kv.Key), ev.Kv.Value, ev.Kv.ModRevision, ev.Type == clientv3.EventTypeDelete, Lease(ev.Kv.Lease)}
		if err := m.store.apply(snap, e); err != nil {
			return nil, err
		}
	}
	m.set(snap)
	return snap, nil
}

func (m *Mirror) set(snap *Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = snap
	close(m.changed)
	m.changed = make(chan struct{})
}

// persist calls try again and again, until ctx ends or it meets a newer release's value. It logs an outage once,
// and its end when try calls working.
func persist(ctx context.Context, log *slog.Logger, job string, try func(ctx context.Context, working func()) error) error {
	var logged string
	working := func() {
		if logged != "" {
			log.Info("able to " + job + " again")
		}
		logged = ""
	}
	for {
		switch err := try(ctx, working); {
		case errors.Is(err, stored.ErrNewerVersion):
			return err
		case err != nil && ctx.Err() == nil && err.Error() != logged:
			logged = err.Error()
			log.Warn("cannot "+job+"; will keep trying", "error", err)
		}
		if !wait.Sleep(ctx, retryDelay) {
			return nil
		}
	}
}
