package etcdstate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// probeAgainAfter is how long Current waits for the watch before it requests another progress report. The member of
// etcd that serves the watch may have been slightly behind the quorum.
const probeAgainAfter = 20 * time.Millisecond

// Mirror holds the latest snapshot of a store. While etcd is unreachable, it keeps the last snapshot that it saw.
type Mirror struct {
	store *Store
	brief bool          // as in Snapshot
	probe chan struct{} // makes the watch request a progress report from etcd

	mu      sync.Mutex
	latest  *Snapshot
	changed chan struct{}
	// synced is a revision of etcd up to which latest has every change, or 0 while there is no watch. It is higher than
	// latest.Revision if other applications write to the same etcd.
	synced   int64
	advanced chan struct{} // closed when synced changes
}

// NewMirror returns a mirror that is empty until Run fills it.
func NewMirror(s *Store) *Mirror {
	return &Mirror{store: s, probe: make(chan struct{}, 1), changed: make(chan struct{}), advanced: make(chan struct{})}
}

// NewBriefMirror is like NewMirror, for a supervisor. To save memory, its histories keep only each revision's number,
// state and blobs.
func NewBriefMirror(s *Store) *Mirror {
	m := NewMirror(s)
	m.brief = true
	return m
}

// Latest returns the latest snapshot, or nil if there is none yet, and a channel that is closed when a newer one
// arrives.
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

// Current returns a snapshot that includes every write completed before the call. It asks etcd only for its current
// revision, and fails if etcd has no quorum.
func (m *Mirror) Current(ctx context.Context) (*Snapshot, error) {
	revision, err := m.store.revision(ctx)
	if err != nil {
		return nil, err
	}
	// The timeout is long enough to notice that the watch's member is frozen, and to watch another member.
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
		case <-time.After(probeAgainAfter):
		case <-ctx.Done():
			return nil, m.store.explain(errors.New("it answers, but its latest changes have not arrived: check its members' load"))
		}
	}
}

// Run follows etcd until ctx ends, and then returns nil. It retries after every error.
func (m *Mirror) Run(ctx context.Context, log *slog.Logger) error {
	f := &follower{mirror: m, store: m.store, log: log}
	return keepRetrying(ctx, log, "read the cluster's state", f.follow)
}

// set publishes snap as the latest snapshot, complete up to the revision synced.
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

// keepRetrying calls try repeatedly until ctx ends. It logs each distinct error once, and logs the recovery when try
// calls working.
func keepRetrying(ctx context.Context, log *slog.Logger, job string, try func(ctx context.Context, working func()) error) error {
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
