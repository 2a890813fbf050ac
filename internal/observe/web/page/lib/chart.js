// Line charts over time. The lines are an SVG that is stretched to its box, and the labels are HTML beside it, so
// nothing has to be measured.

import {h} from './dom.js';
import {clock, minute} from './format.js';

const SIZE = 1000; // the width and height of the SVG's coordinate space
const THEME_COLOURS = 8, GOLDEN_ANGLE = 137.508;

// ceiling returns a round number that is no less than n, and whose half is round too.
function ceiling(n) {
  if (!(n > 0)) return 1;
  const power = 10 ** Math.floor(Math.log10(n));
  return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find(step => step * power >= n * 0.999);
}

// pathOf skips values that are NaN. An isolated point shows as a dot, because of the line's round cap.
function pathOf(values, x, y, joined) {
  let d = '', drawing = false;
  values.forEach((value, i) => {
    if (!Number.isNaN(value)) {
      const point = `${x(i).toFixed(1)} ${y(value).toFixed(1)}`;
      d += drawing && joined(i) ? `L${point}` : `M${point}h0`;
    }
    drawing = !Number.isNaN(value);
  });
  return d;
}

const canvas = (...lines) => h('svg', {viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: 'none'}, lines);

export function sparkline(values) {
  const top = Math.max(...values) * 1.1 || 1;
  const d = pathOf(values, i => SIZE * i / Math.max(1, values.length - 1), value => SIZE * (1 - value / top), () => true);
  return h('div.sparkline', canvas(values.length > 1 && h('path.area', {d: `${d}V${SIZE}H0Z`}), h('path.line', {d})));
}

// chart draws series between two times. Each series is {name, colour, values}, with one value for each of the times.
// joined says whether the sample at an index connects to the previous one. cursor is the index of the sample whose
// values are shown, or undefined. point is called with the time under the pointer, or with no argument when it leaves.
export function chart({title, times, joined, series, from, to, format, top, cursor, point}) {
  top ??= ceiling(series.reduce((most, s) => s.values.reduce((most, v) => v > most ? v : most, most), 0));
  const across = i => (times[i] - from) / (to - from);
  const line = ({colour, values}) => h('path.line', {
    style: {stroke: colour},
    d: pathOf(values, i => SIZE * across(i), value => SIZE * (1 - value / top), joined),
  });
  const onpointermove = ({currentTarget, clientX}) => {
    const box = currentTarget.getBoundingClientRect();
    point(from + (to - from) * (clientX - box.left) / box.width);
  };
  const known = cursor === undefined ? [] : series.filter(s => !Number.isNaN(s.values[cursor]));
  const readout = known.length > 0 && h('div.cursor', {
    class: across(cursor) > 0.5 && 'late', style: {left: `${100 * across(cursor)}%`},
  }, h('div.readout', h('b', clock(times[cursor])),
    known.sort((a, b) => b.values[cursor] - a.values[cursor]).slice(0, 6).map(s =>
      h('div', swatch(s.colour), h('span', s.name), h('b', format(s.values[cursor]))))));

  return h('figure.chart', {key: title},
    h('figcaption', title),
    h('div.scale', [top, top / 2, 0].map(value => h('span', format(value)))),
    h('div.plot', {onpointermove, onpointerleave: () => point()}, canvas(series.map(line)), readout),
    h('div.axis', [from, (from + to) / 2, to].map(time => h('span', minute(time), time === to && ' UTC'))));
}

// colourOf gives each series its own colour. If the theme has too few, the hues advance by the golden angle, in three
// shades. Similar hues are 8 or 13 series apart, and so differ in shade.
export function colourOf(index, total) {
  if (total <= THEME_COLOURS) return `var(--series-${index})`;
  const hue = (270 + GOLDEN_ANGLE * index) % 360, shade = 0.14 * (index % 3);
  return `light-dark(oklch(${0.46 + shade} 0.16 ${hue}), oklch(${0.58 + shade} 0.15 ${hue}))`;
}

export const swatch = colour => h('i.swatch', {style: {background: colour}});
