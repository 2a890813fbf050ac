// Formats figures for people. The API encodes 64-bit integers and NaN as strings, which these functions accept too.

import {now} from './clock.js';

export const UNKNOWN = '–';

const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const short = new Intl.NumberFormat('en', {maximumSignificantDigits: 2});
const whole = new Intl.NumberFormat('en');

const ifKnown = write => value => value == null || !Number.isFinite(+value) ? UNKNOWN : write(+value);

export const amount = ifKnown(n => Math.abs(n) < 1 ? short.format(n) : compact.format(n).replace('K', 'k'));
export const count = ifKnown(n => whole.format(n));
export const rate = ifKnown(n => amount(n) + '/s');
export const percent = ifKnown(share => Math.round(share * 100) + '%');

export const seconds = ifKnown(s => {
  if (s === 0) return '0';
  if (s >= 120) return span(s);
  const rounded = +s.toPrecision(3); // rounding may reach the next unit
  const [scale, unit] = [[1, 's'], [1e-3, 'ms'], [1e-6, 'µs']].find(([scale]) => rounded >= scale) ?? [1e-9, 'ns'];
  return `${+(s / scale).toPrecision(s / scale < 10 ? 2 : 3)} ${unit}`;
});

// latency formats a duration for which 0 means that nothing was measured.
export const latency = s => seconds(s || null);

export const bytes = ifKnown(n => {
  const power = [0, 1, 2, 3].find(power => +(n / 1024 ** power).toFixed(1) < 1024) ?? 4;
  return `${+(n / 1024 ** power).toFixed(1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
});

const YEAR = 365.25 * 86400;

// span formats a number of seconds approximately.
export function span(s) {
  if (s < 120) return `${Math.floor(s)} s`;
  if (s < 7200) return `${Math.floor(s / 60)} min`;
  if (s < 172800) return `${Math.floor(s / 3600)} h`;
  return s < 2 * YEAR ? `${Math.floor(s / 86400)} d` : `${Math.floor(s / YEAR)} years`;
}

export const age = time => time ? span(Math.max(0, now() - new Date(time)) / 1000) : UNKNOWN;
export const ago = time => time ? `${age(time)} ago` : UNKNOWN;

// Times are shown in UTC and labelled so, to match those in nimbus's findings.
const iso = time => new Date(time).toISOString();
export const day = time => iso(time).slice(0, 10);
export const minute = time => iso(time).slice(11, 16);
export const clock = time => `${iso(time).slice(11, 19)} UTC`;
export const moment = time => `${day(time)} ${clock(time)}`;

export const plural = (n, thing) => `${count(n)} ${thing}${+n === 1 ? '' : 's'}`;

// word turns a protobuf enum's value, such as GROUPING_PARTIAL_KEY, into "partial key".
export const word = (value, prefix) => value.slice(prefix.length + 1).toLowerCase().replaceAll('_', ' ');

export const sum = (list, of) => list.reduce((total, item) => total + +(of(item) ?? 0), 0);
