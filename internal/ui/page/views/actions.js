// The buttons that change a topology.

import {call} from '../lib/api.js';
import {confirm} from '../lib/dialog.js';
import {h} from '../lib/dom.js';
import {count, sum} from '../lib/format.js';
import {own} from '../lib/model.js';

// actions takes the poll of the topology's status.
export function actions(scope, latest) {
  const change = async (method, request) => {
    const reply = await call(method, request);
    latest.again();
    return reply;
  };
  return (status, components) => {
    const barred = scope.session().barred ?? (status.killing ? 'It is being killed' : null);
    const button = (name, act) => h('button', {
      name: name.toLowerCase(), disabled: !!barred, title: barred, onclick: () => act(change, status, components),
    }, name);
    return h('div.actions',
      button(status.inactive ? 'Activate' : 'Deactivate', setActive), button('Rebalance', rebalance), button('Kill', kill));
  };
}

function setActive(change, {name, inactive}) {
  const verb = inactive ? 'Activate' : 'Deactivate';
  confirm({
    title: `${verb} ${name}?`, verb, doing: 'Storing…',
    text: inactive ? 'Its spouts take input again.' : 'Its spouts stop taking input. Pending tuples go on.',
    act: () => change('Nimbus/SetActive', {name, active: inactive}),
  });
}

function rebalance(change, {name, workers, assignment}, components) {
  const counts = components.map(c => [c.name, own(assignment?.blueprint.tasks, c.name) ?? c.spec.tasks]);
  const field = (label, id, value) => h('label', label, h('input', {type: 'number', name: id, min: 1, required: true, value}));
  confirm({
    title: `Rebalance ${name}`, verb: 'Rebalance', doing: 'Planning…',
    text: 'New workers start while the old ones still run. Those then drain, so nothing is lost.',
    fields: [
      field(h('b', 'Workers'), 'workers', workers.length || 1),
      counts.map(([component, n]) => field(`Tasks of ${component}`, `tasks/${component}`, n)),
    ],
    // Only what was changed is sent, so the rest still follows the code through an upgrade.
    act: form => change('Nimbus/Rebalance', {
      name, workers: +form.get('workers') === workers.length ? 0 : +form.get('workers'),
      tasks: Object.fromEntries(counts.flatMap(([component, n]) =>
        +form.get(`tasks/${component}`) === n ? [] : [[component, +form.get(`tasks/${component}`)]])),
    }),
  });
}

function kill(change, {name, deployment}) {
  confirm({
    title: `Kill ${name}?`, verb: 'Kill', doing: 'Draining…', danger: true,
    text: 'It drains, and then is gone from the cluster. Its dead letters, durable folders and logs stay on their hosts.',
    async act() {
      const {workers} = await change('Nimbus/Kill', {name, deployment});
      if (workers.some(worker => !worker.drained)) {
        throw new Error(`It was killed before it had drained. Its workers reported ${count(sum(workers, w => w.unacked))} ` +
          'unacked, for the next run to replay.');
      }
    },
  });
}
