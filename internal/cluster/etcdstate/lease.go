package etcdstate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// leaseTime is how long a supervisor or a nimbus stays listed after its last sign of life.
	leaseTime = 5 * time.Second
	// renewEvery is the time between two renewals of a lease.
	renewEvery = 500 * time.Millisecond
	// quickCall is the timeout of a call that is retried. The retry goes to another member of etcd.
	quickCall = 400 * time.Millisecond
)

var (
	errLeaseLost = errors.New("the lease in etcd ran out")

	// ErrRestarting is a cause with which to cancel Register's context. The host then stays listed until its lease runs
	// out, so a supervisor that restarts quickly is never seen as absent.
	ErrRestarting = errors.New("the supervisor may be back soon")
)

// Lease is the id of a lease in etcd, or 0 for none.
type Lease int64

func (l Lease) option() clientv3.OpOption { return clientv3.WithLease(clientv3.LeaseID(l)) }

// LeaderLease returns the lease of the leader's key.
func (s *Snapshot) LeaderLease() Lease { return s.leases[leaderKey] }

// HostLease returns the lease of a live host's key.
func (s *Snapshot) HostLease(id string) Lease { return s.leases[hostsDir+id] }

// Unrenewed returns how long ago another daemon last renewed its lease, rounded down to whole seconds.
func (s *Store) Unrenewed(ctx context.Context, lease Lease) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	resp, err := s.client.TimeToLive(ctx, clientv3.LeaseID(lease))
	if err != nil {
		return 0, s.explain(err)
	}
	if resp.TTL < 0 { // it has ended
		return leaseTime, nil
	}
	return time.Duration(max(0, resp.GrantedTTL-resp.TTL-1)) * time.Second, nil
}

// Revoke ends another daemon's lease, which deletes its key. If that daemon is alive after all, it takes a new lease.
func (s *Store) Revoke(ctx context.Context, lease Lease) (err error) {
	for _, timeout := range []time.Duration{quickCall, quickCall, callTimeout} {
		call, cancel := context.WithTimeout(ctx, timeout)
		_, err = s.client.Revoke(call, clientv3.LeaseID(lease))
		cancel()
		if err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil
		}
	}
	return s.explain(err)
}

// NewID returns a random id for a cluster or a deployment.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// Register lists h among the live hosts until ctx ends, and lists it again whenever its lease is lost. It calls
// registered after each write. A value from updates, which may be nil, replaces h.
func (m *Mirror) Register(ctx context.Context, log *slog.Logger, h *topov1.Host, updates <-chan *topov1.Host,
	registered func(),
) error {
	return keepRegistered(ctx, m, log, "register this host", hostsDir+h.GetId(), h, updates, registered)
}

// RegisterNimbus lists self among the live nimbuses until ctx ends, and lists it again whenever its lease is lost.
func (m *Mirror) RegisterNimbus(ctx context.Context, log *slog.Logger, self *topov1.Leader) error {
	return keepRegistered(ctx, m, log, "register this nimbus", nimbusesDir+self.GetId(), self, nil, func() {})
}

// keepRegistered stores m under a lease at key until ctx ends, replacing it with each value from updates. It writes the
// key again if the key is damaged or deleted, and calls registered after each write.
func keepRegistered[M proto.Message](ctx context.Context, mirror *Mirror, log *slog.Logger, job, key string, m M, updates <-chan M,
	registered func(),
) error {
	return keepRetrying(ctx, log, job, func(ctx context.Context, working func()) error {
		return mirror.store.withLease(ctx, func(ctx context.Context, lease Lease) error {
			for {
				t := txn{store: mirror.store}
				t.put(key, m, lease.option())
				written, err := t.commit(ctx)
				if err != nil {
					return err
				}
				working()
				registered()
				m = nextValue(ctx, mirror, key, written, m, updates)
				if ctx.Err() != nil {
					return errLeaseLost
				}
			}
		})
	})
}

// Campaign stands for election until ctx ends. Each time it wins, it calls lead with a context that ends with the term.
// A standby holds a lease too, so that it can take over at once and knows how long it has been connected to etcd.
//
// The caller must hold the lock of the folder that self's id came from. A leader with the same id is then known to
// be dead, and is replaced without waiting for its lease.
func (m *Mirror) Campaign(ctx context.Context, log *slog.Logger, self *topov1.Leader,
	lead func(context.Context, *Term),
) error {
	return keepRetrying(ctx, log, "stand for election", func(ctx context.Context, working func()) error {
		return m.store.withLease(ctx, func(ctx context.Context, lease Lease) error {
			working()
			for connectedSince := time.Now(); ctx.Err() == nil; {
				term, err := m.win(ctx, self, lease)
				if err == nil {
					term.ConnectedSince = connectedSince
					m.serve(ctx, term, lead)
				} else if ctx.Err() == nil {
					return err
				}
			}
			return errLeaseLost
		})
	})
}

