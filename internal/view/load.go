package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/topo/topo/internal/diagnosis"
	"github.com/topo/topo/internal/printable"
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

// Tallies are the counts of a topov1.TaskReport that go by name.
type Tallies struct {
	Failures map[string]uint64 `json:"failures"`
	Counters map[string]uint64 `json:"counters"`
}

func (t *Tallies) tally(r *topov1.TaskReport) {
	if t.Failures == nil {
		*t = Tallies{map[string]uint64{}, map[string]uint64{}}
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

// Checkpoints is a topov1.Checkpoints. Last is nil before the first.
type Checkpoints struct {
	Completed uint64     `json:"completed"`
	Restores  uint64     `json:"restores"`
	Last      *time.Time `json:"last"`
	Bytes     uint64     `json:"bytes"`
	// Resumed is nil if worker 0 started with no state.
	Resumed *Resumed `json:"resumed"`
}

// Diagnosis is what limits a topology, the gravest first.
type Diagnosis []Finding

// Finding is a topov1.Finding.
type Finding struct {
	Cause     string  `json:"cause"`
	Component string  `json:"component"`
	Task      *uint32 `json:"task"`
	Text      string  `json:"text"`
	Error     string  `json:"error"`
	Advice    string  `json:"advice"`
}

// NewDiagnosis returns the view of the findings.
func NewDiagnosis(findings []*topov1.Finding) Diagnosis {
	d := Diagnosis{}
	for _, f := range findings {
		d = append(d, Finding{diagnosis.Name(f.GetCause()), f.GetComponent(), f.Task, f.GetText(), f.GetError(), f.GetAdvice()})
	}
	return d
}

// Table returns the diagnosis for a terminal.
func (d Diagnosis) Table() string {
	var items []string
	for _, f := range d {
		item := f.Text
		if first, _, _ := strings.Cut(f.Error, "\n"); first != "" { // all of it is among the problems
			item += ": " + first
		}
		items = append(items, item+"\n"+f.Advice)
	}
	return section("Diagnosis:", items)
}

// addFigures adds what follows from the reports of all the workers.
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
			s.Checkpoints = &Checkpoints{Completed: c.GetCompleted(), Restores: c.GetRestores(), Bytes: c.GetBytes()}
			s.Checkpoints.Resumed = newResumed(c.GetResumed())
			if c.GetCompleted() > 0 {
				s.Checkpoints.Last = optionalTime(c.GetLast())
			}
		}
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
		return ""
	}
	text := table(rows)
	if o := s.Oldest; o != nil {
		text += printable.Line(fmt.Sprintf("The oldest pending tuple, of %s[%d], is %s old and %s",
			o.Spout, o.Task, diagnosis.Seconds(o.Seconds), o.place())) + "\n"
	}
	if c := s.Checkpoints; c != nil && c.Last != nil {
		text += fmt.Sprintf("Checkpoints: %d completed, the last %s ago with %d bytes of state; %d restored\n",
			c.Completed, age(*c.Last), c.Bytes, c.Restores)
	}
	return text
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
