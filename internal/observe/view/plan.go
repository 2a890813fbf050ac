package view

import (
	"fmt"
	"strings"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Plan is where a topology would run.
type Plan struct {
	Name    string          `json:"name"`
	Workers []PlannedWorker `json:"workers"`
	Tasks   int             `json:"tasks"`
	// Moved is how many of the tasks that run now would go to another host.
	Moved int `json:"moved"`
	// Notes explain any difference between the plan and the request.
	Notes []string `json:"notes"`

	running bool // the plan is for a rebalance, not a submission
}

// PlannedWorker is one worker of a Plan.
type PlannedWorker struct {
	Index int       `json:"index"`
	Host  string    `json:"host"`
	Needs Resources `json:"needs"`
	// Tasks holds, by component, the indexes of its tasks here.
	Tasks map[string][]int `json:"tasks"`

	order []string // the keys of Tasks, in the graph's order
}

// NewPlan returns the view of plan. present is the assignment that plan would replace, or nil for a new topology.
func NewPlan(name string, present, plan *topov1.Assignment, notes []string) Plan {
	p := Plan{Name: name, Notes: append([]string{}, notes...), running: present != nil}
	needs := make([]topov1.Resources, len(plan.GetHosts()))
	for i, host := range plan.GetHosts() {
		p.Workers = append(p.Workers, PlannedWorker{Index: i, Host: host, Tasks: map[string][]int{}})
	}
	for _, c := range plan.GetBlueprint().GetGraph().GetComponents() {
		was := present.GetTasks()[c.GetName()].GetWorkers()
		for task, i := range plan.GetTasks()[c.GetName()].GetWorkers() {
			w := &p.Workers[i]
			if w.Tasks[c.GetName()] == nil {
				w.order = append(w.order, c.GetName())
			}
			w.Tasks[c.GetName()] = append(w.Tasks[c.GetName()], task)
			needs[i].CpuMillis += c.GetResources().GetCpuMillis()
			needs[i].MemoryBytes += c.GetResources().GetMemoryBytes()
			w.Needs = newResources(&needs[i])
			p.Tasks++
			if task < len(was) && present.GetHosts()[was[task]] != w.Host {
				p.Moved++
			}
		}
	}
	return p
}

// Table returns the plan for a terminal.
func (p Plan) Table() string {
	rows := [][]any{{"WORKER", "HOST", "CPU", "MEMORY", "TASKS"}}
	for _, w := range p.Workers {
		var tasks []string
		for _, component := range w.order {
			tasks = append(tasks, component+strings.ReplaceAll(fmt.Sprint(w.Tasks[component]), " ", ","))
		}
		rows = append(rows, []any{w.Index, w.Host, w.Needs.cores(), w.Needs.memory(), strings.Join(tasks, " ")})
	}
	end := fmt.Sprintf("This is a dry run: %s was not submitted.", p.Name)
	if p.running {
		end = fmt.Sprintf("This is a dry run: %s runs as before. Of %d tasks, %d would change hosts.", p.Name, p.Tasks, p.Moved)
	}
	return output.TableText(rows) + "\n" + printable.Line(end) + "\n" + Notes(p.Notes)
}
