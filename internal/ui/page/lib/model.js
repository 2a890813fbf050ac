// What the page concludes from a TopologyStatus.

import {sum, word} from './format.js';

// By cause: how grave it is, and what to call it in a word or two.
const causes = {
  CAUSE_WORKER_DOWN: ['fault', 'Worker down'],
  CAUSE_SINK_OUTAGE: ['fault', 'Outage'],
  CAUSE_SOURCE_OUTAGE: ['fault', 'Outage'],
  CAUSE_STUCK: ['fault', 'Stuck'],
  CAUSE_FAILING: ['fault', 'Failing'],
  CAUSE_PROBLEM: ['limit', 'Problem'],
  CAUSE_STALLED_EVENT_TIME: ['limit', 'Event time stalled'],
  CAUSE_LATE_VALUES: ['limit', 'Late values'],
  CAUSE_SKEWED_KEY: ['limit', 'Skewed key'],
  CAUSE_SLOW_BOLT: ['limit', 'Bottleneck'],
  CAUSE_PENDING_LIMIT: ['limit', 'Pending limit'],
  CAUSE_BLOCKED: ['limit', 'Held back'],
  CAUSE_SLOW_SOURCE: ['limit', 'Slow source'],
  CAUSE_INACTIVE: ['calm', 'Inactive'],
  CAUSE_STARTING: ['calm', 'Starting'],
  CAUSE_IDLE_SOURCE: ['calm', 'Idle'],
  CAUSE_HEALTHY: ['good', 'Healthy'],
};

export function verdict(cause) {
  const [tone, label] = causes[cause] ?? ['calm', 'Unknown'];
  return {tone, label, grave: tone === 'fault' || tone === 'limit'};
}

// heat is the tone for a share of time spent busy.
export const heat = busy => busy >= 0.85 ? 'limit' : busy >= 0.6 ? 'warm' : 'good';

export const stateOf = status => status.killing ? 'killing' : status.inactive ? 'inactive' : 'active';

export function workerState({state, report}) {
  if (state === 'WORKER_STATE_UNSPECIFIED') return 'unknown';
  if (state !== 'WORKER_STATE_ALIVE') return word(state, 'WORKER_STATE');
  const phase = word(report?.phase ?? 'WORKER_PHASE_STARTING', 'WORKER_PHASE');
  return {unspecified: 'starting', failed: 'restarting'}[phase] ?? phase;
}

// own looks up a key that a user has chosen, which may be "constructor".
export const own = (object, key) => object && Object.hasOwn(object, key) ? object[key] : undefined;

// componentsOf joins the graph, the assignment, the loads and the reports. A load or a report is undefined if the
// workers have said nothing of it.
export function componentsOf(status) {
  const loads = new Map((status.loads ?? []).map(load => [load.name, load]));
  const reports = new Map(status.workers.flatMap(w => w.report?.tasks ?? []).map(r => [`${r.component}/${r.index}`, r]));
  return status.graph.components.map(spec => {
    const loaded = loads.get(spec.name);
    const tasks = (own(status.assignment?.tasks, spec.name)?.workers ?? []).map((worker, index) => ({
      index, worker, load: loaded?.tasks[index], report: reports.get(`${spec.name}/${index}`),
    }));
    const load = tasks.some(task => task.load) ? loaded.load : undefined;
    return {name: spec.name, spec, spout: spec.inputs.length === 0, load, tasks};
  });
}

// failuresOf is the failures a second that begin in a component. A spout also counts each tree that a bolt has failed.
export function failuresOf({load, tasks}) {
  const echoes = sum(tasks.filter(task => task.load), ({report: {recent: {failures, times}}}) =>
    failures.downstream && failures.downstream / (times.busy + times.idle + times.blocked + times.full));
  return Math.max(0, Math.round(1e6 * (load.failure_rate - echoes)) / 1e6);
}
