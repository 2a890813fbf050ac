package etcdstate

// A value that decodes may still be another message, or nonsense. These checks establish what the scheduler, the judge
// of upgrades and the supervisors assume: indexes are in range, numbers are bounded, and names are safe to use in
// paths. Users with the reader role see the errors, so the errors quote no arguments or variables of a program.

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// MaxTasks is how many tasks a topology may have, over all of its components and hosts.
	MaxTasks = 1 << 16
	// MaxWorkers is how many workers a topology may ask for.
	MaxWorkers = 1 << 10
	// MaxAmount is the most that a task may need or a host may offer, in thousandths of a core or in bytes. Together
	// with MaxTasks, it keeps every sum within an int64.
	MaxAmount = 1 << 46

	// maxEpoch is higher than any revision of etcd, and low enough that incrementing it cannot overflow.
	maxEpoch = 1 << 62
)

// require returns an error with the given text unless ok is set.
func require(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}

func isAddress(s string) bool {
	_, _, err := net.SplitHostPort(s)
	return err == nil
}

func isBounded(r *topov1.Resources) bool {
	return max(r.GetCpuMillis(), r.GetMemoryBytes()) <= MaxAmount
}

func checkCluster(_ string, c *privatepb.Cluster) error { return name.Check("cluster", c.GetId()) }

func checkLeader(_ string, l *topov1.Leader) error {
	return cmp.Or(name.Check("nimbus", l.GetId()), require(isAddress(l.GetAddress()), "it has no address"))
}

func checkNimbus(id string, n *topov1.Leader) error {
	return cmp.Or(require(n.GetId() == id, "it describes another nimbus"), checkLeader(id, n))
}

func checkHost(id string, h *topov1.Host) error {
	return cmp.Or(require(h.GetId() == id, "it describes another host"),
		require(isAddress(h.GetAddress()), "it has no address"),
		require(isBounded(h.GetCapacity()), "its capacity is more than any host can have"))
}

func checkNotice(key string, n *privatepb.WorkerNotice) error {
	return cmp.Or(require(strings.Contains(key, fmt.Sprintf("/%d/", n.GetEpoch())), "it describes another worker"),
		require(n.GetAddress() == "" || isAddress(n.GetAddress()), "it has no address"))
}

func checkPins(_ string, p *privatepb.Pins) error {
	return require(p.GetEpoch() <= maxEpoch, "its epoch is impossible")
}

func checkTopology(key string, t *privatepb.Topology) error {
	return cmp.Or(require(t.GetName() == key, "it describes another topology"),
		name.Check("deployment", t.GetDeployment()),
		// Killing an unreadable topology stores a placeholder, which may have no graph.
		require(len(t.GetGraph().GetComponents()) > 0 || t.GetKill() != nil, "its graph has no components"),
		checkBlueprint(BlueprintOf(t)))
}

func checkBlueprint(b *topov1.Blueprint) error {
	for _, tasks := range b.GetTasks() {
		if tasks > MaxTasks {
			return errors.New("it has too many tasks")
		}
	}
	return cmp.Or(require(b.GetWorkers() <= MaxWorkers, "it has too many workers"),
		require(program.Check(b.GetProgram()) == nil, "its program is not valid"), CheckGraph(b.GetGraph()))
}

// CheckGraph checks the properties of a graph that the scheduler and the supervisors rely on. Package topology checks
// the rest.
func CheckGraph(g *topov1.Graph) error {
	if g.GetDrainTimeout().AsDuration() < 0 {
		return errors.New("the graph's drain timeout is negative")
	}
	seen, tasks := map[string]bool{}, uint64(0)
	for _, c := range g.GetComponents() {
		if err := name.Check("component", c.GetName()); err != nil {
			return err
		}
		switch {
		case seen[c.GetName()]:
			return fmt.Errorf("the graph has two components named %s", c.GetName())
		case c.GetTasks() == 0:
			return fmt.Errorf("component %s has no tasks", c.GetName())
		case !isBounded(c.GetResources()):
			return fmt.Errorf("component %s needs more cores or memory than any host can have", c.GetName())
		}
		seen[c.GetName()] = true
		tasks += uint64(c.GetTasks())
	}
	if tasks > MaxTasks {
		return fmt.Errorf("%d tasks are too many: the limit is %d", tasks, MaxTasks)
	}
	return nil
}

// CheckAssignment returns the error for which a stored assignment would count as unreadable, or nil.
func CheckAssignment(a *topov1.Assignment) error { return checkAssignment("", a) }

func checkAssignment(_ string, present *topov1.Assignment) error {
	next := present.GetNext()
	if next == nil {
		return cmp.Or(checkEpoch(present), require(present.GetRetire() == nil, "it makes way for no other epoch"))
	}
	follows := next.GetDeployment() == present.GetDeployment() && next.GetEpoch() > present.GetEpoch() &&
		next.GetNext() == nil && next.GetRetire() == nil
	return cmp.Or(checkEpoch(present), checkEpoch(next), require(follows, "its staged epoch cannot follow the present one"))
}

func checkEpoch(a *topov1.Assignment) error {
	tasks := 0
	for _, component := range a.GetTasks() {
		workers := component.GetWorkers()
		if len(workers) > 0 && int(slices.Max(workers)) >= len(a.GetHosts()) {
			return errors.New("it gives a task to a worker that it does not have")
		}
		tasks += len(workers)
	}
	for _, host := range a.GetHosts() {
		if err := name.Check("host", host); err != nil {
			return err
		}
	}
	for _, c := range a.GetBlueprint().GetGraph().GetComponents() {
		if len(a.GetTasks()[c.GetName()].GetWorkers()) == 0 {
			return errors.New("it leaves a component without tasks")
		}
	}
	return cmp.Or(name.Check("deployment", a.GetDeployment()),
		require(a.GetEpoch() > 0 && a.GetEpoch() <= maxEpoch, "its epoch is impossible"),
		require(tasks > 0 && tasks <= MaxTasks && len(a.GetHosts()) <= MaxTasks, "it has no tasks, or too many"),
		require(a.GetBlueprint() != nil, "it does not say what runs"), checkBlueprint(a.GetBlueprint()))
}

func checkHistory(_ string, h *topov1.History) error {
	current, newest := 0, topov1.RevisionState_REVISION_STATE_UNSPECIFIED
	for _, r := range h.GetRevisions() {
		if program.Check(r.GetProgram()) != nil {
			return errors.New("the program of one of its revisions is not valid")
		}
		newest = r.GetState()
		if newest == topov1.RevisionState_REVISION_STATE_CURRENT {
			current++
		}
	}
	return cmp.Or(name.Check("deployment", h.GetDeployment()), require(current == 1, "it has no single current revision"),
		require(h.GetTrial() == nil || newest == topov1.RevisionState_REVISION_STATE_ON_TRIAL, "its trial is of no revision"))
}
