package outcome

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Workers returns a note that explains why an assignment has a different number of workers than was asked for, or nil.
func Workers(asked uint32, a *topov1.Assignment) []string {
	got, tasks := len(a.GetHosts()), 0
	for _, placed := range a.GetTasks() {
		tasks += len(placed.GetWorkers())
	}
	switch {
	case a == nil:
	case got < int(asked):
		return []string{fmt.Sprintf("It gets %s and not %d, since it has %s and each worker needs one",
			plural(got, "worker"), asked, plural(tasks, "task"))}
	case got > int(asked):
		return []string{fmt.Sprintf("It gets %s and not %d, since its pinned tasks or its claims need more hosts", plural(got, "worker"), asked)}
	}
	return nil
}

// Rebalance is a rebalance that nimbus has planned.
type Rebalance struct {
	Request *topov1.RebalanceRequest
	// Workers is the number of workers in the request, or the previous number if the request has none.
	Workers uint32
	Plan    *topov1.Assignment
}

// Planned is the outcome of a dry run.
func (r Rebalance) Planned() *topov1.Outcome {
	o := outcome(Planned, "%s would run %s", r.Request.GetName(), r.numbers(r.Plan))
	o.Notes = Workers(r.Workers, r.Plan)
	return o
}

// Stored is the outcome for a caller who does not wait.
func (r Rebalance) Stored() *topov1.Outcome {
	name := r.Request.GetName()
	o := outcome(Pending, "the rebalance of %s is stored, but it does not run like that yet", name)
	o.Notes = append(Workers(r.Workers, r.Plan), statusHint(name))
	return o
}

// Verdict is the [Verdict] of the rebalance. A later rebalance or upgrade overrides this one only if it changes the
// same numbers. Otherwise both take effect together.
func (r Rebalance) Verdict(s Snapshot) (*topov1.Outcome, bool) {
	return withDrains(r.Plan.GetDeployment(), r.Plan.GetEpoch(), r.verdict)(s)
}

func (r Rebalance) verdict(s Snapshot) (*topov1.Outcome, bool) {
	name, a, number := r.Request.GetName(), s.Status.GetAssignment(), r.Plan.GetBlueprint().GetRebalances()
	if s.killed(r.Plan.GetDeployment()) {
		return outcome(Overridden, "%s was not rebalanced: it was killed in the meantime", name), true
	}
	switched := a.GetBlueprint().GetRebalances() >= number
	if f := a.GetFailure(); !switched && f.GetEpoch() >= r.Plan.GetEpoch() && f.GetRebalances() >= number {
		return r.notStaged(f), true
	}
	if why := r.conflict(s.Wanted.GetGraph(), s.Wanted.GetWorkers(), s.Wanted.GetTasks()); why != "" {
		return outcome(Overridden, "the rebalance of %s was overridden: %s", name, why), true
	}
	b := a.GetBlueprint()
	if switched && a.GetRetire() == nil && r.conflict(b.GetGraph(), b.GetWorkers(), b.GetTasks()) == "" {
		if allRunning(s.Status) {
			return r.done(s.Status), true
		}
		if o := crashLoop(s.Status, name+" was rebalanced"); o != nil {
			o.Notes = append(Workers(r.Workers, a), "The old workers have gone, and the new ones keep trying: "+
				"rebalance it back, or fix the cause")
			return o, true
		}
	}
	o := r.Stored()
	o.Notes = slices.Concat(Problems(s.Status), o.GetNotes())
	stranded := !switched && a != nil && a.GetNext() == nil && s.Unplaceable != nil && !slices.ContainsFunc(s.Status.GetWorkers(), isLost)
	if stranded {
		o.Summary = fmt.Sprintf("the rebalance of %s is stored, but no longer fits the cluster, and waits for room: %v", name, s.Unplaceable)
	}
	return o, stranded
}

