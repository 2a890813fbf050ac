package view

import (
	"time"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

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
