package supervisor_test

// What users and faults do to the model.

import (
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (m *model) anyName() string { return oneOf(m, "t", "t", "u", "v") }

// command has a user call some nimbus that takes itself for the leader.
func (m *model) command() {
	n, name := oneOf(m, m.nimbuses...), m.anyName()
	for _, other := range m.nimbuses {
		if n.leadership == nil {
			n = other
		}
	}
	if n.leadership == nil || time.Now().Before(n.frozenUntil) {
		return
	}
	snap, err := m.store.Recall(m.t.Context(), m.truth(), name)
	check(m.t, err)
	if c, err := m.decide(snap, name); err != nil {
		m.note("refused: %v", err)
	} else if c != nil {
		n.commit(snap, *c, func(int64) {})
	}
}

func (m *model) decide(snap *etcdstate.Snapshot, name string) (*etcdstate.Change, error) {
	t, host := snap.Topologies[name], oneOf(m, m.hosts...).self.GetId()
	switch n := m.IntN(20); {
	case t == nil:
		c, _, err := leader.Submit(snap, m.drawTopology(name), false)
		return c, err
	case n < 7:
		does := oneOf(m, works, works, works, exitsAtOnce, neverStarts, crashes, blocks, failsAll, blocksLater, readsNothing)
		return m.propose(snap, leader.Upgrade(&topov1.UpgradeRequest{Name: name, Graph: t.GetGraph(), Program: m.program(does)}))
	case n < 8:
		return m.propose(snap, leader.Rollback(&topov1.RollbackRequest{Name: name}))
	case n < 12:
		tasks := map[string]uint32{oneOf(m, "in", "out"): 1 + m.Uint32N(4)}
		r, err := leader.Rebalance(snap, &topov1.RebalanceRequest{Name: name, Workers: m.Uint32N(4), Tasks: tasks})
		return r.Change, err
	case n < 13:
		return leader.Kill(snap, &topov1.KillRequest{Name: name, Timeout: durationpb.New(m.between(0, 20*time.Second))})
	case n < 15:
		return leader.DrainNode(snap, &topov1.DrainNodeRequest{Host: host, LeaveDeadLetters: true})
	case n < 18:
		return leader.ResumeNode(snap, host)
	default:
		m.idle[name] = !m.idle[name]
		m.note("%s is idle: %t", name, m.idle[name])
		return nil, nil
	}
}

func (m *model) propose(snap *etcdstate.Snapshot, p leader.Proposal) (*etcdstate.Change, error) {
	p, err := p.Complete("")
	check(m.t, err)
	st := m.status(snap, snap.Topologies[p.Name])
	d, err := p.Decide(snap, release.Before{First: st, Last: st})
	if d.BeginsTrial() {
		d.Change.Reason += ", which " + d.Program.GetArgs()[0]
	}
	return d.Change, err
}

func (m *model) program(does string) *topov1.Program {
	m.serial++
	return &topov1.Program{Args: []string{does, fmt.Sprint(m.serial)}}
}

func (m *model) drawTopology(name string) *privatepb.Topology {
	component := func(name string, inputs ...*topov1.Input) *topov1.Component {
		c := &topov1.Component{
			Name: name, Inputs: inputs, Tasks: 1 + m.Uint32N(3), Resources: &topov1.Resources{CpuMillis: 1000 * m.Uint64N(3)},
		}
		c.Placement = oneOf(m, nil, nil, nil, nil, &topov1.Placement{}, &topov1.Placement{EachHost: true})
		return c
	}
	program := m.program(works)
	return &privatepb.Topology{
		Name: name, Deployment: fmt.Sprint("d", m.serial), Revision: 1, Submitted: timestamppb.Now(), Program: program,
		Workers: 1 + m.Uint32N(3),
		Graph: &topov1.Graph{Components: []*topov1.Component{
			component("in"), component("out", &topov1.Input{Component: "in", Grouping: topov1.Grouping_GROUPING_SHUFFLE}),
		}},
	}
}

// fault breaks something, and has it fixed later.
func (m *model) fault() {
	h, n := oneOf(m, m.hosts...), oneOf(m, m.nimbuses...)
	lasts := oneOf(m, m.between(time.Second, 12*time.Second), m.between(time.Second, 90*time.Second))
	begin := func(format string, args ...any) {
		m.note("for %.1f s, %s", lasts.Seconds(), fmt.Sprintf(format, args...))
		m.troubled(lasts)
	}
	switch kind, id := m.IntN(8), h.self.GetId(); {
	case kind == 0 && h.supervisor != nil:
		begin("%s is off", id)
		h.powerOff()
		m.after(lasts, h.powerOn)
	case kind == 1 && !h.cut:
		begin("%s is cut off", id)
		h.cut = true
		m.after(lasts, func() { h.cut = false })
	case kind == 2 && h.self.GetProblem() == "":
		begin("the disk of %s is full", id)
		h.setDiskProblem("has a full disk")
		m.after(lasts, func() { h.setDiskProblem("") })
	case kind == 3 && len(h.processes) > 0:
		p := oneOf(m, h.processes...)
		m.note("%v is killed", p)
		m.troubled(0)
		p.end(errors.New("signal: killed"))
	case kind == 4:
		v, whose := &h.view, id
		if m.chance(0.5) {
			v, whose = &n.view, n.id
		}
		lasts = min(lasts, 8*time.Second) // a watch that is silent is replaced
		begin("the watch of %s is stuck", whose)
		v.stuckUntil = time.Now().Add(lasts)
	case kind <= 6 && kind >= 5 && m.truth().Leader.GetId() == n.id:
		m.note("%s loses its lease", n.id)
		if m.chance(0.5) {
			n.frozenUntil = time.Now().Add(lasts)
		}
		n.stuckUntil = time.Now().Add(min(lasts, 5*time.Second))
		m.tamper(clientv3.OpDelete(etcdPrefix + "leader"))
	case kind == 7 && len(m.garbled) == 0:
		key := oneOf(m, "topologies/", "assignments/", "histories/", "pins/") + m.anyName()
		if m.garble(key, lasts) {
			begin("%s is garbled", key)
		}
	}
}

func (h *modelHost) setDiskProblem(problem string) {
	h.self = proto.CloneOf(h.self)
	h.self.Problem = problem
	if h.supervisor != nil {
		h.supervisor.SetDiskProblem(problem)
	}
}

// garble overwrites a key, if there is one, and later puts its value back unless it has been written since.
func (m *model) garble(key string, lasts time.Duration) bool {
	resp, err := m.etcd.Get(m.t.Context(), etcdPrefix+key)
	check(m.t, err)
	if len(resp.Kvs) == 0 {
		return false
	}
	m.garbled[key] = true
	m.tamper(clientv3.OpPut(etcdPrefix+key, "\xff"))
	m.after(lasts, func() {
		if m.truth().Unreadable[key] != nil {
			m.tamper(clientv3.OpPut(etcdPrefix+key, string(resp.Kvs[0].Value)))
		}
		delete(m.garbled, key)
	})
	return true
}
