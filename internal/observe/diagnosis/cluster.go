package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// checkCluster adds the findings that come from the control plane: the topology is unplaced, switching or being killed,
// or its hosts have problems.
func (e *analysis) checkCluster() {
	st := e.status
	const seeHosts = "`topo nodes` shows the hosts, their free capacity and their problems."
	switch problems := st.GetProblems(); {
	case len(st.GetWorkers()) > 0, st.GetFrozen() != "":
		for _, problem := range problems {
			f := e.find(degraded, topov1.Cause_CAUSE_CLUSTER_PROBLEM, nil, problem, "")
			if problem == st.GetFrozen() {
				f.State = unhealthy
			}
		}
	case st.GetKilling():
	case len(problems) > 0:
		e.find(unhealthy, topov1.Cause_CAUSE_UNPLACED, nil, "it has no workers: "+strings.Join(problems, "; "), seeHosts)
	case e.ago(st.GetSubmitted()) < answerWithin:
		e.find(progressing, topov1.Cause_CAUSE_STARTING, nil, "it is about to be placed", "")
	default:
		e.find(unhealthy, topov1.Cause_CAUSE_UNPLACED, nil, "it has no workers", "Check that nimbus has a leader: `topo nodes` shows it.")
	}
	for _, id := range slices.Sorted(maps.Keys(st.GetTroubledHosts())) {
		e.find(degraded, topov1.Cause_CAUSE_CLUSTER_PROBLEM, nil, "its host "+id+" "+st.GetTroubledHosts()[id].GetProblem(),
			"Fix that on the host. Its tasks move to other hosts meanwhile, unless they are pinned or no other has room.")
	}

	switch a := st.GetAssignment(); {
	case st.GetKilling():
		e.find(progressing, topov1.Cause_CAUSE_STOPPING, nil, "it is being killed, and finishes its work first", "")
	case a.GetRetire() != nil:
		e.find(progressing, topov1.Cause_CAUSE_SWITCHING, nil, "its workers are draining for new ones, because "+a.GetNext().GetReason(), "")
	case a.GetNext() != nil:
		e.find(progressing, topov1.Cause_CAUSE_SWITCHING, nil, "new workers are starting, because "+a.GetNext().GetReason(), "")
	}
}

// checkRelease reports a revision on trial, and a failed upgrade or other failed switch of workers. A failure stays a
// finding until the next upgrade, the next successful switch, or an operator's acknowledgement.
func (e *analysis) checkRelease() {
	st := e.status
	release, acknowledge := st.GetRelease(), "accept what runs now with "+e.command("acknowledge")
	if trial := release.GetTrial(); trial != nil {
		f := e.find(progressing, topov1.Cause_CAUSE_ON_TRIAL, nil, fmt.Sprintf("revision %d is on trial", release.GetNewest().GetNumber()),
			"It will be accepted or undone automatically. "+e.command("rollback")+" cancels the trial.")
		if trial.GetPhase() == topov1.TrialPhase_TRIAL_PHASE_WATCHING && e.unseen() > 0 {
			f.Advice = "The trial is paused until every worker's supervisor answers. " + e.command("rollback") + " cancels it."
		}
		if trial.GetFault() != "" {
			f.State, f.Text, f.Error = degraded, f.GetText()+", and is undone unless it recovers", trial.GetFault()
		} else if trial.GetWaiting() != "" {
			f.Text += ": " + trial.GetWaiting()
		}
	}
	if undone := release.GetUndone(); undone.GetNumber() > st.GetRecord().GetAcknowledgedRevision() {
		further := ""
		if undone.GetNumber() == release.GetCurrent() && release.GetTrial() == nil { // the rollback has failed too
			further = "give " + e.command("rollback") + " the --revision of one that worked"
		}
		f := e.find(degraded, topov1.Cause_CAUSE_UPGRADE_UNDONE, nil, release.GetSummary(),
			sentences(e.command("history")+" has the details.", either("fix the cause and upgrade again", further, acknowledge)))
		f.Error, f.Output, f.Acknowledgeable = undone.GetDetail(), undone.GetOutput(), true
	}

	a := st.GetAssignment()
	failure := a.GetFailure()
	ofUpgrade := failure.GetRevision() != a.GetBlueprint().GetRevision() // a failed upgrade was reported above
	if failure.GetEpoch() <= st.GetRecord().GetAcknowledgedStaging() || ofUpgrade && release != nil {
		return
	}
	change := "a move to other workers"
	if failure.GetRebalances() != a.GetBlueprint().GetRebalances() {
		change = "a rebalance"
	}
	f := e.find(degraded, topov1.Cause_CAUSE_SWITCH_FAILED, nil,
		fmt.Sprintf("%s was given up %s ago, because the new workers did not start", change, Seconds(e.ago(failure.GetTime()))),
		either("fix the cause and try again", acknowledge))
	f.Error, f.Output, f.Acknowledgeable = failure.GetError(), failure.GetOutput(), true
}
