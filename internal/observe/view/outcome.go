package view

import (
	"strings"

	"github.com/topo/topo/internal/base/printable"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Outcome is how a command has ended, as nimbus words it.
type Outcome struct {
	// State is done, pending, overridden, failed or planned, or unspecified if nimbus does not say.
	State   string   `json:"state"`
	Summary string   `json:"summary"`
	Notes   []string `json:"notes"`
	Output  string   `json:"output"`
}

// NewOutcome returns the view of o.
func NewOutcome(o *topov1.Outcome) Outcome {
	return Outcome{
		State:   strings.ToLower(strings.TrimPrefix(o.GetState().String(), "OUTCOME_STATE_")),
		Summary: o.GetSummary(), Notes: append([]string{}, o.GetNotes()...), Output: o.GetOutput(),
	}
}

// Table returns the outcome for a terminal.
func (o Outcome) Table() string {
	text := printable.Line(o.Summary) + "\n" + Notes(o.Notes)
	if o.Output != "" {
		text += "The worker's last output:\n" + printable.Text(strings.TrimRight(o.Output, "\n")) + "\n"
	}
	return text
}

// Notes returns nimbus's notes for a terminal, indented. The further lines of a note, such as a stack, are indented more.
func Notes(notes []string) string {
	var b strings.Builder
	for _, note := range notes {
		indent := "  "
		for _, line := range lines(note) {
			b.WriteString(indent + printable.Line(line) + "\n")
			indent = "      "
		}
	}
	return b.String()
}

// Kill reports how the drain of a killed topology went.
type Kill struct {
	Name string `json:"name"`
	// Drained says that every worker finished its work.
	Drained bool `json:"drained"`
	// Unacked counts the records that the spouts had read and not acked, or is nil if that is unknown. Unless Exact is
	// set, the count is from the workers' last reports.
	Unacked *uint64 `json:"unacked"`
	// Lost counts the unacked records that no run will replay.
	Lost    uint64      `json:"lost"`
	Exact   bool        `json:"exact"`
	Summary string      `json:"summary"`
	Workers []WorkerEnd `json:"workers"`

	notes []string
}

// WorkerEnd is one worker's part of a Kill.
type WorkerEnd struct {
	Index   uint32  `json:"index"`
	Host    string  `json:"host"`
	Drained bool    `json:"drained"`
	Unacked *uint64 `json:"unacked"`
	Lost    uint64  `json:"lost"`
	Exact   bool    `json:"exact"`
	Detail  string  `json:"detail"`
}

// NewKill returns the view of nimbus's reply to a kill.
func NewKill(name string, reply *topov1.KillOutcome) Kill {
	k := Kill{
		Name: name, Drained: reply.GetDrained(), Unacked: reply.Unacked, Lost: reply.GetLost(), Exact: reply.GetExact(),
		Summary: reply.GetSummary(), Workers: []WorkerEnd{}, notes: reply.GetNotes(),
	}
	for _, w := range reply.GetWorkers() {
		end := WorkerEnd{
			Index: w.GetIndex(), Host: w.GetHost(), Drained: w.GetDrained(), Lost: w.GetLost(), Exact: w.GetExact(), Detail: w.GetDetail(),
		}
		if w.GetExact() || w.GetUnacked() > 0 {
			end.Unacked = new(w.GetUnacked())
		}
		k.Workers = append(k.Workers, end)
	}
	return k
}

// Table returns the outcome for a terminal.
func (k Kill) Table() string {
	if len(k.notes) == 0 {
		return printable.Line(k.Summary) + "\n"
	}
	return section(printable.Line(k.Summary)+":", k.notes)
}
