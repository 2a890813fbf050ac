package supervisor_test

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// modelNimbus has the turns of nimbus's loops: the election, the scheduler and the judges.
type modelNimbus struct {
	view
	m           *model
	id          string
	frozenUntil time.Time
	*leadership // nil on standby
}

// leadership is what a nimbus knows for one term.
type leadership struct {
	term    *etcdstate.Term
	lease   etcdstate.Lease
	tracker *scheduler.HostTracker
	reviews map[string]*leader.Review
	waiting map[string]int // the commits under way: by topology those of its judge, and by "" the scheduler's
	written int64          // the revision of the scheduler's last commit
}

func (n *modelNimbus) step() {
	if time.Now().Before(n.frozenUntil) {
		return
	}
	switch snap := n.m.look(&n.view); {
	case n.leadership == nil:
		n.stand(snap)
	case n.term.EndedBy(snap):
		n.leadership = nil
	case n.term.BeganBy(snap):
		n.schedule(snap)
		n.judge(snap)
	}
}

func (n *modelNimbus) stand(snap *etcdstate.Snapshot) {
	m, self := n.m, &topov1.Leader{Id: n.id, Address: n.id + ":1"}
	if !snap.MayLead(self) {
		return
	}
	m.leases++
	term, err := m.store.Elect(m.t.Context(), snap, self, m.leases)
	if errors.Is(err, etcdstate.ErrStale) {
		return
	}
	check(m.t, err)
	m.note("%s is elected", n.id)
	m.wrote()
	n.leadership = &leadership{
		term: term, lease: m.leases, tracker: scheduler.NewHostTracker(m.began, scheduler.DefaultFailoverAfter),
		reviews: map[string]*leader.Review{}, waiting: map[string]int{},
	}
}

func (n *modelNimbus) schedule(snap *etcdstate.Snapshot) {
	l, now := n.leadership, time.Now()
	if l.waiting[""] > 0 || snap.Revision < l.written {
		return
	}
	for _, c := range scheduler.Next(snap, now, l.tracker.Observe(snap, now)).Changes {
		l.waiting[""]++
		n.commit(snap, c, func(revision int64) { l.waiting[""], l.written = l.waiting[""]-1, max(l.written, revision) })
	}
}

func (n *modelNimbus) judge(snap *etcdstate.Snapshot) {
	l := n.leadership
	maps.DeleteFunc(l.reviews, func(_ string, r *leader.Review) bool { return r.Over(snap) })
	for _, name := range slices.Sorted(maps.Keys(snap.Histories)) {
		if l.waiting[name] > 0 || !leader.Unsettled(snap, name) {
			continue
		}
		if l.reviews[name] == nil {
			l.reviews[name] = leader.NewReview(snap, name)
		}
		status := func(t *privatepb.Topology) *topov1.TopologyStatus { return n.m.status(snap, t) }
		if c := l.reviews[name].Poll(snap, status); c != nil {
			l.waiting[name]++
			n.commit(snap, *c, func(int64) { l.waiting[name]-- })
		}
	}
}

// commit sends a change. done gets its revision, or 0 if it was refused.
func (n *modelNimbus) commit(snap *etcdstate.Snapshot, c etcdstate.Change, done func(revision int64)) {
	m, l := n.m, n.leadership
	m.send(func() {
		revision, err := l.term.Commit(m.t.Context(), snap, c)
		defer done(revision)
		if errors.Is(err, etcdstate.ErrStale) || errors.As(err, new(*etcdstate.UnreadableError)) {
			return
		}
		check(m.t, err)
		m.note("%s: %s%s %s", n.id, c.Name, c.Host, c.Reason)
		m.checkCommit(l.lease, c)
		m.wrote()
	})
}

// status asks the supervisors that snap lists.
func (m *model) status(snap *etcdstate.Snapshot, t *privatepb.Topology) *topov1.TopologyStatus {
	survey := leader.NewSurvey(snap, scheduler.Next(snap, time.Now(), nil).Blocked)
	survey.Silent = map[string]error{}
	for _, h := range m.hosts {
		switch id := h.self.GetId(); {
		case snap.Hosts[id] == nil:
		case h.reachable():
			survey.Add(h.supervisor.Workers())
		default:
			survey.Silent[id] = errors.New("no route to host")
		}
	}
	st := survey.Status(t)
	diagnosis.Complete(st, time.Now())
	return st
}
