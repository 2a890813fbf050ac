// The last hour: the diagnosis as a strip, and a chart for each figure with a line for each component.

import {call, poll} from '../lib/api.js';
import {chart, swatch} from '../lib/chart.js';
import {h} from '../lib/dom.js';
import {amount, clock, percent, plural, seconds} from '../lib/format.js';
import {verdict} from '../lib/model.js';
import {empty, trouble} from '../lib/parts.js';

const MINUTE = 60_000, HOUR = 60 * MINUTE, EVERY = 5000, COLOURS = 8;
const ranges = [['5 min', 5 * MINUTE], ['15 min', 15 * MINUTE], ['1 hour', HOUR]];

// Those that are optional are left out while they have nothing but zeros. A timing of 0 means that there was none.
const figures = [
  {figure: 'in_rate', title: 'Tuples in, a second', format: amount},
  {figure: 'busy', title: 'Time busy', format: percent, top: 1},
  {figure: 'complete_p99', title: 'Time to complete, p99', format: seconds, timing: true},
  {figure: 'execute_p99', title: 'Time to execute, p99', format: seconds, timing: true},
  {figure: 'pending', title: 'Pending and held', format: amount},
  {figure: 'failure_rate', title: 'Failures, a second', format: amount},
  {figure: 'dead_letter_rate', title: 'Dead letters, a second', format: amount, optional: true},
  {figure: 'lag', title: 'Lag', format: amount, optional: true},
];

// extend returns the samples with those of a TrendsResponse after them, and without any over an hour older than the last.
function extend(old = {times: [], causes: [], values: new Map()}, {times, causes, trends, left_out}) {
  if (!times.length) return old;
  const all = [...old.times, ...times.map(Date.parse)], first = all.findIndex(time => all.at(-1) - time < HOUR);
  const values = new Map(trends.map(trend => {
    const key = `${trend.component}/${trend.figure}`;
    return [key, [...old.values.get(key) ?? old.times.map(() => NaN), ...trend.values.map(Number)].slice(first)];
  }));
  return {after: times.at(-1), times: all.slice(first), causes: [...old.causes, ...causes].slice(first), values, left_out};
}

export function charts(scope, name) {
  const latest = poll(scope, EVERY, async (signal, old) =>
    extend(old, await call('Dashboard/Trends', {name, after: old?.after}, signal)));
  let chosen, pointed, only;
  const set = change => (...values) => {
    change(...values);
    scope.redraw();
  };

  return (_, components) => {
    const samples = latest.value;
    if (!samples?.times.length) return trouble(latest) || empty('Nimbus takes a sample every five seconds. The first is on its way.');
    const to = samples.times.at(-1);
    const range = chosen ?? ranges.find(([, length]) => 2 * length >= to - samples.times[0])[1], from = to - range;
    const first = samples.times.findIndex(time => time >= from), times = samples.times.slice(first);
    const cursor = pointed && times.findIndex(time => time >= Math.min(pointed - EVERY / 2, to));
    const lines = components.map((c, i) => ({name: c.name, colour: `var(--series-${i % COLOURS})`}));

    const drawn = figures.map(({figure, timing, optional, ...rest}) => {
      const series = lines.filter(line => !only || line.name === only).map(line => {
        const values = samples.values.get(`${line.name}/${figure}`)?.slice(first) ?? times.map(() => NaN);
        return {...line, values: timing ? values.map(value => value || NaN) : values};
      });
      if (optional && !series.some(({values}) => values.some(value => value > 0))) return [];
      return chart({...rest, times, series, from, to, cursor, point: set(time => pointed = time)});
    });
    return [
      trouble(latest),
      h('div.tools',
        h('div.legend', lines.map(({name, colour}) => h('button', {
          class: only && only !== name && 'off', 'aria-pressed': String(only === name), title: 'Show it alone, or all again',
          onclick: set(() => only = only === name ? undefined : name),
        }, swatch(colour), name))),
        h('div.choice', ranges.map(([title, length]) =>
          h('button', {'aria-pressed': String(length === range), onclick: set(() => chosen = length)}, title)))),
      strip(times, samples.causes.slice(first), from, range),
      h('div.charts', drawn),
      samples.left_out > 0 && empty(`Nimbus has no room for the history of ${plural(samples.left_out, 'component')}.`),
    ];
  };
}

// strip has a stretch for each run of samples with one cause.
function strip(times, causes, from, range) {
  const runs = [];
  times.forEach((time, i) => {
    if (i > 0 && causes[i] === causes[i - 1] && time - times[i - 1] < 4 * EVERY) runs.at(-1).end = time;
    else runs.push({start: Math.max(from, time - EVERY), end: time, ...verdict(causes[i])});
  });
  return h('div.strip', h('span', 'Diagnosis'), h('div', runs.map(({start, end, tone, label}) => h('i', {
    class: tone, title: `${label}, from ${clock(start)} to ${clock(end)}`,
    style: {left: `${100 * (start - from) / range}%`, width: `${100 * (end - start) / range}%`},
  }))));
}
