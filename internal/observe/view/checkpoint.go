package view

import (
	"fmt"
	"time"

	"github.com/topo/topo/internal/base/printable"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Resumed is a topov1.Resumed.
type Resumed struct {
	Checkpoint uint64    `json:"checkpoint"`
	Taken      time.Time `json:"taken"`
	Store      string    `json:"store"`
	Savepoint  string    `json:"savepoint"`
	Dropped    []string  `json:"dropped"`
}

func newResumed(r *topov1.Resumed) *Resumed {
	if r == nil {
		return nil
	}
	return &Resumed{
		Checkpoint: r.GetCheckpoint(), Taken: r.GetTaken().AsTime(), Store: r.GetStore(), Savepoint: r.GetSavepoint(),
		Dropped: append([]string{}, r.GetDropped()...),
	}
}

// Lines tells the user who has submitted a topology that it has started with existing state.
func (r *Resumed) Lines() string {
	if r.Savepoint != "" {
		return indented("it resumes from the savepoint %s", r.Savepoint) + droppedLines(r.Dropped)
	}
	return r.CheckpointLine() + droppedLines(r.Dropped) +
		indented("to start empty, submit it under another --name, or kill it and remove that folder; "+
			"Kafka's offsets and the positions of files must then be reset too")
}

// CheckpointLine names the checkpoint. It is empty if r is nil.
func (r *Resumed) CheckpointLine() string {
	if r == nil {
		return ""
	}
	return indented("it resumes from checkpoint %d, of %s, in %s", r.Checkpoint, r.Taken.Format(time.RFC3339), r.Store)
}

// StateCheck is what an upgrade or a rollback does to a topology's checkpoint.
type StateCheck struct {
	Dropped []string `json:"dropped"`
	// Unchecked says why the checkpoint could not be checked, or is empty.
	Unchecked string `json:"unchecked"`
}

// NewStateCheck returns the part of resp that concerns the checkpoint.
func NewStateCheck(resp *topov1.UpgradeResponse) StateCheck {
	return StateCheck{Dropped: append([]string{}, resp.GetDropped()...), Unchecked: resp.GetUnchecked()}
}

// Lines describes the dropped state for a terminal. It is empty if the whole checkpoint is kept.
func (c StateCheck) Lines() string {
	if c.Unchecked != "" {
		return indented("the checkpoint could not be checked in advance: %s", c.Unchecked)
	}
	return droppedLines(c.Dropped)
}

func droppedLines(dropped []string) (text string) {
	for _, part := range dropped {
		text += indented("it drops %s", part)
	}
	return text
}

func indented(format string, args ...any) string {
	return "  " + printable.Line(fmt.Sprintf(format, args...)) + "\n"
}
