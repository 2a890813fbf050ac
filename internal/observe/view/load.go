package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/observe/diagnosis"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Load is a topov1.Load.
type Load struct {
	InRate         float64 `json:"in_rate"`
	OutRate        float64 `json:"out_rate"`
	AckRate        float64 `json:"ack_rate"`
	FailureRate    float64 `json:"failure_rate"`
	DeadLetterRate float64 `json:"dead_letter_rate"`
	Busy           float64 `json:"busy"`
	Idle           float64 `json:"idle"`
	Blocked        float64 `json:"blocked"`
	Full           float64 `json:"full"`
	ExecuteP50     float64 `json:"execute_p50"`
	ExecuteP99     float64 `json:"execute_p99"`
	CompleteP50    float64 `json:"complete_p50"`
	CompleteP99    float64 `json:"complete_p99"`
	QueueFill      float64 `json:"queue_fill"`
	PendingFill    float64 `json:"pending_fill"`
	OldestSeconds  float64 `json:"oldest_seconds"`
}

func newLoad(l *topov1.Load) Load {
	return Load{
		l.GetInRate(), l.GetOutRate(), l.GetAckRate(), l.GetFailureRate(), l.GetDeadLetterRate(),
		l.GetBusy(), l.GetIdle(), l.GetBlocked(), l.GetFull(),
		l.GetExecuteP50(), l.GetExecuteP99(), l.GetCompleteP50(), l.GetCompleteP99(),
		l.GetQueueFill(), l.GetPendingFill(), l.GetOldestSeconds(),
	}
}

// NamedCounts are the counts of a topov1.TaskReport that are kept by name.
type NamedCounts struct {
	Failures map[string]uint64 `json:"failures"`
	Counters map[string]uint64 `json:"counters"`
}

func (t *NamedCounts) addNamed(r *topov1.TaskReport) {
	if t.Failures == nil {
		*t = NamedCounts{map[string]uint64{}, map[string]uint64{}}
	}
	for cause, n := range r.GetFailures() {
		t.Failures[cause] += n
	}
	for name, n := range r.GetCounters() {
		t.Counters[name] += n
	}
}

// Edge is a topov1.Edge.
type Edge struct {
	From   string  `json:"from"`
	Stream string  `json:"stream"`
	To     string  `json:"to"`
	Tuples uint64  `json:"tuples"`
	Rate   float64 `json:"rate"`
}

// Oldest is a topov1.OldestPending.
type Oldest struct {
	Spout      string  `json:"spout"`
	Task       uint32  `json:"task"`
	Seconds    float64 `json:"seconds"`
	Holder     string  `json:"holder"`
	HolderTask uint32  `json:"holder_task"`
}

// Checkpoints is a topov1.CheckpointStatus. Last is nil before the first checkpoint, and Uncommitted is nil if the
// workers do not report that count.
type Checkpoints struct {
	Completed   uint64     `json:"completed"`
	Restores    uint64     `json:"restores"`
	Last        *time.Time `json:"last"`
	Bytes       uint64     `json:"bytes"`
	Uncommitted *uint64    `json:"uncommitted"`
	Stalled     string     `json:"stalled"`
	Error       string     `json:"error"`
	// Resumed is nil if worker 0 started with no state.
	Resumed *Resumed `json:"resumed"`

	reported bool // worker 0, which keeps the counts, has reported
}

// line describes for a terminal how much work is committed. It is empty if c is nil.
func (c *Checkpoints) line() string {
	if c == nil {
		return ""
	}
	text := "Checkpoints: " + c.counts()
	if c.Uncommitted != nil {
		text += fmt.Sprintf("; %d records not committed yet", *c.Uncommitted)
	}
	if c.Stalled != "" {
		text += "; " + c.Stalled
	}
	return printable.Line(text) + "\n"
}

// counts describes worker 0's counts and when they began, since they start from zero each time that worker starts.
func (c *Checkpoints) counts() string {
	if !c.reported {
		return "not known until worker 0 reports"
	}
	text := fmt.Sprintf("%d completed since worker 0 started", c.Completed)
	if c.Resumed != nil {
		text = fmt.Sprintf("%d completed since worker 0 restored checkpoint %d", c.Completed, c.Resumed.Checkpoint)
	}
	switch {
	case c.Last == nil:
	case c.Completed == 0:
		text += fmt.Sprintf(", which was taken %s ago, at %s", age(*c.Last), c.Last.Format(time.RFC3339))
	default:
		text += fmt.Sprintf(", the last %s ago, at %s, with %d bytes of state", age(*c.Last), c.Last.Format(time.RFC3339), c.Bytes)
	}
	if c.Restores > 0 {
		text += fmt.Sprintf("; %d restored while it ran", c.Restores)
	}
	return text
}

