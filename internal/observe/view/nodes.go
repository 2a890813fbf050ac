package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Nodes is the hosts of a cluster.
type Nodes struct {
	// Leader is the address of the nimbus that leads, or empty.
	Leader string `json:"leader"`
	Nodes  []Node `json:"nodes"`
}

// Node is one host. For a lost host, only the id and the work placed on it are known.
type Node struct {
	ID string `json:"id"`
	// State is live, unhealthy, unreachable, lost, draining or drained.
	State string `json:"state"`
	// Problem says what is wrong with the host. It continues a sentence that begins with the host.
	Problem    string            `json:"problem"`
	Live       bool              `json:"live"`
	Address    string            `json:"address"`
	Platform   string            `json:"platform"`
	Labels     map[string]string `json:"labels"`
	Capacity   Resources         `json:"capacity"`
	Claimed    Resources         `json:"claimed"`
	Workers    uint32            `json:"workers"`
	Tasks      uint32            `json:"tasks"`
	Topologies []string          `json:"topologies"`
}

// Resources is an amount of a host's capacity.
type Resources struct {
	Cores       float64 `json:"cores"`
	MemoryBytes uint64  `json:"memory_bytes"`
}

func newResources(r *topov1.Resources) Resources {
	return Resources{float64(r.GetCpuMillis()) / 1000, r.GetMemoryBytes()}
}

func (r Resources) cores() string  { return strconv.FormatFloat(r.Cores, 'f', -1, 64) }
func (r Resources) memory() string { return humanize.IBytes(r.MemoryBytes) }

// NewNodes returns the view of the hosts.
func NewNodes(resp *topov1.NodesResponse) Nodes {
	v := Nodes{Leader: resp.GetLeader().GetAddress(), Nodes: []Node{}}
	for _, n := range resp.GetNodes() {
		h, labels := n.GetHost(), map[string]string{}
		maps.Copy(labels, h.GetLabels())
		v.Nodes = append(v.Nodes, Node{
			ID: h.GetId(), State: nodeState(n), Live: n.GetLive(), Address: h.GetAddress(), Platform: h.GetPlatform(),
			Problem: nodeProblem(n),
			Labels:  labels, Capacity: newResources(h.GetCapacity()), Claimed: newResources(n.GetClaimed()),
			Workers: n.GetWorkers(), Tasks: n.GetTasks(), Topologies: append([]string{}, n.GetTopologies()...),
		})
	}
	return v
}

func nodeState(n *topov1.Node) string {
	switch closed := n.GetCordon() != nil; {
	case closed && n.GetWorkers() > 0:
		return "draining"
	case closed:
		return "drained"
	case n.GetHost().GetProblem() != "":
		return "unhealthy"
	case n.GetUnreachable():
		return "unreachable"
	case n.GetLive():
		return "live"
	default:
		return "lost"
	}
}

func nodeProblem(n *topov1.Node) string {
	switch h := n.GetHost(); {
	case h.GetProblem() != "":
		return h.GetProblem() + ", so it takes no work"
	case n.GetUnreachable():
		return "does not answer nimbus at " + h.GetAddress() +
			", so it gets no new workers: if its supervisor runs, check its --advertise and the firewall"
	case len(h.GetNoRoomFor()) > 0:
		return "has too little room on its disk for a program that it was given, and takes only others"
	default:
		return ""
	}
}

// Table returns the hosts for a terminal.
func (v Nodes) Table() string {
	rows := [][]any{{"HOST", "STATE", "ADDRESS", "WORKERS", "TASKS", "CPU", "MEMORY", "LABELS"}}
	var problems strings.Builder
	for _, n := range v.Nodes {
		if n.Problem != "" {
			problems.WriteString(printable.Line(n.ID+" "+n.Problem) + "\n")
		}
		cpu, memory := "-", "-"
		if n.Live {
			cpu, memory = n.Claimed.cores()+"/"+n.Capacity.cores(), n.Claimed.memory()+"/"+n.Capacity.memory()
		}
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
			labels = append(labels, key+"="+n.Labels[key])
		}
		rows = append(rows, []any{
			n.ID, n.State, cmp.Or(n.Address, "-"), n.Workers, n.Tasks, cpu, memory, cmp.Or(strings.Join(labels, ","), "-"),
		})
	}
	return output.TableText(rows) + problems.String()
}

// Drained reports what the drain of a host has moved.
type Drained struct {
	Host        string   `json:"host"`
	Topologies  []string `json:"topologies"`
	DeadLetters uint64   `json:"dead_letters"`
	// Successor is the host that has those dead letters now.
	Successor string `json:"heir"`
	// Outcomes say, for each of the topologies, whether it runs on its new hosts.
	Outcomes []Outcome `json:"outcomes"`
}

// NewDrained returns the view of a host's drain.
func NewDrained(host string, resp *topov1.DrainNodeResponse) Drained {
	d := Drained{Host: host, Topologies: append([]string{}, resp.GetTopologies()...), DeadLetters: resp.GetDeadLetters()}
	d.Outcomes = []Outcome{}
	for _, o := range resp.GetOutcomes() {
		d.Outcomes = append(d.Outcomes, NewOutcome(o))
	}
	if d.DeadLetters > 0 {
		d.Successor = resp.GetHeir()
	}
	return d
}

// Table returns the drain for a terminal.
func (d Drained) Table() string {
	text := fmt.Sprintf("%s is drained, and takes no workers until `topo nodes resume %[1]s`\n", d.Host)
	if len(d.Topologies) > 0 {
		text += fmt.Sprintf("  moved the workers of %s\n", strings.Join(d.Topologies, ", "))
	}
	if d.DeadLetters > 0 {
		text += fmt.Sprintf("  moved its dead letters (%d) to %s\n", d.DeadLetters, d.Successor)
	}
	for _, o := range d.Outcomes {
		if o.State != "done" || len(o.Notes) > 0 {
			text += o.Table()
		}
	}
	return printable.Text(text)
}
