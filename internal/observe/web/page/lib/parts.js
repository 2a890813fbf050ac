// Small components that several views share.

import {h} from './dom.js';
import {age, ago, count, moment, percent, span} from './format.js';
import {param, setParams} from './route.js';

export const pill = (tone, text) => h('span.pill', {class: tone}, text);

export const empty = text => h('p.empty', text);

// tile is a link if it has an href.
export const tile = (label, value, note, tone, href) => h(href ? 'a.tile' : 'div.tile', {class: tone, href, 'data-label': label},
  h('span.label', label), h('strong', value), h('span.note', {title: note || null}, note || '\u00a0'));

// prose shows what nimbus has put between backticks as code.
export const prose = text => text.split(/`([^`]+)`/).map((part, i) => i % 2 ? h('code', part) : part);

export const when = (time, text = ago(time)) => h('time', {datetime: time, title: moment(time)}, text);

// output folds away what a worker printed, if there is any.
export const output = (text, open) => text && h('details', {open}, h('summary', 'Its last output'), h('samp', text));

// entry is an item in a list of events. It can be marked as still ongoing.
export const entry = ({key, tone, label, title, subject, time, lasts, text, output: printed}) => h('li', {key},
  h('header', pill(tone, label), title && h('b', title), subject && h('span', subject),
    time && when(time, `${lasts ? `for ${age(time)}, since` : `${ago(time)}, at`} ${moment(time)}`)),
  text && h('samp', text), output(printed, !text));

// table takes the column headings and a description of each row. A heading that starts with # is for a numeric column.
export function table(heads, rows) {
  const head = text => text.startsWith('#') ? h('th.number', text.slice(1)) : h('th', text);
  return h('div.scroll', h('table', h('thead', h('tr', heads.map(head))), h('tbody', rows)));
}

export const number = (text, tone) => h('td.number', {class: tone}, text);

// meter shows shares of a whole, each given as [tone, share].
export const meter = (...shares) =>
  h('span.meter', shares.map(([tone, share]) => h('i', {class: tone, style: {width: percent(share)}})));

// trouble says why a poll is stale, if it is.
export const trouble = ({stale, time}) => !!stale && h('p.notice.fault.trouble', {role: 'alert'},
  time ? [h('b', `What is shown is ${span((Date.now() - time) / 1000)} old`), ': '] : '', stale);

// choice is a row of buttons, each given as [value, content], of which one is pressed.
export const choice = (options, chosen, change) => h('div.choice', options.map(([value, content]) =>
  h('button', {'data-value': value, 'aria-pressed': String(value === chosen), onclick: () => change(value)}, content)));

// showMore stores how much of a long list is shown in a URL parameter. Each click on its button doubles the amount.
export function showMore(key, first) {
  const limit = () => /^[1-9]\d{0,5}$/.test(param(key)) ? +param(key) : first;
  const button = total => total > limit() && h('button.more', {name: key, onclick: () => setParams({[key]: 2 * limit()})},
    `Show more (${count(limit())} of ${count(total)} shown)`);
  return {limit, button};
}

export const select = (label, options, value, change) =>
  h('select', {'aria-label': label, value, onchange: event => change(event.target.value)},
    options.map(([value, text]) => h('option', {value}, text ?? value)));
