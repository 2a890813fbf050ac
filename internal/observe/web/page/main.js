// The frame of the page: its bar, and the view that the address names.
//
// A view is a function of a scope, {signal, redraw, session, unreachable}. It starts its polls and streams, which end
// with the signal, and returns a function that describes it as it is now.

import {call, poll, within} from './lib/api.js';
import {draw, h} from './lib/dom.js';
import {pill} from './lib/parts.js';
import {link, onAddress, route} from './lib/route.js';
import {cluster} from './views/cluster.js';
import {topology} from './views/topology.js';

const root = document.documentElement;
const page = {signal: new AbortController().signal, redraw, session, unreachable: () => latestSession.error?.message};
// Nimbus answers this call from memory, so it also serves as the heartbeat. It detects a hung nimbus within three
// polls, and then marks all the other polls as stale.
const latestSession = poll(page, 2000, signal => call('Dashboard/Session', {}, signal), 4000);

let shown = {}, due = false;

// session says what the user may see and, if they have read-only access, why.
function session() {
  const {role, leads} = latestSession.value ?? {role: 'unknown'};
  const admin = role === '' || role === 'admin';
  return {admin, barred: !admin ? 'Only an admin may do this' : !leads ? 'Only the leader may do this' : null};
}

function redraw() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    const {name, tab, argument} = route();
    if (!shown.scope || shown.name !== name) {
      shown.scope?.end();
      const scope = within(page);
      shown = {name, scope, describe: name ? topology(scope, name) : cluster(scope)};
      document.title = name ? `${name} · Topo` : 'Topo';
    }
    draw(document.getElementById('app'), bar(name), h('main', {key: name}, standby(), shown.describe(tab, argument)));
  });
}

function bar(name) {
  const visitor = latestSession.value;
  return h('header.bar',
    h('a.brand', {href: link()}, h('img', {src: 'icon.svg', alt: ''}), 'Topo'),
    name ? h('nav', h('a', {href: link()}, 'Cluster'), h('span', '/'), h('b', name)) : h('nav', h('b', 'Cluster')),
    visitor?.role ? h('span.visitor', h('b', visitor.name), pill('calm', visitor.role)) : null,
    h('button.theme', {'aria-label': 'Switch between light and dark', title: 'Light or dark', onclick: switchTheme}, h('i')));
}

function standby() {
  const {leads, leader} = latestSession.value ?? {leads: true};
  if (leads || latestSession.stale) return null;
  if (!leader) return h('p.notice.limit', 'The cluster has no leader right now, so nothing can be changed.');
  return h('p.notice.calm', 'This nimbus is on standby: it shows everything, and changes nothing. The leader is ',
    /^https?:\/\//.test(leader.web) ? h('a', {href: `${leader.web}/${location.hash}`}, leader.web) : leader.address, '.');
}

// The page follows the system's theme until the user picks the other one, and again once they pick the system's.
function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (localStorage.theme || system) === 'dark' ? 'light' : 'dark';
  root.dataset.theme = localStorage.theme = next === system ? '' : next;
}

root.dataset.theme = localStorage.theme ?? '';
onAddress(page.signal, redraw);
document.addEventListener('visibilitychange', redraw); // to mark what has gone stale while the page was hidden
addEventListener('resize', redraw); // the graph wraps to the window's width
redraw();
