// The checkpoints and restores of a topology with state.

import {h} from '../lib/dom.js';
import {UNKNOWN, ago, bytes, count, moment, seconds} from '../lib/format.js';
import {empty, entry} from '../lib/parts.js';

export function checkpoints() {
  return ({checkpoints: all, workers}) => {
    if (!all) return empty('This topology has no state, so it takes no checkpoints.');
    const own = workers[0]?.fresh ? workers[0].report?.checkpoints : undefined;
    const durations = own?.seconds, resumed = own?.resumed;
    const facts = [
      ['Last checkpoint', all.last ? `${moment(all.last)}, ${ago(all.last)}` : own ? 'none yet' : UNKNOWN],
      ['Uncommitted', all.uncommitted === undefined ? UNKNOWN : `${count(all.uncommitted)} records, which a restore would read again`],
      ['In progress', own?.running_seconds > 0 ?
        `for ${seconds(own.running_seconds)}` + (own.waits_for && `, waiting for ${own.waits_for}`) : own ? 'none' : UNKNOWN],
      ['Interval', seconds(all.interval_seconds || null)],
      ['Mean duration', seconds(+all.completed && durations ? durations.sum / all.completed : null)],
      ['Size of the state', own ? bytes(all.bytes) : UNKNOWN],
      ['Since worker 0 started', own ? `${count(all.completed)} completed, ${count(all.restores)} restored` : UNKNOWN],
      resumed && ['Resumed from', `checkpoint ${resumed.checkpoint} of ${moment(resumed.taken)}, in ${resumed.savepoint || resumed.store}`],
      resumed?.dropped.length > 0 && ['Left out of it', resumed.dropped.join('; ')],
    ].filter(Boolean);
    return [
      all.stalled && h('div.notice.limit', all.stalled, all.error && h('samp', all.error)),
      h('dl.facts', facts.map(([term, text]) => [h('dt', term), h('dd', text)])),
      own?.last_restores.length > 0 && [h('h3', 'The last restores'), h('ul.entries', own.last_restores.toReversed().map(({time, error}) =>
        entry({key: time, tone: 'calm', label: 'restore', time, text: error})))],
    ];
  };
}
