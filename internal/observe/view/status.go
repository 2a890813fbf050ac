// Package view turns nimbus's replies into what the topo command prints. Its types are the output of `-o json`: every
// key is always present, counts are numbers, and lists are never null, none of which holds for protobuf's own JSON.
// Their Table methods return the same facts as text that is safe for a terminal.
package view

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Status is one topology in full.
type Status struct {
	Name       string `json:"name"`
	State      string `json:"state"`
	Health     Health `json:"health"`
	Deployment string `json:"deployment"`
	Epoch      uint64 `json:"epoch"`
	// Revision is the number of the revision that runs.
	Revision uint64 `json:"revision"`
	// Release is nil unless the topology has been upgraded.
	Release *Release `json:"release"`
	// Reason says why the epoch was made, and Since when it began.
	Reason string     `json:"reason"`
	Since  *time.Time `json:"since"`
	// Switch is nil unless another epoch is about to take over.
	Switch *Switch `json:"switch"`
	// FailedSwitch is nil unless the last switch was given up.
	FailedSwitch   *FailedSwitch `json:"failed_switch"`
	Submitted      time.Time     `json:"submitted"`
	WorkersRunning int           `json:"workers_running"`
	Diagnosis      Diagnosis     `json:"diagnosis"`
	Edges          []Edge        `json:"edges"`
	// Oldest is nil if nothing is pending, and Checkpoints if the topology has no state.
	Oldest      *Oldest      `json:"oldest"`
	Checkpoints *Checkpoints `json:"checkpoints"`
	// Problems describes every present problem of the topology, its workers and its tasks.
	Problems   []string    `json:"problems"`
	Workers    []Worker    `json:"workers"`
	Components []Component `json:"components"`
}

// Switch is an epoch that is staged to take over.
type Switch struct {
	Epoch    uint64 `json:"epoch"`
	Revision uint64 `json:"revision"`
	Reason   string `json:"reason"`
	// Step is "staging" while the new workers start, and "draining" once the old workers have been told to finish.
	Step    string   `json:"step"`
	Workers []Worker `json:"workers"`
}

// FailedSwitch is a staged epoch whose workers did not start.
type FailedSwitch struct {
	Revision uint64    `json:"revision"`
	Time     time.Time `json:"time"`
	Error    string    `json:"error"`
	Output   string    `json:"output"`
}

// Worker is one worker of a topology.
type Worker struct {
	Index  uint32 `json:"index"`
	Host   string `json:"host"`
	PID    int64  `json:"pid"`
	State  string `json:"state"`
	Health Health `json:"health"`
	// Fresh reports whether the worker answered for this status, so that its tasks' counts are current.
	Fresh    bool       `json:"fresh"`
	Address  string     `json:"address"`
	Restarts uint32     `json:"restarts"`
	Started  *time.Time `json:"started"`
	DataDir  string     `json:"data_dir"`
	Log      string     `json:"log"`
	Problems []Problem  `json:"problems"`
	LastExit *Exit      `json:"last_exit"`
}

// Exit is how a worker last died, or failed to start.
type Exit struct {
	Time   time.Time `json:"time"`
	Status string    `json:"status"`
	Error  string    `json:"error"`
	Output string    `json:"output"`
}

// Component is a spout or a bolt. Its counts and gauges are the sums of its tasks'.
type Component struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Counts
	NamedCounts
	// EventTime is nil unless the component has watermarks.
	EventTime *EventTime `json:"event_time"`

	Load   Load               `json:"load"`
	Gauges map[string]float64 `json:"gauges"`
	Tasks  []Task             `json:"tasks"`
}

// Task is one task of a component.
type Task struct {
	Index  uint32 `json:"index"`
	Worker uint32 `json:"worker"`
	Host   string `json:"host"`
	// Reported is false if the task's worker has not reported on the task. The counts are then meaningless.
	Reported bool `json:"reported"`
	Counts
	NamedCounts
	Load          Load               `json:"load"`
	Finished      bool               `json:"finished"`
	Gauges        map[string]float64 `json:"gauges"`
	Problems      []Problem          `json:"problems"`
	LastError     string             `json:"last_error"`
	LastErrorTime *time.Time         `json:"last_error_time"`
}

// Counts are those of topov1.TaskReport.
type Counts struct {
	Emitted      uint64 `json:"emitted"`
	Acked        uint64 `json:"acked"`
	Failed       uint64 `json:"failed"`
	DeadLettered uint64 `json:"dead_lettered"`
	Replayed     uint64 `json:"replayed"`
	Pending      uint64 `json:"pending"`
}