func (r Rebalance) notStaged(f *topov1.StagingFailure) *topov1.Outcome {
	var along string
	switch planned := r.Plan.GetBlueprint(); {
	case f.GetRevision() != planned.GetRevision():
		along = fmt.Sprintf("it was undone with the upgrade to revision %d, whose ", f.GetRevision())
	case f.GetRebalances() != planned.GetRebalances():
		along = "it was undone with a later rebalance, whose "
	}
	o := outcome(Failed, "%s was not rebalanced: %s%s", r.Request.GetName(), along, f.GetError())
	o.Notes, o.Output = []string{"It runs as before"}, f.GetOutput()
	return o
}

// conflict says how a graph and its numbers differ from those that the request names, or returns "".
func (r Rebalance) conflict(graph *topov1.Graph, workers uint32, tasks map[string]uint32) string {
	var others []string
	if asked := r.Request.GetWorkers(); asked != 0 && workers != r.Plan.GetBlueprint().GetWorkers() {
		others = append(others, fmt.Sprintf("%s and not %d", plural(workers, "worker"), asked))
	}
	for _, component := range slices.Sorted(maps.Keys(r.Request.GetTasks())) {
		if !slices.ContainsFunc(graph.GetComponents(), func(c *topov1.Component) bool { return c.GetName() == component }) {
			return "an upgrade has removed the component " + component
		}
		if asked := r.Request.GetTasks()[component]; tasks[component] != asked {
			others = append(others, fmt.Sprintf("%s of %s and not %d", plural(tasks[component], "task"), component, asked))
		}
	}
	if len(others) == 0 {
		return ""
	}
	return "another rebalance has since asked for " + strings.Join(others, ", and ")
}

func (r Rebalance) done(st *topov1.TopologyStatus) *topov1.Outcome {
	a, planned := st.GetAssignment(), r.Plan.GetBlueprint()
	o := outcome(Done, "%s is running %s", r.Request.GetName(), r.numbers(a))
	if a.GetBlueprint().GetWorkers() == planned.GetWorkers() {
		o.Notes = Workers(r.Workers, a)
	}
	switch b := a.GetBlueprint(); {
	case b.GetRevision() != planned.GetRevision():
		o.Notes = append(o.Notes, fmt.Sprintf("It has been upgraded to revision %d in the meantime", b.GetRevision()))
	case b.GetRebalances() != planned.GetRebalances():
		o.Notes = append(o.Notes, "Another rebalance has been applied with this one")
	case !slices.Equal(a.GetHosts(), r.Plan.GetHosts()):
		o.Notes = append(o.Notes, "The hosts have changed in the meantime, so its workers are not where they were planned")
	}
	o.Notes = append(o.Notes, Problems(st)...)
	return o
}

// numbers describes an assignment's number of workers, and the task counts of the components that the request names.
func (r Rebalance) numbers(a *topov1.Assignment) string {
	text := "on " + plural(len(a.GetHosts()), "worker")
	var tasks []string
	for _, component := range slices.Sorted(maps.Keys(r.Request.GetTasks())) {
		tasks = append(tasks, plural(len(a.GetTasks()[component].GetWorkers()), "task")+" of "+component)
	}
	if len(tasks) > 0 {
		text += ", with " + strings.Join(tasks, " and ")
	}
	return text
}

// Moved returns the [Verdict] for a topology whose workers have been moved off a host on which they ran in the given
// epoch.
func Moved(name, deployment string, epoch uint64) Verdict {
	return withDrains(deployment, epoch+1, func(s Snapshot) (*topov1.Outcome, bool) {
		if s.killed(deployment) {
			return outcome(Overridden, "%s was killed in the meantime", name), true
		}
		if allRunning(s.Status) {
			return outcome(Done, "%s is running on %s", name, plural(len(s.Status.GetWorkers()), "worker")), true
		}
		if o := crashLoop(s.Status, name+" has moved"); o != nil {
			return o, true
		}
		o := outcome(Pending, "%s has moved, but does not run yet", name)
		o.Notes = append(Problems(s.Status), statusHint(name))
		return o, false
	})
}
