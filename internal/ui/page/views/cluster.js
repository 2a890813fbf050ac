// The whole cluster: a card for each topology, the gravest first, and the hosts.

import {call, poll} from '../lib/api.js';
import {sparkline} from '../lib/chart.js';
import {h} from '../lib/dom.js';
import {UNKNOWN, age, amount, bytes, count, plural, rate, sum} from '../lib/format.js';
import {stateOf, verdict, workerState} from '../lib/model.js';
import {empty, meter, number, pill, table, tile, trouble} from '../lib/parts.js';
import {link} from '../lib/route.js';

const tones = ['fault', 'limit', 'good', 'calm'];

export function cluster(scope) {
  const latest = poll(scope, 2500, signal =>
    Promise.all(['Nimbus/List', 'Nimbus/Nodes', 'Dashboard/Overview'].map(method => call(method, {}, signal))));

  return () => {
    if (!latest.value) return trouble(latest);
    const [{topologies}, {nodes, leader}, overview] = latest.value;
    const glances = new Map(overview.topologies.map(glance => [glance.name, glance]));
    const cards = topologies.map(status => {
      const glance = glances.get(status.name);
      return {status, glance, ...verdict(glance?.finding?.cause ?? 'CAUSE_STARTING')};
    }).sort((a, b) => tones.indexOf(a.tone) - tones.indexOf(b.tone));
    const workers = topologies.flatMap(status => status.workers), troubled = cards.filter(card => card.grave);
    const lost = nodes.filter(node => !node.live).length, down = workers.length - running(workers);
    return [
      trouble(latest),
      h('section.tiles',
        tile('Topologies', count(topologies.length), troubled.length ? `${troubled.length} to look at` : 'none in trouble',
          troubled[0]?.tone),
        tile('Reading', rate(sum(cards, card => card.glance?.rates.at(-1))), 'all spouts together'),
        tile('Workers', count(workers.length), down ? `${down} not running` : 'all running', down && 'fault'),
        tile('Hosts', count(nodes.length), lost ? `${lost} lost` : 'all live', lost && 'fault')),
      h('h2', 'Topologies'),
      cards.length ? h('section.cards', cards.map(card)) :
        h('section.panel', empty(['Nothing runs yet. Start with ', h('code', 'topo submit ./your/package'), '.'])),
      h('h2', 'Hosts', leader && h('small', `led by the nimbus at ${leader.address}`)),
      h('section.panel', nodes.length ? hosts(nodes) : empty(['None has joined. Start one with ', h('code', 'topo supervisor'), '.'])),
    ];
  };
}

const running = workers => workers.filter(worker => workerState(worker) === 'running').length;

function card({status, glance, tone, label}) {
  const tasks = sum(Object.values(status.assignment?.tasks ?? {}), placed => placed.workers.length);
  return h('a.card', {key: status.name, href: link(status.name), class: tone},
    h('header', h('h3', status.name), pill(tone, status.killing ? 'Killing' : label)),
    h('p', glance?.finding?.text ?? 'Waiting for its first figures', glance?.finding?.error && h('samp', glance.finding.error)),
    h('div.flow', h('strong', rate(glance?.rates.at(-1))), sparkline(glance?.rates.map(Number) ?? [])),
    h('footer', [
      stateOf(status), `${running(status.workers)} of ${plural(status.workers.length, 'worker')}`, plural(tasks, 'task'),
      `up ${age(status.submitted)}`,
    ].join(' · ')));
}

function hosts(nodes) {
  const claimed = (node, resource, write) => {
    const part = +(node.claimed?.[resource] ?? 0), all = +(node.host.capacity?.[resource] ?? 0);
    return h('td', all ? [meter(['accent', part / all]), `${write(part)} of ${write(all)}`] : UNKNOWN);
  };
  const state = node => !node.live ? pill('fault', 'lost') :
    node.cordon ? pill('limit', node.workers ? 'draining' : 'drained') : pill('good', 'live');
  return table(['Host', 'State', 'Address', 'Labels', 'Cores claimed', 'Memory claimed', '#Workers', '#Tasks', 'Topologies'],
    nodes.map(node => h('tr', {key: node.host.id},
      h('th', node.host.id), h('td', state(node)), h('td.dim', node.host.address),
      h('td.wrap', Object.entries(node.host.labels).map(([key, value]) => h('code', `${key}=${value}`))),
      claimed(node, 'cpu_millis', n => amount(n / 1000)), claimed(node, 'memory_bytes', bytes),
      number(count(node.workers)), number(count(node.tasks)),
      h('td.wrap', node.topologies.map(name => h('a', {href: link(name)}, name))))));
}
