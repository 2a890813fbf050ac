// The event time of each component, and what holds it back.

import {h} from '../lib/dom.js';
import {UNKNOWN, count, moment, span, sum} from '../lib/format.js';
import {toneOf} from '../lib/health.js';
import {empty, table} from '../lib/parts.js';

export function eventTime() {
  return (status, components) => {
    const timed = components.filter(c => c.eventTime);
    if (!timed.length) return empty('No task with watermarks is reporting right now.');
    return [
      h('div.stacked', table(['Component', 'Event time', '#Behind the newest', '#Unchanged for', '#Late values', 'Waits for'],
        timed.map(c => row(c, status.diagnosis.filter(finding => finding.component === c.name))))),
      h('p.help', 'A window closes when its bolt’s event time passes its end. A bolt’s event time follows the partition above ',
        'it that is furthest behind. “Newest” is the time of the partition that is furthest ahead.'),
    ];
  };
}

function row({name, spout, tasks, eventTime: {time, newest, still_seconds: still, has_timers: timers, waits_for: holder}}, findings) {
  const tone = wanted => findings.filter(({cause}) => cause === wanted).map(({state}) => toneOf(state))[0];
  const behind = time && newest ? Math.max(0, Date.parse(newest) - Date.parse(time)) / 1000 : null;
  return h('tr', {key: name, 'data-name': name},
    h('th', name, (spout || timers) && h('small', spout ? 'spout' : 'has windows or timers')),
    h('td', {'data-head': 'Event time', class: tone('CAUSE_STALLED_EVENT_TIME')}, time ? moment(time) : 'none yet'),
    h('td.number', {'data-head': 'Behind'}, behind === null ? UNKNOWN : span(behind)),
    h('td.number', {'data-head': 'Unchanged for'}, span(still)),
    h('td.number', {'data-head': 'Late values', class: tone('CAUSE_LATE_VALUES')},
      timers ? count(sum(tasks, task => task.report?.counters.late_values)) : UNKNOWN),
    h('td.text', {'data-head': 'Waits for'}, holder));
}
