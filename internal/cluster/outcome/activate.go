package outcome

import (
	"fmt"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Activation is an order that nimbus has stored, to activate a submission or to deactivate it.
type Activation struct {
	Name, Deployment string
	Active           bool
}

// Stored is the outcome for a caller who does not wait.
func (a Activation) Stored() *topov1.Outcome {
	return outcome(Pending, "%s is not %s yet: the request is stored, but not every worker has it", a.Name, a.word())
}

// Verdict is the [Verdict] of the activation. It is Done once every worker has the order.
func (a Activation) Verdict(s Snapshot) (*topov1.Outcome, bool) {
	switch {
	case s.killed(a.Deployment):
		return outcome(Overridden, "%s is not %s: it was killed in the meantime", a.Name, a.word()), true
	case s.Wanted.GetInactive() == a.Active:
		return outcome(Overridden, "%s is not %s: another order has overtaken this one", a.Name, a.word()), true
	}
	want := topov1.Activity_ACTIVITY_INACTIVE
	if a.Active {
		want = topov1.Activity_ACTIVITY_ACTIVE
	}
	o, final := outcome(Done, "%s is %s", a.Name, a.word()), true
	for _, w := range s.Status.GetWorkers() {
		// A worker that is not alive gets the order when it starts.
		known := w.GetFresh() || w.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE
		if !known || w.GetActivity() != want {
			o, final = a.Stored(), isLost(w)
		}
		if isLost(w) {
			o.Summary += fmt.Sprintf("; worker %d cannot be told until its supervisor is back", w.GetIndex())
			break
		}
	}
	o.Notes = Problems(s.Status)
	return o, final
}

func (a Activation) word() string {
	if a.Active {
		return "active"
	}
	return "inactive"
}
