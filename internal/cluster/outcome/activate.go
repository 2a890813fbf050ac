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
	return outcome(Pending, "%s is not %s yet: the order is stored, but not every worker has it", a.Name, a.word())
}

// Verdict is a Verdict.
func (a Activation) Verdict(l Look) (*topov1.Outcome, bool) {
	switch {
	case l.killed(a.Deployment):
		return outcome(Overridden, "%s is not %s: it was killed in the meantime", a.Name, a.word()), true
	case l.Wanted.GetInactive() == a.Active:
		return outcome(Overridden, "%s is not %s: another order has overtaken this one", a.Name, a.word()), true
	}
	want := topov1.Activity_ACTIVITY_INACTIVE
	if a.Active {
		want = topov1.Activity_ACTIVITY_ACTIVE
	}
	o, final := outcome(Done, "%s is %s", a.Name, a.word()), true
	for _, w := range l.Status.GetWorkers() {
		// One that is not alive will find the order when it starts.
		told := w.GetFresh() || w.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE
		if !told || w.GetActivity() != want {
			o, final = a.Stored(), isLost(w)
		}
		if isLost(w) {
			o.Summary += fmt.Sprintf("; worker %d cannot be told until its supervisor is back", w.GetIndex())
			break
		}
	}
	o.Notes = Standing(l.Status)
	return o, final
}

func (a Activation) word() string {
	if a.Active {
		return "active"
	}
	return "inactive"
}
