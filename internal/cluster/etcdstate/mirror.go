package etcdstate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// askAgainAfter is how long Current waits for the watch before it has that probed again. The watch's member of etcd may
// have been a little behind the quorum.
const askAgainAfter = 20 * time.Millisecond

// Mirror holds the latest snapshot of a store. While etcd is away it keeps the last that it saw.
type Mirror struct {
	store *Store
	brief bool          // as in Snapshot
	probe chan struct{} // has the watch ask etcd how far it has come

	mu      sync.Mutex
	latest  *Snapshot
	changed chan struct{}
	// synced is a revision of etcd up to which latest has every change, or 0 while there is no watch. It is beyond
	// latest.Revision if others write to the same etcd.
	synced   int64
	advanced chan struct{} // closed when synced changes
}

// NewMirror returns a mirror that is empty until Run fills it.
func NewMirror(s *Store) *Mirror {
	return &Mirror{store: s, probe: make(chan struct{}, 1), changed: make(chan struct{}), advanced: make(chan struct{})}
}

// NewBriefMirror is NewMirror for a supervisor. Its histories have only each revision's number, state and blobs.
func NewBriefMirror(s *Store) *Mirror {
	m := NewMirror(s)
	m.brief = true
	return m
}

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

// Loop calls step with the latest snapshot until ctx ends: once there is a first snapshot, then after every change, after
// every value from wake, which may be nil, and after the delay that step has returned, if that is positive.
func (m *Mirror) Loop(ctx context.Context, wake <-chan struct{}, step func(*Snapshot) (again time.Duration)) {
	for ctx.Err() == nil {
		snap, changed := m.Latest()
		var timer <-chan time.Time
		if snap != nil {
			if again := step(snap); again > 0 {
				timer = time.After(again)
			}
		}
		select {
		case <-changed:
		case <-wake:
		case <-timer:
		case <-ctx.Done():
		}
	}
}

// Current returns a snapshot that has every write that was done before the call. It costs etcd one read of no value, and
// fails unless that has a quorum.
func (m *Mirror) Current(ctx context.Context) (*Snapshot, error) {
	revision, err := m.store.revision(ctx)
	if err != nil {
		return nil, err
	}
	// That is long enough to notice that the watch's member is frozen, and to watch another.
	ctx, cancel := context.WithTimeout(ctx, silenceLimit+callTimeout)
	defer cancel()
	for {
		m.mu.Lock()
		snap, synced, advanced := m.latest, m.synced, m.advanced
		m.mu.Unlock()
		if synced >= revision {
			return snap, nil
		}
		wait.Wake(m.probe)
		select {
		case <-advanced:
		case <-time.After(askAgainAfter):
		case <-ctx.Done():
			return nil, m.store.explain(errors.New("it answers, but its latest changes have not arrived: check its members' load"))
		}
	}
}

// Run follows etcd until ctx ends, and then returns nil. It rides out every error.
func (m *Mirror) Run(ctx context.Context, log *slog.Logger) error {
	f := &follower{mirror: m, store: m.store, log: log}
	return persist(ctx, log, "read the cluster's state", f.follow)
}

// set makes snap the latest, and notes how far it is synced.
func (m *Mirror) set(snap *Snapshot, synced int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if snap != m.latest {
		close(m.changed)
		m.latest, m.changed = snap, make(chan struct{})
	}
	if synced != m.synced {
		close(m.advanced)
		m.synced, m.advanced = synced, make(chan struct{})
	}
}

// persist calls try again and again, until ctx ends. It logs an outage once, and its end when try calls working.
func persist(ctx context.Context, log *slog.Logger, job string, try func(ctx context.Context, working func()) error) error {
	var logged string
	working := func() {
		if logged != "" {
			log.Info("able to " + job + " again")
		}
		logged = ""
	}
	for {
		if err := try(ctx, working); err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			log.Warn("cannot "+job+"; will keep trying", "error", err)
		}
		if !wait.Sleep(ctx, retryDelay) {
			return nil
		}
	}
}
