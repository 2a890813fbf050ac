// The dead letters: find, replay and delete them. They are read when asked for, since that scans every host's store.

import {call, stream, within} from '../lib/api.js';
import {confirm} from '../lib/dialog.js';
import {h} from '../lib/dom.js';
import {count, moment, plural} from '../lib/format.js';
import {empty, pill, select} from '../lib/parts.js';

const SHOWN = 100;
const periods = [['', 'Any time'], ['5', 'Last 5 minutes'], ['60', 'Last hour'], ['1440', 'Last day']];

export function letters(scope, topology) {
  const filter = {component: '', reason: '', minutes: ''};
  let reading, found, outcome;

  async function read() {
    reading?.end();
    const {signal} = reading = within(scope);
    const {component, reason, minutes} = filter;
    const query = {topology, component, reason, from: minutes ? new Date(Date.now() - minutes * 60_000) : undefined};
    const result = {query, letters: [], problems: []};
    try {
      const tally = await call('DeadLetters/Count', query, signal);
      Object.assign(result, {total: +tally.stored + +tally.queued, problems: tally.problems});
      for await (const {letter} of stream('DeadLetters/Read', query, signal)) {
        if (letter && result.letters.push(letter) === SHOWN) break;
      }
    } catch (error) {
      result.problems.push(error.message);
    }
    if (!signal.aborted) found = result;
    scope.redraw();
  }
  const refilter = field => value => {
    [filter[field], outcome] = [value, null];
    read();
  };

  function buttons(query, what, suffix) {
    const {barred} = scope.session();
    const button = (verb, method, text, report) => h('button', {
      disabled: !!barred, title: barred,
      onclick: () => confirm({
        title: `${verb} ${what}?`, text, verb, doing: 'Working…', danger: method === 'Purge',
        async act() {
          const tally = await call(`DeadLetters/${method}`, query);
          outcome = [report(tally), ...tally.problems].join(' ');
          read();
        },
      }),
    }, verb + suffix);
    return h('div.actions',
      button('Replay', 'Replay', 'Each goes to where it failed. One that fails again is a dead letter again.',
        ({queued}) => `Queued ${plural(queued, 'letter')} for the workers.`),
      button('Delete', 'Purge', 'This cannot be undone.',
        ({stored, queued}) => `Deleted ${plural(+stored + +queued, 'letter')}.`));
  }

  const entry = letter => h('li', {key: `${letter.id}/${letter.host}/${letter.queued}`},
    h('header', h('b', `${letter.component}[${letter.task}]`), h('span', letter.type), letter.queued && pill('calm', 'queued'),
      h('time', moment(letter.time)), buttons({topology, ids: [letter.id]}, 'this dead letter', '')),
    h('samp.error', letter.error), h('samp', letter.preview));

  read();
  return (_, components) => [
    h('div.tools',
      select('Component', [['', 'All components'], ...components.map(c => [c.name])], filter.component, refilter('component')),
      select('Period', periods, filter.minutes, refilter('minutes')),
      h('input', {
        type: 'search', placeholder: 'Text in the error', 'aria-label': 'Text in the error',
        onchange: event => refilter('reason')(event.target.value),
      }),
      h('button', {onclick: read}, 'Refresh'),
      found?.total > 0 && h('span.dim', found.total > SHOWN ? `The oldest ${SHOWN} of ${count(found.total)}` : plural(found.total, 'letter')),
      found?.total > 0 && buttons(found.query, `all that match (${count(found.total)} when last counted)`, ' all')),
    outcome && h('p.notice.good', {role: 'status'}, outcome),
    h('div', found?.problems.map(problem => h('p.notice.fault', problem))),
    found?.letters.length ? h('ul.entries', found.letters.map(entry)) : empty(found ? 'No dead letter matches.' : 'Reading…'),
  ];
}
