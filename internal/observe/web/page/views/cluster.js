// The whole cluster: a card for each topology, worst first, and the hosts. Nimbus filters and sums its own samples, so
// this view queries no worker, and costs about the same for a thousand topologies as for thirty.

import {call, poll} from '../lib/api.js';
import {sparkline} from '../lib/chart.js';
import {now} from '../lib/clock.js';
import {h} from '../lib/dom.js';
import {age, count, plural, rate, sum, word} from '../lib/format.js';
import {badge, causeName, needsAttention, stateName, states, toneOf} from '../lib/health.js';
import {choice, empty, showMore, tile, trouble} from '../lib/parts.js';
import {link, onAddress, param, setParams} from '../lib/route.js';
import {searchField} from '../lib/search.js';
import {hostSearch, hosts, hostsTile} from './hosts.js';

const CARDS = 24;
// Nimbus samples every 5 seconds, and may wait longer than that for a host that hangs.
const SAMPLE_LIFE = 30_000;

const shortName = state => word(state, 'HEALTH_STATE');
const chosenState = () => [...states.keys()].find(state => shortName(state) === param('state'));

export function cluster(scope) {
  const page = showMore('cards', CARDS);
  const samples = poll(scope, 2500, signal =>
    call('Dashboard/Overview', {name_contains: param('find').trim(), state: chosenState(), gravest: page.limit()}, signal));
  const nodes = poll(scope, 2500, signal => call('Nimbus/Nodes', {}, signal));
  onAddress(scope.signal, () => samples.again());

  return () => {
    const overview = samples.value;
    if (!overview) return trouble(samples);
    const stopped = overview.sampled && now() - Date.parse(overview.sampled) > SAMPLE_LIFE, stale = samples.stale || stopped;
    const total = sum(Object.values(overview.states), n => n), leader = !nodes.stale && nodes.value?.leader;
    return [
      trouble(samples) || stopped &&
        h('p.notice.fault', {role: 'alert'}, `Nimbus has taken no sample for ${age(overview.sampled)}, so the figures are that old.`),
      h('section.tiles', {class: stale && 'stale'}, overview.sampled ? tiles(overview, total, stale) : [], hostsTile(nodes)),
      h('div.heading', h('h2', 'Topologies'), filters(overview, total, stale)),
      overview.topologies.length ? h('section.cards', {class: stale && 'stale'}, overview.topologies.map(glance => card(glance, stale))) :
        h('section.panel', empty(whyNone(overview, total))),
      page.button(overview.matching),
      h('div.heading', h('h2', 'Hosts'), hostSearch(nodes), leader && h('small.dim', `led by the nimbus at ${leader.address}`)),
      !samples.stale && trouble(nodes),
      nodes.value && hosts(nodes.value.nodes, nodes.stale),
    ];
  };
}

function whyNone({sampled}, total) {
  const name = param('find').trim();
  if (!sampled) return 'This nimbus has just started, and takes its first sample in a few seconds.';
  if (name && !chosenState()) return ['No topology matches. If one of that name was killed, ', h('a', {href: link(name)}, 'see its dead letters'), '.'];
  return total ? 'No topology matches.' : ['Nothing runs yet. Start with ', h('code', 'topo submit ./your/package'), '.'];
}

function tiles(overview, total, stale) {
  const troubled = [...states.keys()].filter(state => needsAttention(state) && overview.states[state]);
  const down = overview.workers - overview.workers_running, unlessStale = note => stale ? 'not known now' : note;
  return [
    tile('Topologies', count(total), unlessStale(troubled.map(state => `${count(overview.states[state])} ${shortName(state)}`).join(', ') ||
      'none needs attention'), troubled.length > 0 && toneOf(troubled[0])),
    tile('Reading', rate(overview.rate), 'all spouts together'),
    tile('Workers', count(overview.workers), unlessStale(down > 0 ? `${count(down)} not running` : 'all running'), down > 0 && 'limit'),
  ];
}

function filters(overview, total, stale) {
  const present = stale ? [] : [...states.keys()].filter(state => overview.states[state] || state === chosenState());
  return [
    searchField('Find a topology', 'find'),
    total > 0 && choice([['', ['All ', h('small', count(total))]], ...present.map(state => [shortName(state), [
      h('i.swatch', {class: toneOf(state)}), stateName(state), ' ', h('small', count(overview.states[state] ?? 0)),
    ]])], param('state'), state => setParams({state})),
  ];
}

function card({name, health, finding, outline, rates}, stale) {
  const grave = needsAttention(health?.state), cause = finding && causeName(finding.cause);
  const named = cause && health?.state !== 'HEALTH_STATE_HEALTHY' && !finding.text.toLowerCase().includes(cause.toLowerCase());
  return h('a.card', {key: name, href: link(name), class: toneOf(health?.state)},
    h('header', h('h3', {title: name}, name), badge(health, stale)),
    h('div', h('p', stale && !grave ? 'Its health is not known now.' : [named && h('b', cause, ': '), finding?.text]),
      finding?.error && h('samp', finding.error)),
    h('div.flow', h('strong', rate(health?.workers_running ? rates.at(-1) : null)), sparkline(rates.map(Number))),
    h('footer', [
      `${health?.workers_running ?? 0} of ${plural(outline.workers, 'worker')}`, plural(outline.tasks, 'task'),
      +outline.revision > 0 && `revision ${outline.revision}`, outline.submitted && `${age(outline.submitted)} old`,
    ].filter(Boolean).join(' · ')));
}