// win waits until it has made self the leader.
func (m *Mirror) win(ctx context.Context, self *topov1.Leader, lease Lease) (*Term, error) {
	var tried *Snapshot
	for {
		snap, err := m.Await(ctx, func(snap *Snapshot) bool { return snap != tried && snap.MayLead(self) })
		if err != nil {
			return nil, err
		}
		if term, err := m.store.Elect(ctx, snap, self, lease); !errors.Is(err, ErrStale) {
			return term, err
		}
		tried = snap // another nimbus won
	}
}

// serve calls lead once the mirror shows the election, with a context that ends when the mirror shows that the term is
// over.
func (m *Mirror) serve(ctx context.Context, term *Term, lead func(context.Context, *Term)) {
	if _, err := m.Await(ctx, term.BeganBy); err != nil {
		return
	}
	ctx, end := context.WithCancel(ctx)
	var deposed sync.WaitGroup
	deposed.Go(func() {
		defer end()
		_, _ = m.Await(ctx, term.EndedBy)
	})
	lead(ctx, term)
	end()
	deposed.Wait()
}

// withLease calls use with a new lease, and a context that ends if the lease may have run out.
//
// The lease is revoked only when ctx ends. A lease that may have run out is left alone, because etcd extends every
// lease when it recovers from an outage. The key then still exists when the next lease takes it over, and no reader
// sees a gap.
func (s *Store) withLease(ctx context.Context, use func(context.Context, Lease) error) error {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lease, err := s.client.Grant(call, int64(leaseTime/time.Second))
	if err != nil {
		return s.explain(err)
	}
	held, lost := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer lost()
		s.renew(held, lease.ID)
	})
	err = use(held, Lease(lease.ID))
	lost()
	renewing.Wait()

	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), ErrRestarting) {
		call, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = s.client.Revoke(call, lease.ID) // if this fails, the lease runs out
	}
	return err
}

// renew keeps renewing a lease. It returns when ctx ends, or when the lease has or may have run out.
//
// The etcd client's KeepAlive stays with one member, and takes longer than the lease to notice that the member has
// frozen. Single calls are spread over the members instead. The calls overlap, so a frozen member delays only its own
// calls, and a slow answer still counts.
func (s *Store) renew(ctx context.Context, lease clientv3.LeaseID) {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, lost := context.WithCancel(ctx)
	defer lost()
	expiry := time.AfterFunc(leaseTime, lost)
	defer expiry.Stop()
	for beat := time.Tick(renewEvery); ; {
		select {
		case <-beat:
		case <-ctx.Done():
			return
		}
		calls.Go(func() {
			call, cancel := context.WithTimeout(ctx, leaseTime)
			defer cancel()
			if _, err := s.client.KeepAliveOnce(call, lease); err == nil {
				expiry.Reset(leaseTime)
			} else if errors.Is(err, rpctypes.ErrLeaseNotFound) {
				lost()
			}
		})
	}
}

// WatchForDuplicate watches the registration of the nimbus or supervisor that has the given id and address. It returns
// an error when another process registers under that id, which means that one of their folders is a copy of the other.
// It returns nil when ctx ends. It calls watching whenever it sees this process's own registration, and cannot detect a
// duplicate before the first such call.
//
// Without this check, two such supervisors would both run the host's workers, and two such nimbuses would depose each
// other for ever.
func (m *Mirror) WatchForDuplicate(ctx context.Context, id, address string, watching func()) error {
	// own is the revision of this process's registration. An older entry belongs to an earlier run, and a restore of
	// etcd may bring it back.
	var own int64
	var duplicate string
	_, _ = m.Await(ctx, func(snap *Snapshot) bool {
		at := cmp.Or(snap.Hosts[id].GetAddress(), snap.Nimbuses[id].GetAddress())
		if revision := max(snap.modified[hostsDir+id], snap.modified[nimbusesDir+id]); at == address {
			own = revision
			watching()
		} else if own > 0 && revision > own {
			duplicate = at
		}
		return duplicate != ""
	})
	if duplicate == "" {
		return nil
	}
	return advice.Errorf("the process at %s has taken over the id %s, so one of the two folders is a copy of the other: "+
		"start the copy again with an empty %s", duplicate, id, advice.Dir)
}