func (c *Counts) add(r *topov1.TaskReport) {
	c.Emitted += r.GetEmitted()
	c.Acked += r.GetAcked()
	c.Failed += r.GetFailed()
	c.DeadLettered += r.GetDeadLettered()
	c.Replayed += r.GetReplayed()
	c.Pending += r.GetPending()
}

// Problem is a condition that still holds.
type Problem struct {
	Subject string    `json:"subject"`
	Error   string    `json:"error"`
	Since   time.Time `json:"since"`
}

type taskID struct {
	component string
	index     uint32
}

// NewStatus returns the view of st.
func NewStatus(st *topov1.TopologyStatus) Status {
	s := Status{
		Name: st.GetName(), State: topologyState(st), Health: newHealth(st.GetHealth()), Deployment: st.GetDeployment(),
		Epoch: st.GetAssignment().GetEpoch(), Submitted: st.GetSubmitted().AsTime(),
		Problems: append([]string{}, st.GetProblems()...), Workers: []Worker{}, Components: []Component{},
	}
	s.addEpochs(st)
	reports := map[taskID]*topov1.TaskReport{}
	for _, w := range st.GetWorkers() {
		s.addWorker(w)
		for _, r := range w.GetReport().GetTasks() {
			reports[taskID{r.GetComponent(), r.GetIndex()}] = r
		}
	}
	for _, c := range st.GetGraph().GetComponents() {
		s.addComponent(c, st.GetAssignment(), reports)
	}
	s.addReplay(st.GetWorkers())
	s.addFigures(st)
	return s
}

func (s *Status) addEpochs(st *topov1.TopologyStatus) {
	a := st.GetAssignment()
	s.Release = newRelease(st.GetRelease())
	s.Revision, s.Reason, s.Since = a.GetBlueprint().GetRevision(), a.GetReason(), optionalTime(a.GetSince())
	if f := a.GetFailure(); f != nil {
		s.FailedSwitch = &FailedSwitch{f.GetRevision(), f.GetTime().AsTime(), f.GetError(), f.GetOutput()}
	}
	next := a.GetNext()
	if next == nil {
		return
	}
	staged := Status{Workers: []Worker{}} // a separate Status, since staged workers' problems are not the topology's yet
	for _, w := range st.GetStaged() {
		staged.addWorker(w)
	}
	s.Switch = &Switch{next.GetEpoch(), next.GetBlueprint().GetRevision(), next.GetReason(), "staging", staged.Workers}
	if a.GetRetire() != nil {
		s.Switch.Step = "draining"
	}
}

func (s *Status) addWorker(st *topov1.WorkerStatus) {
	subject := fmt.Sprintf("worker %d", st.GetIndex())
	w := Worker{
		Index: st.GetIndex(), Host: st.GetHost(), PID: st.GetPid(), State: diagnosis.WorkerState(st), Fresh: st.GetFresh(),
		Health:  newHealth(st.GetHealth()),
		Address: st.GetAddress(), Restarts: st.GetRestarts(), Started: optionalTime(st.GetReport().GetStarted()),
		DataDir: st.GetDataDir(), Log: st.GetLog(), Problems: s.addProblems(subject, st.GetReport().GetProblems()),
	}
	if e := st.GetLastExit(); e != nil {
		w.LastExit = &Exit{Time: e.GetTime().AsTime(), Status: e.GetStatus(), Error: e.GetError(), Output: e.GetOutput()}
	}
	starting := st.GetReport() == nil || st.GetReport().GetPhase() == topov1.WorkerPhase_WORKER_PHASE_STARTING
	switch {
	case w.State == "restarting" && w.LastExit != nil:
		s.Problems = append(s.Problems, fmt.Sprintf("%s is down, and will be restarted: %s", subject, w.LastExit.cause()))
	case st.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE:
	case starting && st.GetLastExit().GetStartTimeout():
		s.Problems = append(s.Problems, fmt.Sprintf("%s is starting again, after %s", subject, w.LastExit.Error))
	case !w.Fresh && st.GetReport() == nil:
		s.Problems = append(s.Problems, subject+" has not attached to its supervisor yet, which it does in topology.Main")
	case !w.Fresh:
		s.Problems = append(s.Problems, subject+" did not answer, so its counts may be old")
	}
	if w.State == "running" {
		s.WorkersRunning++
	}
	s.Workers = append(s.Workers, w)
}

