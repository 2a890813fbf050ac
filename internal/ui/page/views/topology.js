// One topology. From the top: what is the matter, the main figures, the graph, and a tab with the details.

import {call, poll, within} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {age, amount, latency, plural, rate, seconds, sum} from '../lib/format.js';
import {componentsOf, failuresOf, stateOf, verdict} from '../lib/model.js';
import {empty, pill, tile, trouble} from '../lib/parts.js';
import {link} from '../lib/route.js';
import {actions} from './actions.js';
import {charts} from './charts.js';
import {errors, errorsOf} from './errors.js';
import {graph} from './graph.js';
import {letters} from './letters.js';
import {logs} from './logs.js';
import {tap} from './tap.js';
import {tasks} from './tasks.js';

const MAX_FINDINGS = 4;

// A tab is a view of (scope, name, argument, status), which is described from the status and its components. It is made
// anew for each submission of the name. One that outlives the topology then has no status and no components.
const tabs = [
  {id: 'charts', title: 'Charts', view: charts},
  {id: 'tasks', title: 'Tasks', view: tasks},
  {id: 'errors', title: 'Errors', view: errors},
  {id: 'letters', title: 'Dead letters', view: letters, forAdmins: true, outlives: true},
  {id: 'logs', title: 'Logs', view: logs, forAdmins: true},
  {id: 'tap', title: 'Tap', view: tap, forAdmins: true},
];

export function topology(scope, name) {
  const latest = poll(scope, 2000, signal => call('Nimbus/Status', {name}, signal));
  let submission = {}, open = {};

  // follow ends the scope of the buttons and of the open tab when the topology has gone, or has been submitted again.
  function follow(deployment) {
    if (submission.scope && submission.deployment === deployment) return;
    submission.scope?.end();
    const own = within(scope);
    submission = {deployment, scope: own, buttons: actions(own, latest)};
  }

  function details(tab, argument, status, components) {
    const allowed = !tab.forAdmins || scope.session().admin, key = [submission.deployment, tab.id, argument, allowed].join('/');
    if (open.key !== key) {
      open.scope?.end();
      const own = within(submission.scope);
      open = {key, scope: own, describe: allowed ? tab.view(own, name, argument, status) : forAdmins};
    }
    return h('div.tab', {key}, open.describe(status, components));
  }

  return (tabId, argument) => {
    if (latest.error?.code === 'NotFound') {
      follow(null);
      const tab = tabs.find(tab => tab.outlives);
      return [
        h('div.head', h('h1', name), pill('calm', 'not running')),
        h('p.notice.calm', `This cluster does not run ${name} now. Any dead letters that it left are below. `,
          h('a', {href: link()}, 'See what it runs.')),
        h('section.panel', h('nav.tabs', tabLink(name, tab, true)), details(tab, '', undefined, [])),
      ];
    }
    if (!latest.value) return trouble(latest);
    follow(latest.value.deployment);
    const status = latest.value, components = componentsOf(status), tab = tabs.find(tab => tab.id === tabId) ?? tabs[0];
    const standing = errorsOf(status, components).length;
    return [
      trouble(latest),
      h('div.head', h('h1', name), pill(stateOf(status) === 'active' ? 'good' : 'calm', stateOf(status)),
        h('span.dim', facts(status, components)), submission.buttons(status, components)),
      h('div.live', {class: latest.error && 'stale'},
        diagnosis(status), figures(status, components), graph(status, components, tab.id === 'tasks' && argument)),
      h('section.panel',
        h('nav.tabs', tabs.map(each => tabLink(name, each, each === tab, each.id === 'errors' && standing))),
        details(tab, argument, status, components)),
    ];
  };
}

const tabLink = (name, {id, title}, current, badge) =>
  h('a', {href: link(name, id), 'data-tab': id, 'aria-current': current && 'page'}, title, badge > 0 && h('span.badge', badge));

const forAdmins = () => empty('This shows what tuples hold, so it is for admins only.');

function facts({assignment, workers, submitted}, components) {
  return [
    plural(workers.length, 'worker'), plural(sum(components, c => c.tasks.length), 'task'),
    assignment && `revision ${assignment.blueprint.revision}`, `up ${age(submitted)}`,
    assignment?.next && `switching because ${assignment.next.reason}`,
  ].filter(Boolean).join(' · ');
}

function diagnosis({diagnosis: findings}) {
  return h('section.diagnosis', {'aria-label': 'Diagnosis'}, findings.slice(0, MAX_FINDINGS).map(({cause, text, error, advice}) => {
    const {tone, label} = verdict(cause);
    return h('div.finding', {class: tone}, pill(tone, label),
      h('div', h('strong', text), error && h('samp', error), advice && h('p', advice)));
  }), findings.length > MAX_FINDINGS && h('p.dim', `And ${findings.length - MAX_FINDINGS} more, which topo status lists.`));
}

function figures({oldest}, components) {
  const loads = components.filter(c => c.load), spouts = loads.filter(c => c.spout).map(c => c.load);
  const total = (loads, figure) => loads.length ? sum(loads, load => load[figure]) : null;
  const worst = figure => Math.max(0, ...spouts.map(load => load[figure]));
  const failing = loads.length ? sum(loads, failuresOf) : null, dead = total(loads.map(c => c.load), 'dead_letter_rate');
  const lag = total(spouts.filter(load => load.lag !== undefined), 'lag');
  return h('section.tiles',
    tile('Reading', rate(total(spouts, 'in_rate')), `${rate(total(spouts, 'ack_rate'))} acked`),
    tile('Latency, p99', latency(worst('complete_p99')), `median ${latency(worst('complete_p50'))}`),
    tile('Pending', amount(total(spouts, 'pending')), oldest ?
      `oldest ${seconds(oldest.seconds)}` + (oldest.holder && `, at ${oldest.holder}[${oldest.holder_task}]`) : 'nothing waits'),
    lag !== null && tile('Lag', amount(lag), 'not yet finished'),
    tile('Failures', rate(failing), 'of any cause', failing > 0 && 'fault'),
    tile('Dead letters', rate(dead),
      `${amount(sum(components, c => sum(c.tasks, task => task.report?.dead_lettered)))} since the workers started`, dead > 0 && 'fault'));
}
