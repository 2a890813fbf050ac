package nimbus_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/nimbus"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/supervisor"
	"github.com/topo/topo/topology"
)

// cluster has real supervisors, whose workers are goroutines.
type cluster struct {
	*daemon
	t    *testing.T
	etcd *etcd

	mu              sync.Mutex
	starts, running map[string]int // workers, by topology
}

func startCluster(t *testing.T, quota int64) *cluster {
	c := &cluster{t: t, etcd: startEtcd(t, quota), starts: map[string]int{}, running: map[string]int{}}
	c.startNimbus()
	return c
}

func (c *cluster) startNimbus() {
	c.daemon = startNimbus(c.t, nimbus.Config{Etcd: []string{c.etcd.addr}})
}

func (c *cluster) startSupervisor() (id string) {
	ready := make(chan string, 1)
	count := func(name string, starts, running int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.starts[name] += starts
		c.running[name] += running
	}
	cfg := supervisor.Config{Etcd: []string{c.etcd.addr}, Dir: c.t.TempDir(), Logger: quiet, Ready: func(id string) { ready <- id }}
	cfg.Work = func(ctx context.Context, job supervisor.Job) error {
		count(job.Topology, 1, 1)
		defer count(job.Topology, 0, -1)
		return topology.Work(ctx, pipeline(0), job.Ticket)
	}
	background(c.t, func(ctx context.Context) error {
		defer close(ready)
		return supervisor.Run(ctx, cfg)
	})
	return <-ready
}

func (c *cluster) workers(name string) (starts, running int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.starts[name], c.running[name]
}

func (c *cluster) submit(name string) error {
	_, err := c.api.Submit(c.t.Context(), &topov1.SubmitRequest{Name: name, Graph: must(pipeline(0).Graph()), Workers: 1})
	return err
}

// run submits the topologies, each with one worker, and waits until they run.
func (c *cluster) run(names ...string) {
	for _, name := range names {
		must(0, c.submit(name))
		poll.Until(c.t, name+" to run", func() bool { return must(c.Status(c.t.Context(), name)).GetHealth().GetWorkersRunning() == 1 })
	}
}

func (c *cluster) kill(name string) *topov1.KillOutcome {
	outcome := must(c.Kill(c.t.Context(), &topov1.KillRequest{Name: name}))
	poll.Until(c.t, name+" to stop", func() bool {
		_, running := c.workers(name)
		return running == 0
	})
	return outcome
}

func (c *cluster) value(key string) string {
	for _, kv := range must(c.etcd.Get(c.t.Context(), key)).Kvs {
		return string(kv.Value)
	}
	return ""
}

func TestAnUnreadableKeyAffectsOneTopology(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), startCluster(t, 0)
	host := c.startSupervisor()
	damaged := []string{"assignments", "histories", "pins", "topologies"} // each is named after its key that is damaged
	c.run(append(damaged, "well")...)
	for _, name := range damaged {
		must(c.etcd.Put(ctx, "/topo/"+name+"/"+name, "garbage"))
	}
	check := func() {
		t.Helper()
		for _, st := range must(c.List(ctx)) {
			name, problems := st.GetName(), strings.Join(st.GetProblems(), "\n")
			if starts, running := c.workers(name); starts != 1 || running != 1 {
				t.Errorf("the worker of %s was started %d times, and %d run", name, starts, running)
			}
			named := strings.Contains(problems, "/topo/"+name+"/"+name) && strings.Contains(problems, "topo kill "+name)
			if named != slices.Contains(damaged, name) || named && st.GetHealth().GetText() != problems {
				t.Errorf("%s has the health %v, and the problems %q", name, st.GetHealth(), problems)
			}
		}
	}

	notice := string(must(c.etcd.Get(ctx, "/topo/workers/well/", clientv3.WithPrefix())).Kvs[0].Key)
	for _, key := range []string{notice, "/topo/hosts/" + host, "/topo/cluster", "/topo/leader"} {
		whole := c.value(key)
		must(c.etcd.Put(ctx, key, whole[:len(whole)/2]))
		poll.Until(t, "the repair of "+key, func() bool { return c.value(key) == whole })
	}
	c.run("second")
	check()
	if _, err := c.api.SetActive(ctx, &topov1.SetActiveRequest{Name: "pins"}); !strings.Contains(fmt.Sprint(err), "/topo/pins/pins") {
		t.Errorf("a deactivation gave %v, want the key", err)
	}

	// The daemons that start now cannot find out what the keys held.
	must(c.etcd.Compact(ctx, must(c.etcd.Put(ctx, "/topo/stray", "")).Header.Revision))
	c.stop()
	c.startNimbus()
	c.startSupervisor()
	c.run("third")
	check()
	for _, name := range damaged {
		outcome := c.kill(name)
		if drained := outcome.GetWorkers()[0].GetDrained(); drained != (name != "assignments") {
			t.Errorf("the kill of %s gave %v", name, outcome)
		}
	}
	if names := must(c.Names(ctx)); !slices.Equal(names, []string{"second", "third", "well"}) {
		t.Errorf("the kills have left %v", names)
	}
	c.run(damaged...)
}

