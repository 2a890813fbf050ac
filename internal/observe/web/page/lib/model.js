// Joins the parts of a TopologyStatus for the views.

import {bytes, count, sum} from './format.js';

// heat returns the tone for a busy share.
export const heat = busy => busy >= 0.85 ? 'limit' : busy >= 0.6 ? 'warm' : 'good';

export const stateOf = status => status.killing ? 'killing' : status.inactive ? 'inactive' : 'active';

// own looks up an own property, because a user-chosen key may be "constructor".
export const own = (object, key) => object && Object.hasOwn(object, key) ? object[key] : undefined;

// componentsOf joins the graph, the assignment, the loads and the reports. A load or a report is undefined if no worker
// has reported it.
export function componentsOf(status) {
  const loads = new Map((status.loads ?? []).map(load => [load.name, load]));
  const reports = new Map(status.workers.flatMap(w => w.report?.tasks ?? []).map(r => [`${r.component}/${r.index}`, r]));
  return (status.graph?.components ?? []).map(spec => {
    const loaded = loads.get(spec.name);
    const tasks = (own(status.assignment?.tasks, spec.name)?.workers ?? []).map((worker, index) => ({
      index, worker, load: loaded?.tasks[index], report: reports.get(`${spec.name}/${index}`),
    }));
    const load = tasks.some(task => task.load) ? loaded.load : undefined;
    return {name: spec.name, spec, spout: spec.inputs.length === 0, load, tasks, eventTime: loaded?.event_time};
  });
}

// failuresOf returns the failures per second that originate in a component. A spout's own count would include each
// tuple tree that a bolt has failed.
export function failuresOf({load, tasks}) {
  const echoes = sum(tasks.filter(task => task.load), ({report: {recent: {failures, times}}}) =>
    failures.downstream && failures.downstream / (times.busy + times.idle + times.blocked + times.full));
  return Math.max(0, Math.round(1e6 * (load.failure_rate - echoes)) / 1e6);
}

const lossKinds = {
  lost_bytes: {title: 'Lost bytes', write: bytes},
  lost_unseen: {title: 'Losses of unknown size', write: count},
  unanchored_lost: {title: 'Lost tuples', write: count},
  unacked_lost: {title: 'Lost unacked values', write: count},
  unacked_unknown: {title: 'Stops without a final count', write: count},
};

// lossesOf returns each recorded Loss with its title, a function that formats its count, and whether it is
// unacknowledged.
export const lossesOf = status => (status.record?.losses ?? []).map(loss => ({
  ...loss, ...own(lossKinds, loss.counter) ?? {title: 'Lost records', write: count}, standing: +loss.count > +loss.acknowledged,
}));
