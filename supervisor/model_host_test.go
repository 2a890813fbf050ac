package supervisor_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/supervisor"
)

// modelHost is a machine with a real supervisor, whose workers are played.
type modelHost struct {
	view
	m          *model
	self       *topov1.Host
	supervisor *supervisor.Stepped // nil while the machine is off
	snap       *etcdstate.Snapshot // the last that the supervisor was given
	cut        bool                // from etcd and nimbus
	renewed    time.Time
	publishing int
	processes  []*process

	mu      sync.Mutex
	started []*process // since the last turn
}

func (m *model) newHost(id string) *modelHost {
	h := &modelHost{m: m, self: &topov1.Host{
		Id: id, Address: id + ":1", Capacity: &topov1.Resources{CpuMillis: 1000 * (3 + m.Uint64N(6)), MemoryBytes: 1 << 30},
	}}
	h.powerOn()
	return h
}

// powerOn starts a supervisor that remembers no worker.
func (h *modelHost) powerOn() {
	var s supervisor.Stepped
	s = supervisor.NewStepped(filepath.Join(h.m.dir, h.self.GetId()), h.self, func(ctx context.Context, text string) error {
		ticket := &privatepb.Ticket{}
		data, err := base64.StdEncoding.DecodeString(text)
		if err := cmp.Or(err, proto.Unmarshal(data, ticket)); err != nil {
			panic(err)
		}
		p := newProcess(ctx, h, s.Link(ticket.GetToken()))
		h.mu.Lock()
		h.started = append(h.started, p)
		h.mu.Unlock()
		<-p.ctx.Done()
		if cause := context.Cause(p.ctx); !errors.Is(cause, errReturned) {
			return cause
		}
		return nil
	})
	s.SetDiskProblem(h.self.GetProblem())
	h.supervisor, h.snap, h.seen = &s, nil, len(h.m.snaps)-1
}

func (h *modelHost) powerOff() {
	if h.supervisor != nil {
		h.supervisor.Stop()
		synctest.Wait()
	}
	h.supervisor, h.processes, h.started = nil, nil, nil
}

func (h *modelHost) reachable() bool { return h.supervisor != nil && !h.cut }

func (h *modelHost) step() {
	h.keepLease()
	if h.supervisor == nil {
		return
	}
	var fresh *etcdstate.Snapshot
	if !h.cut {
		if snap := h.m.look(&h.view); snap != h.snap {
			h.snap, fresh = snap, snap
		}
	}
	h.supervisor.Step(fresh)
	synctest.Wait()

	slices.SortFunc(h.started, func(a, b *process) int { return cmp.Compare(a.String(), b.String()) })
	h.processes, h.started = append(h.processes, h.started...), nil
	for _, p := range h.processes {
		p.step()
	}
	synctest.Wait()
	h.processes = slices.DeleteFunc(h.processes, func(p *process) bool { return p.ctx.Err() != nil })
	if !h.cut && h.publishing == 0 {
		h.publish(h.snap)
	}
}

// keepLease registers the host, or has etcd end its lease.
func (h *modelHost) keepLease() {
	const leaseTime = 5 * time.Second
	m, key, listed := h.m, etcdPrefix+"hosts/"+h.self.GetId(), h.m.truth().Hosts[h.self.GetId()]
	if h.reachable() {
		h.renewed = time.Now()
	}
	switch {
	case h.reachable() && !proto.Equal(listed, h.self):
		value, err := etcdstate.Encode(h.self)
		check(m.t, err)
		m.leases++
		m.note("%s registers", h.self.GetId())
		m.tamper(clientv3.OpPut(key, string(value), clientv3.WithLease(clientv3.LeaseID(m.leases))))
	case listed != nil && time.Since(h.renewed) >= leaseTime:
		m.note("the lease of %s ends", h.self.GetId())
		m.tamper(clientv3.OpDelete(key))
	}
}

func (h *modelHost) publish(snap *etcdstate.Snapshot) {
	m := h.m
	h.supervisor.Publish(snap, func(topology string, index int, n *privatepb.WorkerNotice) {
		h.publishing++
		m.send(func() {
			h.publishing--
			if err := m.store.PublishNotice(m.t.Context(), snap, topology, index, n); !errors.Is(err, etcdstate.ErrStale) {
				check(m.t, err)
				m.wrote()
			}
		})
	})
}
