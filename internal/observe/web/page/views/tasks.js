// The figures of each component and task, and the workers.

import {h} from '../lib/dom.js';
import {UNKNOWN, age, ago, amount, count, latency, percent, rate, sum} from '../lib/format.js';
import {toneOf} from '../lib/health.js';
import {heat} from '../lib/model.js';
import {meter, number, pill, table} from '../lib/parts.js';
import {link, param} from '../lib/route.js';

// With MANY tasks in all, tasks are listed only for the selected component.
const MANY = 48;
const MAX_METRICS = 8;

export function tasks(_, name) {
  return (status, components, stale) => {
    const chosen = components.find(c => c.name === param('component'))?.name;
    const shown = components.filter(c => !chosen || c.name === chosen);
    const inFull = chosen || sum(components, c => c.tasks.length) <= MANY;
    const rows = shown.flatMap(c => {
      const head = h('a', {href: link(name, 'tasks', {component: c.name})}, c.name), several = c.tasks.length !== 1;
      return [
        row(c.name, 'group', head, several ? '' : c.tasks[0].worker, c.load, c.tasks),
        several && inFull ? c.tasks.map(task =>
          row(`${c.name}/${task.index}`, 'member', `task ${task.index}`, task.worker, task.load, [task])) : [],
      ];
    });
    return [
      chosen && h('div.tools', h('a', {href: link(name, 'tasks', {component: ''})}, '← All components')),
      table(['Component', '#Worker', 'Time busy', '#In', '#Out', '#Failures', '#Execute p99', '#Complete p99', '#Queue',
        '#Pending', '#Acked', '#Dead-lettered', 'Its own metrics'], rows),
      h('h3', 'Workers'),
      table(['Worker', 'State', 'Host', 'Address', '#PID', '#Restarts', '#Up for', 'Last exit'],
        [status.workers.map(w => worker(w, '', stale)), status.staged.map(w => worker(w, 'staged ', stale))]),
    ];
  };
}

function row(key, kind, head, worker, load, tasks) {
  const total = figure => load && sum(tasks, task => task.report?.[figure]);
  return h('tr', {key, class: kind},
    h('th', head), number(worker, 'dim'),
    h('td', load ? [meter([heat(load.busy), load.busy], ['waiting', load.blocked + load.full]), percent(load.busy)] : UNKNOWN),
    number(rate(load?.in_rate)), number(rate(load?.out_rate)), number(rate(load?.failure_rate), load?.failure_rate && 'fault'),
    number(latency(load?.execute_p99)), number(latency(load?.complete_p99)), number(percent(load?.queue_fill)),
    number(count(load?.pending)), number(count(total('acked'))),
    number(count(total('dead_lettered')), total('dead_lettered') && 'fault'),
    h('td.wrap', metrics(tasks)));
}

// metrics sums the tasks' gauges, and their non-zero counters.
function metrics(tasks) {
  const sums = new Map(), all = kind => tasks.flatMap(task => Object.entries(task.report?.[kind] ?? {}));
  for (const [name, value] of [...all('gauges'), ...all('counters').filter(([, n]) => n > 0)]) {
    sums.set(name, (sums.get(name) ?? 0) + +value);
  }
  const list = [...sums].map(([name, value]) => `${name}=${amount(value)}`);
  return [list.slice(0, MAX_METRICS).map(text => h('code', text)),
    list.length > MAX_METRICS && h('code', {title: list.slice(MAX_METRICS).join('\n')}, '…')];
}

function worker(w, prefix, stale) {
  const state = w.health?.text || 'unknown';
  return h('tr', {key: prefix + w.index, 'data-worker': prefix + w.index},
    h('th', `${prefix}worker ${w.index}`), h('td', stale ? pill('calm', `was ${state}`) : pill(toneOf(w.health?.state), state)),
    h('td', w.host), h('td.dim', w.address || UNKNOWN),
    number(+w.pid || UNKNOWN), number(count(w.restarts)), number(age(w.report?.started)),
    h('td', w.last_exit ? `${w.last_exit.status}, ${ago(w.last_exit.time)}` : UNKNOWN));
}
