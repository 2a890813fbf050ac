// The current problems, and the most recent errors.

import {h} from '../lib/dom.js';
import {count} from '../lib/format.js';
import {lossesOf} from '../lib/model.js';
import {empty, entry} from '../lib/parts.js';

const MAX_ENTRIES = 100, MAX_INDEXES = 8;

const standing = {tone: 'fault', label: 'standing', lasts: true};

// errorsOf returns the current problems, and then past errors, latest first. Identical errors from the tasks of one
// component share an entry. Each worker exit has its own, because two exits with the same status may have different
// causes.
export function errorsOf(status, components) {
  const entries = new Map();
  const add = (owner, index, found) => {
    const key = JSON.stringify([owner, found.label, found.id, found.subject, found.text]);
    if (!entries.has(key)) entries.set(key, {tone: 'calm', ...found, key, owner, indexes: []});
    const known = entries.get(key);
    if (index !== undefined) known.indexes.push(index);
    if (found.lasts ? Date.parse(found.time) < Date.parse(known.time) : Date.parse(found.time) > Date.parse(known.time)) known.time = found.time;
  };
  const addProblems = (owner, index, problems = []) => problems.forEach(({subject, error, since}) =>
    add(owner, index, {...standing, subject, text: error, time: since}));

  status.problems.forEach(text => add('cluster', undefined, {...standing, text}));
  for (const [id, {problem}] of Object.entries(status.troubled_hosts)) add(`host ${id}`, undefined, {...standing, text: problem});
  if (status.checkpoints?.stalled) {
    add('checkpoints', undefined, {...standing, subject: status.checkpoints.stalled, text: status.checkpoints.error});
  }
  for (const loss of lossesOf(status)) {
    add(loss.component, undefined, {
      tone: loss.standing ? 'fault' : 'calm', label: loss.standing ? 'lost' : 'lost, acknowledged', time: loss.time,
      id: [loss.epoch, loss.first_process], subject: `${loss.title}: ${loss.write(loss.count)}`,
    });
  }
  const undone = status.release?.undone, failure = status.assignment?.failure;
  if (undone) {
    add(`revision ${undone.number}`, undefined, {tone: 'limit', label: 'undone', text: undone.detail, output: undone.output, time: undone.judged});
  }
  if (failure && failure.revision !== undone?.number) {
    add('switch', undefined, {tone: 'limit', label: 'given up', text: failure.error, output: failure.output, time: failure.time});
  }
  for (const [owner, workers] of [['worker', status.workers], ['staged worker', status.staged]]) {
    for (const {index, report, exits, last_exit: last} of workers) {
      addProblems(owner, index, report?.problems);
      for (const exit of exits.length || !last ? exits : [last]) { // an older supervisor reports only the last exit
        add(owner, index, {
          tone: 'limit', label: 'died', id: [index, exit.time], subject: exit.status, text: exit.error, output: exit.output, time: exit.time,
        });
      }
      report?.checkpoints?.last_restores.forEach(({time, error}) => add('checkpoints', undefined, {label: 'restore', text: error, time}));
    }
  }
  for (const {name, tasks} of components) {
    for (const {index, report} of tasks) {
      addProblems(name, index, report?.problems);
      if (report?.last_error_time) add(name, index, {label: 'last error', text: report.last_error, time: report.last_error_time});
    }
  }
  const timeOf = ({time}) => time ? Date.parse(time) : Infinity;
  return [...entries.values()].sort((a, b) => !!b.lasts - !!a.lasts || timeOf(b) - timeOf(a) || 0);
}

export function errors() {
  return (status, components) => {
    const entries = errorsOf(status, components), silent = status.workers.some(worker => !worker.fresh);
    if (!entries.length) {
      return empty(silent ? 'No error is known, but not every worker has answered.' : 'These workers have reported no error.');
    }
    return [
      h('ul.entries', entries.slice(0, MAX_ENTRIES).map(found => entry({...found, title: titleOf(found)}))),
      entries.length > MAX_ENTRIES && h('p.help', `And ${count(entries.length - MAX_ENTRIES)} earlier ones.`),
    ];
  };
}

function titleOf({owner, indexes}) {
  const more = indexes.length - MAX_INDEXES;
  return indexes.length ? `${owner}[${indexes.slice(0, MAX_INDEXES).join(', ')}${more > 0 ? ` and ${more} more` : ''}]` : owner;
}