// addFigures adds the diagnosis, the loads and the other figures that nimbus derives from all workers' reports.
func (s *Status) addFigures(st *topov1.TopologyStatus) {
	s.Diagnosis, s.Edges = NewDiagnosis(st.GetDiagnosis()), []Edge{}
	for _, e := range st.GetEdges() {
		s.Edges = append(s.Edges, Edge{e.GetFrom(), e.GetStream(), e.GetTo(), e.GetTuples(), e.GetRate()})
	}
	if o := st.GetOldest(); o != nil {
		s.Oldest = &Oldest{o.GetSpout(), o.GetTask(), o.GetSeconds(), o.GetHolder(), o.GetHolderTask()}
	}
	for _, w := range st.GetWorkers() {
		if c := w.GetReport().GetCheckpoints(); c != nil {
			s.Checkpoints = &Checkpoints{Completed: c.GetCompleted(), Restores: c.GetRestores(), Bytes: c.GetBytes(), reported: true}
			s.Checkpoints.Resumed = newResumed(c.GetResumed())
			if c.GetCompleted() > 0 {
				s.Checkpoints.Last = optionalTime(c.GetLast())
			}
		}
	}
	if c := st.GetCheckpoints(); c != nil {
		s.Checkpoints = cmp.Or(s.Checkpoints, &Checkpoints{})
		s.Checkpoints.Last, s.Checkpoints.Uncommitted = optionalTime(c.GetLast()), c.Uncommitted
		s.Checkpoints.Stalled, s.Checkpoints.Error = c.GetStalled(), c.GetError()
	}
	loads := map[string]*topov1.ComponentLoad{}
	for _, l := range st.GetLoads() {
		loads[l.GetName()] = l
	}
	for i, c := range s.Components {
		s.Components[i].Load = newLoad(loads[c.Name].GetLoad())
		s.Components[i].EventTime = newEventTime(loads[c.Name].GetEventTime())
		for j, t := range c.Tasks {
			c.Tasks[j].Load = newLoad(loads[c.Name].GetTasks()[t.Index])
		}
	}
}

// loadTable has a row for each component that has reported, and lines on the oldest root and on checkpoints.
func (s Status) loadTable() string {
	rows := [][]any{{"LAST SECONDS", "IN/S", "OUT/S", "BUSY", "BLOCKED", "FULL", "QUEUE", "EXECUTE P50/P99", "COMPLETE P50/P99"}}
	for _, c := range s.Components {
		if l := c.Load; l != (Load{}) {
			rows = append(rows, []any{
				c.Name, diagnosis.Count(l.InRate), diagnosis.Count(l.OutRate),
				diagnosis.Percent(l.Busy), diagnosis.Percent(l.Blocked), diagnosis.Percent(l.Full), diagnosis.Percent(l.QueueFill),
				percentiles(l.ExecuteP50, l.ExecuteP99), percentiles(l.CompleteP50, l.CompleteP99),
			})
		}
	}
	if len(rows) == 1 {
		return s.Checkpoints.line()
	}
	text := output.TableText(rows)
	if o := s.Oldest; o != nil {
		text += printable.Line(fmt.Sprintf("The oldest pending tuple, of %s[%d], is %s old and %s",
			o.Spout, o.Task, diagnosis.Seconds(o.Seconds), o.place())) + "\n"
	}
	return text + s.Checkpoints.line()
}

func (o *Oldest) place() string {
	switch o.Holder {
	case "":
		return "on its way"
	case o.Spout:
		return "being replayed"
	}
	return fmt.Sprintf("waits for %s[%d]", o.Holder, o.HolderTask)
}

func percentiles(p50, p99 float64) string {
	if p99 == 0 {
		return "-"
	}
	return diagnosis.Seconds(p50) + " / " + diagnosis.Seconds(p99)
}
