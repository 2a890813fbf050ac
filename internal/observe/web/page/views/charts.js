// The last hour: the health as a strip, and a chart for each figure with a line for each component.

import {call, poll} from '../lib/api.js';
import {chart, colourOf, swatch} from '../lib/chart.js';
import {h} from '../lib/dom.js';
import {amount, clock, percent, plural, seconds} from '../lib/format.js';
import {causeName, stateName, toneOf} from '../lib/health.js';
import {choice, empty, trouble} from '../lib/parts.js';
import {param, setParams} from '../lib/route.js';

const MINUTE = 60_000, HOUR = 60 * MINUTE, EVERY = 5000;
// Samples that are further apart are not joined.
const GAP = 4 * EVERY;
const ranges = [
  {id: '5m', title: '5 min', length: 5 * MINUTE}, {id: '15m', title: '15 min', length: 15 * MINUTE}, {id: '1h', title: '1 hour', length: HOUR},
];

// An optional chart is hidden while all its values are zero. A latency of 0 means that nothing was measured.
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

const none = {times: [], marks: [], values: new Map()};

// extend appends a TrendsResponse to the samples, and drops those over an hour older than the last. A sample's mark has
// its health, and whether it connects to the previous sample. The first sample from a restarted nimbus does not.
function extend(old, {times, causes, states, trends, left_out, since}) {
  if (!times.length) return old;
  const all = [...old.times, ...times.map(Date.parse)], first = all.findIndex(time => all.at(-1) - time < HOUR);
  const marks = times.map((time, i) => ({
    cause: causes[i], state: states[i],
    joined: (i > 0 || since === old.since) && Date.parse(time) - all[old.times.length + i - 1] < GAP,
  }));
  const values = new Map(trends.map(trend => {
    const key = `${trend.component}/${trend.figure}`;
    return [key, [...old.values.get(key) ?? old.times.map(() => NaN), ...trend.values.map(Number)].slice(first)];
  }));
  return {after: times.at(-1), since, times: all.slice(first), marks: [...old.marks, ...marks].slice(first), values, left_out};
}

export function charts(scope, name, _, {deployment}) {
  const latest = poll(scope, EVERY, async (signal, old = none) => {
    const reply = await call('Dashboard/Trends', {name, after: old.after}, signal);
    return reply.deployment === deployment ? extend(old, reply) : old;
  });
  let pointed;
  const point = time => {
    pointed = time;
    scope.redraw();
  };

  return (_, components, stale) => {
    const samples = latest.value, notice = !stale && trouble(latest);
    if (!samples?.times.length) return notice || empty('Nimbus takes a sample every five seconds. The first one is due shortly.');
    const to = samples.times.at(-1), only = components.find(c => c.name === param('component'))?.name;
    const range = ranges.find(({id}) => id === param('range')) ?? ranges.find(({length}) => 2 * length >= to - samples.times[0]);
    const from = to - range.length, first = samples.times.findIndex(time => time >= from);
    const times = samples.times.slice(first), marks = samples.marks.slice(first);
    const cursor = pointed && times.findIndex(time => time >= Math.min(pointed - EVERY / 2, to));
    const lines = components.map((c, i) => ({name: c.name, colour: colourOf(i, components.length)}));

    const drawn = figures.map(({figure, timing, optional, ...rest}) => {
      const series = lines.filter(line => !only || line.name === only).map(line => {
        const values = samples.values.get(`${line.name}/${figure}`)?.slice(first) ?? times.map(() => NaN);
        return {...line, values: timing ? values.map(value => value || NaN) : values};
      });
      if (optional && !series.some(({values}) => values.some(value => value > 0))) return [];
      return chart({...rest, times, joined: i => marks[i].joined, series, from, to, cursor, point});
    });
    return [
      notice,
      h('div.tools',
        h('div.legend', lines.map(({name, colour}) => h('button', {
          class: only && only !== name && 'off', 'aria-pressed': String(only === name), title: 'Show it alone, or all again',
          onclick: () => setParams({component: only === name ? '' : name}),
        }, swatch(colour), name))),
        choice(ranges.map(({id, title}) => [id, title]), range.id, id => setParams({range: id}))),
      strip(times, marks, from, range.length),
      h('div.charts', drawn),
      samples.left_out > 0 && empty(`Nimbus has no room for the history of ${plural(samples.left_out, 'component')}.`),
    ];
  };
}

// strip draws one segment for each run of samples with the same state and cause.
function strip(times, marks, from, range) {
  const runs = [];
  marks.forEach(({state, cause, joined}, i) => {
    const last = runs.at(-1), follows = last && joined;
    if (follows && last.state === state && last.cause === cause) last.end = times[i];
    else runs.push({start: follows ? last.end : Math.max(from, times[i] - EVERY / 2), end: times[i], state, cause});
  });
  return h('div.strip', h('span', 'Health'), h('div', runs.map(({start, end, state, cause}) => h('i', {
    class: toneOf(state), title: `${[...new Set([stateName(state), causeName(cause)])].join(': ')}, from ${clock(start)} to ${clock(end)}`,
    style: {left: `${100 * (start - from) / range}%`, width: `${100 * (end - start) / range}%`},
  }))));
}
