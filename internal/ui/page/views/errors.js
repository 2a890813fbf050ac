// What is wrong now, and what last went wrong.

import {h} from '../lib/dom.js';
import {age, moment} from '../lib/format.js';
import {empty, pill} from '../lib/parts.js';

// errorsOf returns the problems that stand, and then the last errors with the latest first. Tasks of one component that
// say the same are one entry.
export function errorsOf(status, components) {
  const entries = new Map();
  const add = (owner, index, entry) => {
    const key = JSON.stringify([owner, entry.subject, entry.text]), known = entries.get(key);
    entries.set(key, {...entry, key, owner, indexes: [...known?.indexes ?? [], index]});
  };
  const addProblems = (owner, index, problems = []) => problems.forEach(({subject, error, since}) =>
    add(owner, index, {standing: true, subject, text: error, time: since}));

  status.problems.forEach(text => add('cluster', '', {standing: true, text}));
  const failure = status.assignment?.failure;
  if (failure) add('switch', '', {text: failure.error, output: failure.output, time: failure.time});
  for (const {index, report, last_exit: exit} of status.workers) {
    addProblems('worker', index, report?.problems);
    if (exit) add('worker', index, {subject: exit.status, text: exit.error, output: exit.output, time: exit.time});
  }
  for (const {name, tasks} of components) {
    for (const {index, report} of tasks) {
      addProblems(name, index, report?.problems);
      if (report?.last_error_time) add(name, index, {text: report.last_error, time: report.last_error_time});
    }
  }
  return [...entries.values()].sort((a, b) => !!b.standing - !!a.standing || Date.parse(b.time) - Date.parse(a.time) || 0);
}

export function errors() {
  return (status, components) => {
    const entries = errorsOf(status, components);
    return entries.length ? h('ul.entries', entries.map(entry)) : empty('Nothing has gone wrong since these workers started.');
  };
}

function entry({key, owner, indexes, standing, subject, text, output, time}) {
  return h('li', {key},
    h('header',
      pill(standing ? 'fault' : 'calm', standing ? 'standing' : 'last error'),
      h('b', indexes[0] === '' ? owner : `${owner}[${indexes.join(', ')}]`), subject && h('span', subject),
      time && h('time', {title: moment(time)}, standing ? `for ${age(time)}` : `${age(time)} ago`)),
    text && h('samp', text),
    output && h('details', h('summary', 'Its last output'), h('samp', output)));
}
