// The cluster's hosts: those that are lost or take no work come first.

import {h} from '../lib/dom.js';
import {UNKNOWN, amount, bytes, count, plural} from '../lib/format.js';
import {empty, meter, number, pill, showMore, table, tile} from '../lib/parts.js';
import {link, param} from '../lib/route.js';
import {searchField} from '../lib/search.js';

const ROWS = 20, MAX_LINKS = 5;
const tones = ['fault', 'limit', 'good'];
const page = showMore('hosts', ROWS);

// A host that has been drained may go away.
const isLost = ({live, cordon, workers}) => !live && (!cordon || workers > 0);

function stateOf(node) {
  const {host, cordon, workers} = node;
  if (isLost(node)) return ['fault', 'lost'];
  if (host.problem) return ['fault', 'takes no work'];
  return cordon ? ['limit', workers ? 'draining' : 'drained'] : ['good', 'live'];
}

// hostsTile takes the poll of the nodes.
export function hostsTile({value, stale}) {
  if (!value || stale) return tile('Hosts', count(value?.nodes.length), 'not known now');
  const lost = value.nodes.filter(isLost).length, troubled = value.nodes.filter(node => node.host.problem).length;
  const notes = [lost > 0 && `${count(lost)} lost`, troubled > 0 && `${count(troubled)} with a problem`].filter(Boolean);
  const allWell = value.nodes.every(node => node.live) ? 'all live' : 'all live or drained';
  return tile('Hosts', count(value.nodes.length), notes.join(', ') || (value.nodes.length ? allWell : 'none has joined'),
    notes.length > 0 && 'fault');
}

export const hostSearch = ({value}) => (value?.nodes.length > ROWS || param('host')) && searchField('Find a host', 'host');

const labelsOf = ({labels}) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

// matches looks for the text in what a host's row has: its id, its address, its labels and its topologies.
const matches = ({host, topologies}, text) =>
  [host.id, host.address, ...labelsOf(host), ...topologies].some(part => part.toLowerCase().includes(text));

export function hosts(all, stale) {
  if (!all.length) return h('section.panel', empty(['None has joined. Start one with ', h('code', 'topo supervisor'), '.']));
  const wanted = param('host').trim().toLowerCase(), nodes = all.filter(node => matches(node, wanted));
  if (!nodes.length) return h('section.panel', empty('No host matches.'));
  const rank = node => tones.indexOf(stateOf(node)[0]);
  return [
    h('section.panel.hosts', {class: stale && 'stale'},
      table(['Host', 'State', 'Address', 'Labels', 'Cores claimed', 'Memory claimed', '#Workers', '#Tasks', 'Topologies'],
        nodes.toSorted((a, b) => rank(a) - rank(b)).slice(0, page.limit()).map(node => rows(node, stale)))),
    page.button(nodes.length),
  ];
}

function rows(node, stale) {
  const {id, address, capacity, problem, no_room_for: tooLarge} = node.host, [tone, state] = stateOf(node);
  const claimed = (resource, write) => {
    const part = +(node.claimed?.[resource] ?? 0), all = +(capacity?.[resource] ?? 0);
    return h('td', all ? [meter(['accent', part / all]), `${write(part)} of ${write(all)}`] : UNKNOWN);
  };
  const more = node.topologies.length - MAX_LINKS;
  const note = problem || tooLarge.length > 0 && `has no room on its disk for ${plural(tooLarge.length, 'file')} that topologies need`;
  return [
    h('tr', {key: id},
      h('th', id), h('td', stale ? pill('calm', `was ${state}`) : pill(tone, state)), h('td.dim', address),
      h('td.wrap', labelsOf(node.host).map(label => h('code', label))),
      claimed('cpu_millis', n => amount(n / 1000)), claimed('memory_bytes', bytes),
      number(count(node.workers)), number(count(node.tasks)),
      h('td.wrap.names', node.topologies.slice(0, MAX_LINKS).map(name => h('a', {href: link(name)}, name)),
        more > 0 && h('span.dim', `and ${count(more)} more`))),
    note ? h('tr.remark', {key: `${id}/problem`}, h('td', {colspan: 9, class: problem ? 'fault' : 'limit'}, h('p', `It ${note}.`))) : [],
  ];
}
