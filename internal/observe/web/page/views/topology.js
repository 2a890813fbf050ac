// One topology. From the top: the diagnosis, the main figures, the graph, and a tab with the details.

import {call, poll, within} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {ago, plural, sum} from '../lib/format.js';
import {badge} from '../lib/health.js';
import {componentsOf, stateOf} from '../lib/model.js';
import {empty, pill, trouble} from '../lib/parts.js';
import {link, param} from '../lib/route.js';
import {actions} from './actions.js';
import {charts} from './charts.js';
import {checkpoints} from './checkpoints.js';
import {diagnosis} from './diagnosis.js';
import {errors, errorsOf} from './errors.js';
import {eventTime} from './eventtime.js';
import {figures} from './figures.js';
import {graph} from './graph.js';
import {letters} from './letters.js';
import {logs} from './logs.js';
import {releaseNote, revisions} from './revisions.js';
import {tap} from './tap.js';
import {tasks} from './tasks.js';

// A tab is a view of (scope, name, argument, status). It is described from the status, the components and whether they
// are stale, and is recreated for each submission of the name. A tab that outlives its topology gets no status and no
// components. The admins' tabs make their own calls, and so do not fade when the status is stale.
const tabs = [
  {id: 'charts', title: 'Charts', view: charts},
  {id: 'tasks', title: 'Tasks', view: tasks},
  {id: 'time', title: 'Event time', view: eventTime, applies: status => status.loads.some(load => load.event_time)},
  {id: 'checkpoints', title: 'Checkpoints', view: checkpoints, applies: status => status.checkpoints},
  {id: 'revisions', title: 'Revisions', view: revisions},
  {id: 'errors', title: 'Errors', view: errors},
  {id: 'letters', title: 'Dead letters', view: letters, forAdmins: true, outlives: true},
  {id: 'logs', title: 'Logs', view: logs, forAdmins: true},
  {id: 'tap', title: 'Tap', view: tap, forAdmins: true},
];

export function topology(scope, name) {
  // The poll's value is null while the cluster has no such topology.
  const latest = poll(scope, 2000, signal =>
    call('Nimbus/Status', {name}, signal).catch(error => error.code === 'NotFound' ? null : Promise.reject(error)));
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
    return h('div.tab', {key, class: !tab.forAdmins && latest.stale && 'stale'}, open.describe(status, components, latest.stale));
  }

  return (tabId, argument) => {
    if (latest.value === null) {
      follow(null);
      const tab = tabs.find(tab => tab.outlives);
      return [
        trouble(latest),
        h('div.head', h('h1', name), pill('calm', 'not running')),
        h('p.notice.calm', `This cluster does not run ${name} now. Any dead letters that it left are below. `,
          h('a', {href: link()}, 'See what it runs.')),
        h('section.panel', h('nav.tabs', tabLink(name, tab, true)), details(tab, '', undefined, [])),
      ];
    }
    if (!latest.value) return trouble(latest);
    follow(latest.value.deployment);
    const status = latest.value, components = componentsOf(status);
    // A topology whose keys in etcd cannot be read may have no graph.
    const possible = tabs.filter(each => components.length > 0 || each.id === 'errors' || each.outlives);
    const tab = possible.find(each => each.id === tabId) ?? possible[0];
    const shown = possible.filter(each => each === tab || !each.applies || each.applies(status));
    const errorCount = errorsOf(status, components).length;
    return [
      trouble(latest),
      h('div.head', head(status, components, latest.stale), submission.buttons(status, components)),
      h('div.live', {class: latest.stale && 'stale'},
        diagnosis(submission.scope, latest),
        components.length > 0 && [figures(status, components), graph(status, components, param('component'))]),
      h('section.panel',
        h('nav.tabs', shown.map(each => tabLink(name, each, each === tab, each.id === 'errors' && errorCount))),
        details(tab, argument, status, components)),
    ];
  };
}

const tabLink = (name, {id, title}, current, count) =>
  h('a', {key: id, href: link(name, id), 'data-tab': id, 'aria-current': current && 'page'}, title, count > 0 && h('span.badge', count));

const forAdmins = () => empty('This shows the contents of tuples, so it is for admins only.');

function head(status, components, stale) {
  const {name, health, release, assignment, workers, submitted} = status;
  const facts = [
    `${health?.workers_running ?? 0} of ${plural(workers.length, 'worker')}`, plural(sum(components, c => c.tasks.length), 'task'),
    assignment && `revision ${assignment.blueprint.revision}`, submitted && `submitted ${ago(submitted)}`,
  ];
  return [
    h('h1', name), (stale || health?.state !== 'HEALTH_STATE_INACTIVE') && badge(health, stale), pill('calm', stateOf(status)),
    release && h('a', {href: link(name, 'revisions'), class: stale && 'stale'}, releaseNote(release)),
    h('span.dim.summary', {class: stale && 'stale'}, facts.filter(Boolean).join(' · ')),
  ];
}
