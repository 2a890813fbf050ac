package view

import (
	"fmt"
	"strings"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/observe/diagnosis"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Health is a topov1.Health. If nimbus reports no health, State is "unknown" and the other fields are empty.
type Health struct {
	State string `json:"state"`
	Cause string `json:"cause"`
	Text  string `json:"text"`
}

func newHealth(h *topov1.Health) Health {
	v := Health{State: diagnosis.StateName(h.GetState()), Text: h.GetText()}
	if h != nil {
		v.Cause = diagnosis.Name(h.GetCause())
	}
	return v
}

func (h Health) line() string {
	return printable.Line(strings.TrimSuffix("Health: "+h.State+": "+h.Text, ": ")) + "\n"
}

// Diagnosis lists the findings on what limits a topology, the most severe first.
type Diagnosis []Finding

// Finding is a topov1.Finding.
type Finding struct {
	State     string   `json:"state"`
	Cause     string   `json:"cause"`
	Component string   `json:"component"`
	Task      *uint32  `json:"task"`
	Workers   []uint32 `json:"workers"`
	Text      string   `json:"text"`
	Error     string   `json:"error"`
	Output    string   `json:"output"`
	Advice    string   `json:"advice"`
}

// NewDiagnosis returns the view of the findings.
func NewDiagnosis(findings []*topov1.Finding) Diagnosis {
	d := Diagnosis{}
	for _, f := range findings {
		d = append(d, Finding{
			State: diagnosis.StateName(f.GetState()), Cause: diagnosis.Name(f.GetCause()), Component: f.GetComponent(), Task: f.Task,
			Workers: append([]uint32{}, f.GetWorkers()...), Text: f.GetText(), Error: f.GetError(), Output: f.GetOutput(), Advice: f.GetAdvice(),
		})
	}
	return d
}

// Table returns the diagnosis for a terminal.
func (d Diagnosis) Table() string {
	var items []string
	for _, f := range d {
		items = append(items, f.line()+"\n"+f.Advice)
	}
	return section("Diagnosis:", items)
}

func (f Finding) line() string {
	if first, _, _ := strings.Cut(f.Error, "\n"); first != "" { // the full error is listed among the problems
		return f.Text + ": " + first
	}
	return f.Text
}

// Acknowledged holds the findings that `topo acknowledge` has cleared.
type Acknowledged struct {
	Name     string    `json:"name"`
	Findings Diagnosis `json:"findings"`
}

// Table returns the findings for a terminal.
func (a Acknowledged) Table() string {
	if len(a.Findings) == 0 {
		return printable.Line(a.Name) + " has nothing to acknowledge\n"
	}
	var items []string
	for _, f := range a.Findings {
		items = append(items, f.line())
	}
	return section(fmt.Sprintf("Acknowledged for %s:", printable.Line(a.Name)), items)
}
