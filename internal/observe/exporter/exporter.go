// Package exporter serves topologies' metrics in the Prometheus text format.
//
// A task's series are labelled by topology, component and task, and by nothing that changes when the task moves to
// another worker. No text that may quote a tuple is exported.
package exporter

import (
	"slices"
	"strconv"
	"time"

	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// collect returns the metrics of the topologies. Their statuses must have been through diagnosis.Complete.
func collect(topologies []*topov1.TopologyStatus, now time.Time) families {
	all := families{}
	for _, st := range topologies {
		s := series{families: all}.with("topology", st.GetName())
		addTopology(s, st)
		for _, l := range st.GetLoads() {
			addEventTime(s.with("component", l.GetName()), l.GetEventTime())
		}
		specs, seen := map[string]*topov1.Component{}, map[string]bool{}
		for _, c := range st.GetGraph().GetComponents() {
			specs[c.GetName()] = c
		}
		for _, w := range st.GetWorkers() {
			worker := s.with("worker", number(w.GetIndex()))
			addWorker(worker, w)
			if !w.GetFresh() { // stale figures would look like a task that has stopped making progress
				continue
			}
			addCheckpoints(s, w.GetReport().GetCheckpoints(), now)
			for _, r := range w.GetReport().GetTasks() {
				if id := r.GetComponent() + "/" + number(r.GetIndex()); !seen[id] { // a duplicate series would fail the whole scrape
					seen[id] = true
					task := s.with("component", r.GetComponent()).with("task", number(r.GetIndex()))
					task.with("worker", number(w.GetIndex())).with("host", w.GetHost()).
						gauge("task_info", "Where a task runs; always 1.", 1)
					addTask(task, r, specs[r.GetComponent()])
					addCustom(task, r)
				}
			}
		}
	}
	return all
}

func number(n uint32) string { return strconv.FormatUint(uint64(n), 10) }

func boolValue(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func addTopology(s series, st *topov1.TopologyStatus) {
	s.gauge("topology_active", "Whether the topology's spouts are meant to take input.",
		boolValue(!st.GetInactive() && !st.GetKilling()))
	s.gauge("topology_workers", "The workers that the topology has been given.", float64(len(st.GetWorkers())))
	for state := topov1.HealthState_HEALTH_STATE_HEALTHY; state <= topov1.HealthState_HEALTH_STATE_UNHEALTHY; state++ {
		s.with("state", diagnosis.StateName(state)).gauge("health", "1 for the state that the topology is in, and 0 for the others.",
			boolValue(state == st.GetHealth().GetState()))
	}
	for _, sum := range losses.Sums(st.GetRecord().GetLosses()) {
		s.with("component", sum.Component).with("counter", sum.Counter).
			gauge("unacknowledged_loss", "Lost data that no operator has acknowledged.", float64(sum.Count))
	}
	if c := st.GetCheckpoints(); c != nil && c.Uncommitted != nil {
		s.gauge("checkpoint_uncommitted_records", "Records that have been read, and that no checkpoint covers yet.", float64(c.GetUncommitted()))
	}
	seen := map[[2]string]bool{}
	for _, f := range st.GetDiagnosis() {
		if key := [2]string{diagnosis.Name(f.GetCause()), f.GetComponent()}; !seen[key] {
			seen[key] = true
			s.with("cause", key[0]).with("component", key[1]).gauge("diagnosis", "A finding of the present diagnosis; always 1.", 1)
		}
	}
}

// addEventTime adds a component's event time, unless t is nil.
func addEventTime(s series, t *topov1.EventTime) {
	if t == nil {
		return
	}
	if at := t.GetTime(); at != nil {
		s.gauge("event_time_seconds", "A bolt's event time, or a spout's watermark, since 1970.",
			float64(at.GetSeconds())+float64(at.GetNanos())/1e9)
	}
	s.gauge("event_time_still_seconds", "Time since event time last moved, or since the start.", t.GetStillSeconds())
	if h := t.GetHolder(); h != nil {
		s.with("holder", h.GetComponent()).with("holder_task", number(h.GetTask())).with("partition", h.GetPartition()).
			with("reason", diagnosis.ReasonName(h.GetReason())).gauge("event_time_holder", "What event time waits for; always 1.", 1)
	}
}

func addWorker(s series, w *topov1.WorkerStatus) {
	phase := w.GetReport().GetPhase()
	running := phase == topov1.WorkerPhase_WORKER_PHASE_RUNNING || phase == topov1.WorkerPhase_WORKER_PHASE_DRAINING
	s.gauge("worker_up", "Whether the worker has built its tasks, and answers.", boolValue(running && w.GetFresh()))
	s.counter("worker_restarts", "Times that the worker was started again on its host.", float64(w.GetRestarts()))
	s.gauge("worker_problems", "The worker's own standing problems.", float64(len(w.GetReport().GetProblems())))
}

func addCheckpoints(s series, c *topov1.Checkpoints, now time.Time) {
	if c == nil {
		return
	}
	s.counter("checkpoints", "Checkpoints completed.", float64(c.GetCompleted()))
	s.counter("checkpoint_restores", "Times that the topology went back to a checkpoint.", float64(c.GetRestores()))
	s.gauge("checkpoint_age_seconds", "Time since the last checkpoint, or since the start.", now.Sub(c.GetLast().AsTime()).Seconds())
	s.gauge("checkpoint_size_bytes", "The state that the last checkpoint refers to.", float64(c.GetBytes()))
	s.histogram("checkpoint_duration_seconds", "Time from a checkpoint's barrier to its commit.", c.GetSeconds())
}

// addTask adds the metrics that the runtime measures. The component is nil for a worker's dead letter replay spout.
func addTask(s series, r *topov1.TaskReport, c *topov1.Component) {
	s.counter("task_emitted", "Values emitted, without replays.", float64(r.GetEmitted()))
	s.counter("task_acked", "A spout's roots that completed, or a bolt's inputs that succeeded.", float64(r.GetAcked()))
	s.counter("task_dead_letters", "Values that the task dead-lettered.", float64(r.GetDeadLettered()))
	s.gauge("task_pending", "A spout's unacked roots, or a bolt's held inputs.", float64(r.GetPending()))
	s.gauge("task_pending_ratio", "The share of the pending limit that is in use.", r.GetPendingFill())
	s.gauge("task_oldest_pending_seconds", "The age of the oldest root or input that the task has.", r.GetOldestSeconds())
	s.histogram("task_complete_latency_seconds", "Time until a root was acked, or for which an input was held.",
		r.GetCompleteLatency())

	const timeHelp = "Time that the task has spent in each state."
	t := r.GetTimes()
	s.with("state", "busy").counter("task_state_seconds", timeHelp, t.GetBusy())
	s.with("state", "idle").counter("task_state_seconds", timeHelp, t.GetIdle())
	s.with("state", "blocked").counter("task_state_seconds", timeHelp, t.GetBlocked())
	s.with("state", "full").counter("task_state_seconds", timeHelp, t.GetFull())

	s.gauge("task_problems", "The task's standing problems.", float64(len(r.GetProblems())))
	s.gauge("task_outage", "Whether the task is retrying something that is unavailable.",
		boolValue(slices.ContainsFunc(r.GetProblems(), (*topov1.Problem).GetOutage)))

	causes := metrics.BoltCauses
	if len(c.GetInputs()) == 0 {
		causes = metrics.SpoutCauses
		s.counter("task_replayed", "Roots emitted again.", float64(r.GetReplayed()))
		if c != nil && !r.GetFinished() {
			s.gauge("source_quiet_seconds", "Time since the spout's task last had a value, or since it started.", r.GetQuietSeconds())
		}
	} else {
		addBolt(s, r, c.GetInputs())
	}
	for _, cause := range causes {
		s.with("cause", cause).counter("task_failures", "Tries that went wrong.", float64(r.GetFailures()[cause]))
	}
}

func addBolt(s series, r *topov1.TaskReport, inputs []*topov1.Input) {
	s.gauge("task_queued", "Tuples in the bolt's queue.", float64(r.GetQueued()))
	s.gauge("task_queue_ratio", "The share of the bolt's queue that is in use.", r.GetQueueFill())
	s.histogram("task_execute_latency_seconds", "Time in one call of Execute.", r.GetExecuteLatency())

	received := map[[2]string]uint64{} // a bolt can read one stream twice
	for i, n := range r.GetReceived()[:min(len(r.GetReceived()), len(inputs))] {
		received[[2]string{inputs[i].GetComponent(), inputs[i].GetStream()}] += n
	}
	for from, n := range received {
		s.with("from", from[0]).with("stream", from[1]).counter("task_received", "Inputs executed.", float64(n))
	}
}

// addCustom adds the metrics that a component defines. Their names become label values, so any name is valid and none
// can clash.
func addCustom(s series, r *topov1.TaskReport) {
	for name, value := range r.GetGauges() {
		if name == metrics.Lag {
			s.gauge("source_lag_records", "Records that the source has and the topology has not finished.", value)
		} else {
			s.with("name", name).gauge("custom_value", "A gauge of the component's own.", value)
		}
	}
	for name, n := range r.GetCounters() {
		if name == metrics.Retries {
			s.counter("sink_retries", "Items that the sink wrote again.", float64(n))
		} else {
			s.with("name", name).counter("custom", "A counter of the component's own.", float64(n))
		}
	}
	for name, h := range r.GetHistograms() {
		switch name {
		case metrics.BatchItems:
			s.histogram("sink_batch_items", "Items in one write of the sink.", h)
		case metrics.WriteSeconds:
			s.histogram("sink_write_seconds", "Time in one write of the sink.", h)
		default:
			s.with("name", name).histogram("custom_observations", "A histogram of the component's own.", h)
		}
	}
}
