package outcome

// The commands that move a topology's workers.

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Workers says why an epoch has another number of workers than was asked for, if it has.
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

// Rebalance is one that nimbus has planned.
type Rebalance struct {
	Request *topov1.RebalanceRequest
	// Workers is the number that was asked for or, if none was, that the topology had.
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
	o.Notes = append(Workers(r.Workers, r.Plan), follow(name))
	return o
}

// Verdict is a Verdict. A later rebalance or an upgrade overrides only the numbers that it changes, and otherwise takes
// this one along.
func (r Rebalance) Verdict(l Look) (*topov1.Outcome, bool) {
	return withDrains(r.Plan.GetDeployment(), r.Plan.GetEpoch(), r.verdict)(l)
}

func (r Rebalance) verdict(l Look) (*topov1.Outcome, bool) {
	name, a, mine := r.Request.GetName(), l.Status.GetAssignment(), r.Plan.GetBlueprint().GetRebalances()
	if l.killed(r.Plan.GetDeployment()) {
		return outcome(Overridden, "%s was not rebalanced: it was killed in the meantime", name), true
	}
	switched := a.GetBlueprint().GetRebalances() >= mine
	if f := a.GetFailure(); !switched && f.GetEpoch() >= r.Plan.GetEpoch() && f.GetRebalances() >= mine {
		return r.notStaged(f), true
	}
	if why := r.conflict(l.Wanted.GetGraph(), l.Wanted.GetWorkers(), l.Wanted.GetTasks()); why != "" {
		return outcome(Overridden, "the rebalance of %s was overridden: %s", name, why), true
	}
	b := a.GetBlueprint()
	if switched && a.GetRetire() == nil && r.conflict(b.GetGraph(), b.GetWorkers(), b.GetTasks()) == "" {
		if isWhole(l.Status) {
			return r.done(l.Status), true
		}
		if o := dying(l.Status, name+" was rebalanced"); o != nil {
			o.Notes = append(Workers(r.Workers, a), "The old workers have gone, and the new ones keep trying: "+
				"rebalance it back, or fix the cause")
			return o, true
		}
	}
	o := r.Stored()
	o.Notes = slices.Concat(Standing(l.Status), o.GetNotes())
	stranded := !switched && a != nil && a.GetNext() == nil && l.Unplaceable != nil && !slices.ContainsFunc(l.Status.GetWorkers(), isLost)
	if stranded {
		o.Summary = fmt.Sprintf("the rebalance of %s is stored, but no longer fits the cluster, and waits for room: %v", name, l.Unplaceable)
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
	o.Notes = append(o.Notes, Standing(st)...)
	return o
}

// numbers gives an epoch's workers, and its tasks of the components that the request names.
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

// Moved returns the Verdict on a submission whose workers have been assigned away from a host that they had in an epoch.
func Moved(name, deployment string, epoch uint64) Verdict {
	return withDrains(deployment, epoch+1, func(l Look) (*topov1.Outcome, bool) {
		if l.killed(deployment) {
			return outcome(Overridden, "%s was killed in the meantime", name), true
		}
		if isWhole(l.Status) {
			return outcome(Done, "%s is running on %s", name, plural(len(l.Status.GetWorkers()), "worker")), true
		}
		if o := dying(l.Status, name+" has moved"); o != nil {
			return o, true
		}
		o := outcome(Pending, "%s has moved, but does not run yet", name)
		o.Notes = append(Standing(l.Status), follow(name))
		return o, false
	})
}
