// Small pieces that several views have.

import {h} from './dom.js';
import {age, percent} from './format.js';

export const pill = (tone, text) => h('span.pill', {class: tone}, text);

export const empty = text => h('p.empty', text);

export const tile = (label, value, note, tone) =>
  h('div.tile', {class: tone}, h('span.label', label), h('strong', value), h('span.note', note || '\u00a0'));

// table takes the heads of its columns, of which those that start with # are for numbers, and a description of each row.
export function table(heads, rows) {
  const head = text => text.startsWith('#') ? h('th.number', text.slice(1)) : h('th', text);
  return h('div.scroll', h('table', h('thead', h('tr', heads.map(head))), h('tbody', rows)));
}

export const number = (text, tone) => h('td.number', {class: tone}, text);

// meter shows shares of a whole, each given as [tone, share].
export const meter = (...shares) =>
  h('span.meter', shares.map(([tone, share]) => h('i', {class: tone, style: {width: percent(share)}})));

// trouble says that the latest poll has failed, if it has.
export const trouble = ({error, time}) => error && h('p.notice.fault', {role: 'alert'},
  error.message, time ? `. What is shown is ${age(time)} old.` : '');

export const select = (label, options, value, change) =>
  h('select', {'aria-label': label, value, onchange: event => change(event.target.value)},
    options.map(([value, text]) => h('option', {value}, text ?? value)));