func TestANameIsFoundAfterItsPinsAreRetired(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), startCluster(t, 0)
	c.startSupervisor()
	graph := must(pipeline(0).Graph())
	graph.Components[0].Placement = &topov1.Placement{}
	request := &topov1.SubmitRequest{Name: "pinned", Graph: graph, Workers: 1, DryRun: true}
	lost := &privatepb.Pins{Hosts: []string{"gone"}, Epoch: 1 << 40, Components: map[string]*privatepb.Pin{
		"source": {Placement: &topov1.Placement{}, Hosts: []string{"gone", "gone"}},
	}}
	must(c.etcd.Put(ctx, "/topo/pins/pinned", string(must(etcdstate.Encode(lost)))))
	retired := func() bool { return c.value("/topo/pins/pinned") == "" && c.value("/topo/retired/pinned") != "" }
	poll.Until(t, "the retirement", retired)

	if _, err := c.api.Submit(ctx, request); !strings.Contains(fmt.Sprint(err), "stays on host gone") {
		t.Errorf("a submission gave %v, want a refusal that names its pinned host", err)
	}
	if tally := must(c.letters.Count(ctx, &topov1.LetterQuery{Topology: "pinned"})); !strings.Contains(fmt.Sprint(tally.GetProblems()), "gone is lost") {
		t.Errorf("its dead letters are %v, want word of the lost host", tally)
	}
	must(c.api.DrainNode(ctx, &topov1.DrainNodeRequest{Host: "gone", LeaveDeadLetters: true}))

	request.DryRun, request.ForgetHosts = false, true
	must(c.api.Submit(ctx, request))
	poll.Until(t, "a later epoch", func() bool { return must(c.Status(ctx, "pinned")).GetAssignment().GetEpoch() > lost.GetEpoch() })
}

func TestAFullEtcd(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), startCluster(t, 1<<20)
	c.startSupervisor()
	c.run("first", "second", "kept")
	leader := c.daemon
	c.startNimbus() // the standby, which the client asks from now on
	poll.Until(t, "the alarm", func() bool {
		_, err := c.etcd.Put(ctx, "/another-program", strings.Repeat("x", 100<<10))
		return errors.Is(err, rpctypes.ErrNoSpace)
	})

	check := func(victim string) {
		t.Helper()
		_, err := c.SetActive(ctx, "kept", false, rig.Patience)
		for _, want := range []string{"NOSPACE", "etcdctl defrag", "etcdctl alarm disarm"} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("a deactivation gave %v, want %q", err, want)
			}
		}
		if end := c.kill(victim).GetWorkers()[0]; end.GetDrained() || !strings.Contains(end.GetDetail(), "NOSPACE") {
			t.Errorf("the kill gave %v", end)
		}
	}
	check("first")
	leader.stop()
	check("second")

	must(c.etcd.Compact(ctx, must(c.etcd.Delete(ctx, "/another-program")).Header.Revision, clientv3.WithCompactPhysical()))
	must(c.etcd.Defragment(ctx, c.etcd.addr))
	must(c.etcd.AlarmDisarm(ctx, &clientv3.AlarmMember{}))
	c.run("first")
	if starts, running := c.workers("kept"); starts != 1 || running != 1 {
		t.Errorf("the worker that was left alone was started %d times, and %d run", starts, running)
	}
}
