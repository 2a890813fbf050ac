package nimbus

// A lease shows only that a host reaches etcd. So the leader pings every supervisor, and stores the hosts that do not
// answer in etcd, where the scheduler, the standbys and the next leader find them. It writes only when that list changes.

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// pingEvery is the pause between two pings of a host. They use the pool's connection.
	pingEvery   = 3 * time.Second
	pingTimeout = 2 * time.Second
	// A host is unreachable after pingTries failures in a row, which are pingAgainAfter apart.
	pingTries      = 3
	pingAgainAfter = 500 * time.Millisecond
)

// pings holds the results of one term's pings. It is safe for concurrent use.
type pings struct {
	first         *etcdstate.Snapshot // from the start of the term
	answers       sync.Map            // by a host's lease, whether it answers; no entry until that is known
	replan, store chan struct{}       // each wakes one loop when answers has changed
}

func newPings(first *etcdstate.Snapshot) *pings {
	return &pings{first: first, replan: make(chan struct{}, 1), store: make(chan struct{}, 1)}
}

func (p *pings) record(lease etcdstate.Lease, answers bool) {
	if old, _ := p.answers.Swap(lease, answers); old != answers {
		wait.Wake(p.replan)
		wait.Wake(p.store)
	}
}

// untried returns the hosts that have joined during the term, and neither answer nor are unreachable in snap. For the
// older hosts the last leader's results hold, so that a failover after an election waits for no ping.
func (p *pings) untried(snap *etcdstate.Snapshot) (hosts []string) {
	for host := range snap.Hosts {
		lease := snap.HostLease(host)
		if answers, _ := p.answers.Load(lease); answers != true && lease != p.first.HostLease(host) && !snap.Unreachable(host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// pingHosts pings every live host until ctx ends.
func (s *server) pingHosts(ctx context.Context, p *pings) {
	s.watchLeases(ctx, hostsByLease, func(ctx context.Context, lease etcdstate.Lease, host string) {
		defer p.answers.Delete(lease)
		for {
			_, err := wait.Retry(ctx, wait.Backoff{First: pingAgainAfter, Max: pingAgainAfter, Tries: pingTries},
				func() (any, error) { return nil, s.ping(ctx, host) })
			if ctx.Err() != nil {
				return
			}
			if old, _ := p.answers.Load(lease); err != nil && old != false {
				s.log.Warn("a host has its lease but does not answer, so it gets no new workers", "host", host, "error", err)
			}
			p.record(lease, err == nil)
			wait.Sleep(ctx, pingEvery)
		}
	})
}

// ping returns nil if a host's supervisor gives any answer, even an error.
func (s *server) ping(ctx context.Context, host string) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	snap, _ := s.mirror.Latest()
	_, err := privatepb.NewSupervisorClient(s.supervisor(snap, host)).Probe(ctx, &privatepb.ProbeRequest{})
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		return err
	}
	return nil
}

// storeUnreachable keeps etcd's list of unreachable hosts in step with p until ctx ends.
func (s *server) storeUnreachable(ctx context.Context, term *etcdstate.Term, p *pings) {
	s.mirror.Loop(ctx, p.store, func(snap *etcdstate.Snapshot) time.Duration {
		err := term.StoreUnreachable(ctx, snap, func(host string) bool {
			answers, known := p.answers.Load(snap.HostLease(host))
			return answers == false || !known && snap.Unreachable(host)
		})
		wait.Sleep(ctx, relistAfter)
		if err != nil { // the mirror and the scheduler's loop log the troubles of etcd
			return commitAgainAfter
		}
		return 0
	})
}
