// The buttons that change a topology. Each call names the submission that its dialog was opened for, and nimbus
// supplies the text of the outcome.

import {call} from '../lib/api.js';
import {confirm} from '../lib/dialog.js';
import {h} from '../lib/dom.js';
import {moment} from '../lib/format.js';
import {own} from '../lib/model.js';
import {change} from '../lib/socket.js';

// These mirror nimbus's limits, which it also enforces, and the CLI's default waits.
const MAX_WORKERS = 1024, MAX_TASKS = 4000, SET_ACTIVE_WAIT = '30s', REBALANCE_WAIT = '300s';

// actions takes the poll of the topology's status.
export function actions(scope, latest) {
  return (status, components) => {
    const {name, deployment, release} = status;
    const barred = scope.session().barred ?? (status.killing ? 'It is being killed' : null);
    const send = (method, request) => change(method, {name, deployment, ...request}).finally(() => latest.again());
    const button = (id, label, question) => h('button', {
      key: id, name: id, disabled: !!barred, title: barred,
      onclick: () => confirm(scope, {subject: `${label} ${name}`, ...question(send, status, components)}),
    }, label);
    return h('div.actions',
      release?.trial ? button('rollback', 'Call off the trial', callOff) : release?.current > 1 && button('rollback', 'Roll back', rollBack),
      status.inactive ? button('activate', 'Activate', setActive) : button('deactivate', 'Deactivate', setActive),
      button('rebalance', 'Rebalance', rebalance), button('kill', 'Kill', kill));
  };
}

// ended converts a reply's Outcome to a dialog's outcome.
function ended({outcome: {state, summary, notes, output}}) {
  if (state === 'OUTCOME_STATE_FAILED') throw Object.assign(new Error(summary), {notes, output});
  return {tone: state === 'OUTCOME_STATE_DONE' && !notes.length ? 'good' : 'limit', text: summary, notes, output};
}

function setActive(send, {name, inactive}) {
  const verb = inactive ? 'Activate' : 'Deactivate';
  return {
    title: `${verb} ${name}?`, verb, doing: 'Telling the workers…',
    body: h('p', inactive ? 'Its spouts take input again.' : 'Its spouts stop taking input. Pending tuples are still processed.'),
    act: () => send('Nimbus/SetActive', {active: inactive, wait: SET_ACTIVE_WAIT}).then(ended),
  };
}

function rebalance(send, {name, workers, assignment}, components) {
  const counts = components.map(c => [c.name, own(assignment?.blueprint.tasks, c.name) ?? c.spec.tasks]);
  const field = (label, id, value, max) => h('label', label, h('input', {type: 'number', name: id, min: 1, max, required: true, value}));
  return {
    title: `Rebalance ${name}`, verb: 'Rebalance', doing: 'Starting the new workers…',
    body: [
      h('p', 'The old workers drain and stop before the new ones build their tasks. The result says if they could not drain.'),
      h('p', 'If a factory then fails, the topology is down until you fix the cause or rebalance it back.'),
      h('div.fields', field(h('b', 'Workers'), 'workers', workers.length || 1, MAX_WORKERS),
        counts.map(([component, n]) => field(`Tasks of ${component}`, `tasks/${component}`, n, MAX_TASKS))),
    ],
    // Only changed values are sent, so that after an upgrade the others still come from the code.
    act: form => send('Nimbus/Rebalance', {
      wait: REBALANCE_WAIT, workers: +form.get('workers') === workers.length ? 0 : +form.get('workers'),
      tasks: Object.fromEntries(counts.flatMap(([component, n]) =>
        +form.get(`tasks/${component}`) === n ? [] : [[component, +form.get(`tasks/${component}`)]])),
    }).then(ended),
  };
}

function kill(send, {name, submitted}) {
  return {
    title: `Kill ${name}?`, verb: 'Kill', doing: 'Draining…', danger: true,
    body: [
      h('p', `This is the ${name} that was submitted at ${moment(submitted)}.`),
      h('p', 'It drains, and then is gone from the cluster. Its dead letters, durable folders and logs stay on their hosts.'),
    ],
    async act() {
      const {drained, summary, notes} = await send('Nimbus/Kill', {refuse_if_gone: true});
      return {tone: drained ? 'good' : 'limit', text: summary, notes};
    },
  };
}

function callOff(send, {name, release: {newest, current}}) {
  return {
    subject: `Call off the trial of ${name}`, title: `Call off revision ${newest.number} of ${name}?`,
    verb: 'Call off', doing: 'Calling it off…', danger: true,
    body: h('p', `Its trial ends, and revision ${current} runs again.`),
    async act() {
      await send('Releases/Rollback', {to: current, current, newest: newest.number, call_off: true});
      return {tone: 'calm', text: `The trial is called off, and revision ${current} is to run again.`};
    },
  };
}

function rollBack(send, {name}) {
  async function prepare(signal) {
    const {revisions, trial} = await call('Releases/ListRevisions', {name}, signal), newest = revisions.at(-1).number;
    if (trial) return {body: h('p', `Revision ${newest} is on trial now. Wait for the verdict, or call the trial off.`), verb: null};
    const earlier = revisions.filter(({state}) => state === 'REVISION_STATE_SUPERSEDED').reverse();
    if (!earlier.length) return {body: h('p', 'No earlier revision is known to work.'), verb: null};
    const current = revisions.find(({state}) => state === 'REVISION_STATE_CURRENT').number;
    return {
      body: [
        h('p', `A copy of the chosen revision replaces revision ${current}, with a trial of its own.`),
        h('select', {name: 'to', 'aria-label': 'Revision'},
          earlier.map(({number, created}) => h('option', {value: number}, `Revision ${number}, of ${moment(created)}`))),
      ],
      act: form => goBack({to: form.get('to'), current, newest}),
    };
  }
  async function goBack(request) {
    const {revision, changes, dropped, unchecked, notes} = await send('Releases/Rollback', request);
    const text = changes ?
      `Revision ${revision}, a copy of revision ${request.to}, has begun its trial. The topology’s page shows the verdict.` :
      `Revision ${request.to} is the same as revision ${revision}, which is current, so nothing was changed.`;
    return {tone: 'calm', text, notes: [...dropped, unchecked, ...notes]};
  }
  return {title: `Roll ${name} back?`, body: h('p.dim', 'Reading its history…'), verb: 'Roll back', doing: 'Checking…', danger: true, prepare};
}
