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

// Kill is how a topology's last drain went.
type Kill struct {
	Name string `json:"name"`
	// Drained says that every worker finished its work.
	Drained bool `json:"drained"`
	// Unacked counts only what workers reported, so it is not exact unless each of them stopped by itself.
	Unacked uint64      `json:"unacked"`
	Workers []WorkerEnd `json:"workers"`
}

// WorkerEnd is one worker's part of a Kill.
type WorkerEnd struct {
	Index   uint32 `json:"index"`
	Host    string `json:"host"`
	Drained bool   `json:"drained"`
	Unacked uint64 `json:"unacked"`
	Detail  string `json:"detail"`
}

// NewKill returns the view of a kill's outcome.
func NewKill(name string, outcome *topov1.KillOutcome) Kill {
	k := Kill{Name: name, Drained: true, Workers: []WorkerEnd{}}
	for _, w := range outcome.GetWorkers() {
		k.Workers = append(k.Workers, WorkerEnd{w.GetIndex(), w.GetHost(), w.GetDrained(), w.GetUnacked(), w.GetDetail()})
		k.Drained = k.Drained && w.GetDrained()
		k.Unacked += w.GetUnacked()
	}
	return k
}
