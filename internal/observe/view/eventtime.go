package view

import (
	"time"

	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/observe/diagnosis"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// EventTime is a component's topov1.EventTime. Time is nil before the first watermark, and Holder is nil until an
// upstream spout has reported.
type EventTime struct {
	Time         *time.Time `json:"time"`
	StillSeconds float64    `json:"still_seconds"`
	Holder       *Holder    `json:"holder"`
	// WaitsFor describes the holder in a phrase.
	WaitsFor string `json:"waits_for"`
}

// Holder is the source partition that holds back event time, as in topov1.EventTimeHolder.
type Holder struct {
	Component     string  `json:"component"`
	Task          uint32  `json:"task"`
	Partition     string  `json:"partition"`
	Reason        string  `json:"reason"`
	SilentSeconds float64 `json:"silent_seconds"`
}

func newEventTime(t *topov1.EventTime) *EventTime {
	if t == nil {
		return nil
	}
	v := &EventTime{Time: optionalTime(t.GetTime()), StillSeconds: t.GetStillSeconds(), WaitsFor: diagnosis.Holder(t.GetHolder())}
	if h := t.GetHolder(); h != nil {
		v.Holder = &Holder{h.GetComponent(), h.GetTask(), h.GetPartition(), diagnosis.ReasonName(h.GetReason()), h.GetSilentSeconds()}
	}
	return v
}

// eventTimeTable has a row for each component with watermarks.
func (s Status) eventTimeTable() string {
	rows := [][]any{{"EVENT TIME", "AT", "UNCHANGED FOR", "WAITS FOR"}}
	for _, c := range s.Components {
		t := c.EventTime
		if t == nil {
			continue
		}
		at := "-"
		if t.Time != nil {
			at = t.Time.Format(time.RFC3339)
		}
		rows = append(rows, []any{c.Name, at, diagnosis.Seconds(t.StillSeconds), t.WaitsFor})
	}
	if len(rows) == 1 {
		return ""
	}
	return output.TableText(rows)
}