func (s *Status) addComponent(spec *topov1.Component, a *topov1.Assignment, reports map[taskID]*topov1.TaskReport) {
	c := Component{Name: spec.GetName(), Kind: "bolt", Gauges: map[string]float64{}, Tasks: []Task{}}
	c.addNamed(nil) // creates the maps even if there is no task
	if len(spec.GetInputs()) == 0 {
		c.Kind = "spout"
	}
	for i, worker := range a.GetTasks()[c.Name].GetWorkers() {
		s.addTask(&c, Task{Index: uint32(i), Worker: worker, Host: a.GetHosts()[worker]}, reports[taskID{c.Name, uint32(i)}])
	}
	s.Components = append(s.Components, c)
}

// addReplay adds the spout by which each worker replays dead letters. That spout is not in the graph, and a worker
// reports on it only if it has been used.
func (s *Status) addReplay(workers []*topov1.WorkerStatus) {
	c := Component{Name: deadletter.QueueSpout, Kind: "spout", Gauges: map[string]float64{}}
	for _, w := range workers {
		for _, r := range w.GetReport().GetTasks() {
			if r.GetComponent() == c.Name {
				s.addTask(&c, Task{Index: r.GetIndex(), Worker: w.GetIndex(), Host: w.GetHost()}, r)
			}
		}
	}
	if len(c.Tasks) > 0 {
		s.Components = append(s.Components, c)
	}
}

// addTask fills in t from its report r, which may be nil, and adds it to c.
func (s *Status) addTask(c *Component, t Task, r *topov1.TaskReport) {
	t.Reported, t.Finished, t.Gauges = r != nil, r.GetFinished(), map[string]float64{}
	t.Problems = s.addProblems(fmt.Sprintf("%s[%d]", c.Name, t.Index), r.GetProblems())
	t.LastError, t.LastErrorTime = r.GetLastError(), optionalTime(r.GetLastErrorTime())
	t.add(r)
	c.add(r)
	t.addNamed(r)
	c.addNamed(r)
	for name, value := range r.GetGauges() {
		if sum := c.Gauges[name] + value; metrics.Finite(sum) {
			t.Gauges[name], c.Gauges[name] = value, sum
		}
	}
	c.Tasks = append(c.Tasks, t)
}

// addProblems adds the problems of a worker or a task to the topology's list, and returns their views.
func (s *Status) addProblems(subject string, problems []*topov1.Problem) []Problem {
	views := []Problem{}
	for _, p := range problems {
		since := p.GetSince().AsTime()
		views = append(views, Problem{Subject: p.GetSubject(), Error: p.GetError(), Since: since})
		format := "%s, for %s: %s: %s"
		if strings.HasPrefix(p.GetSubject(), "worker ") {
			format = "%s has waited %s for %s: %s"
		}
		s.Problems = append(s.Problems, fmt.Sprintf(format, subject, age(since), p.GetSubject(), p.GetError()))
	}
	return views
}

func (e *Exit) cause() string { return strings.TrimSuffix(e.Status+": "+e.Error, ": ") }

func topologyState(st *topov1.TopologyStatus) string {
	switch {
	case st.GetKilling():
		return "killing"
	case st.GetInactive():
		return "inactive"
	default:
		return "active"
	}
}

func optionalTime(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}

// List is every topology in brief.
type List []Summary

// Summary is one topology in brief.
type Summary struct {
	Name           string    `json:"name"`
	State          string    `json:"state"`
	Health         Health    `json:"health"`
	Workers        int       `json:"workers"`
	WorkersRunning int       `json:"workers_running"`
	Tasks          int       `json:"tasks"`
	Submitted      time.Time `json:"submitted"`
	// Problems are those of the Status.
	Problems []string `json:"problems"`
}

// NewList returns the view of the topologies.
func NewList(topologies []*topov1.TopologyStatus) List {
	list := List{}
	for _, st := range topologies {
		full := NewStatus(st)
		s := Summary{
			Name: full.Name, State: full.State, Health: full.Health, Submitted: full.Submitted, Problems: full.Problems,
			Workers: len(full.Workers), WorkersRunning: full.WorkersRunning,
		}
		for _, c := range full.Components {
			s.Tasks += len(c.Tasks)
		}
		list = append(list, s)
	}
	return list
}
