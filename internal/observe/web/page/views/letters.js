// The dead letters: find, open, replay and delete them. Reading them scans every host's store, so they are read only on
// request, and while some are queued for replay.

import {call, within} from '../lib/api.js';
import {now} from '../lib/clock.js';
import {confirm} from '../lib/dialog.js';
import {h} from '../lib/dom.js';
import {count, moment, plural} from '../lib/format.js';
import {empty, pill, select} from '../lib/parts.js';
import {followQueue, pauseAfter} from '../lib/queue.js';
import {param, setParams} from '../lib/route.js';
import {searchField, whenever} from '../lib/search.js';
import {change, stream} from '../lib/socket.js';
import {wholeLetter} from './letter.js';

const SHOWN = 100, RETRY_AFTER = 3000;
const periods = [['', 'Any time'], ['5', 'Last 5 minutes'], ['60', 'Last hour'], ['1440', 'Last day']];

const actions = [
  {verb: 'Replay', method: 'Replay', doing: 'Queueing…', text: 'Each is sent to the component in which it failed. If it fails again, it becomes a new dead letter.'},
  {verb: 'Delete', method: 'Purge', doing: 'Deleting…', text: 'This cannot be undone.', danger: true},
];

const totalOf = selection => +selection.stored + +selection.queued;
const keyOf = letter => [letter.id, letter.host, letter.component, letter.time].join('/');

// filtered returns the query that the filters show now.
function filtered(topology) {
  const minutes = periods.some(([value]) => value === param('minutes')) && +param('minutes');
  return {topology, component: param('failed'), reason: param('reason'), from: minutes ? new Date(now() - minutes * 60_000) : undefined};
}

// ask has nimbus count the dead letters that match the query, shows them in a dialog, and acts on exactly those.
function ask(scope, {verb, method, doing, text, danger}, query, refresh) {
  const {topology, ids} = query, subject = `${verb} ${ids ? `dead letter ${ids[0]}` : 'dead letters'} of ${topology}`;
  async function prepare(signal) {
    const selection = await call('LetterActions/Select', query, signal), total = totalOf(selection), {conditions} = selection;
    const which = conditions.length ? [h('p', 'Those for which:'), h('ul', conditions.map(phrase => h('li', phrase)))] :
      h('p', 'No filter is set, so these are all of them.');
    const missed = selection.problems.map(problem => h('p.notice.limit', `Not counted, and left as they are: ${problem}`));
    if (!total) return {title: `No dead letter of ${topology} matches`, body: [conditions.length > 0 && which, missed], verb: null};
    return {
      title: `${verb} ${plural(total, 'dead letter')} of ${topology}?`, verb: `${verb} ${count(total)}`,
      body: [which, missed, h('p', text, ' Dead letters that arrive after this count are left alone.')],
      act: (_, progress) => act(selection.query, progress).finally(refresh),
    };
  }
  async function act(counted, progress) {
    let first = true;
    const {text, error, complete, queued} = await change(`LetterActions/${method}`, counted, report => {
      if (report.last) return;
      progress(report.text);
      if (first) refresh();
      first = false;
    }).catch(({message}) => ({text: 'It has failed.', error: message})); // returning an outcome closes the dialog, whose count is now stale
    const follow = queued && !error ? (report, signal) => followQueue(counted, text, report, signal) : undefined;
    return {tone: error ? 'fault' : complete ? 'good' : 'limit', text, notes: [error], follow};
  }
  confirm(scope, {subject, title: `${subject}?`, body: h('p.dim', 'Counting…'), verb, doing, danger, prepare});
}

export function letters(scope, topology) {
  const opened = new Map(); // maps a dead letter's key to {scope, describe}
  let found, failure;

  const refresh = whenever(scope, ['failed', 'reason', 'minutes'], ({signal}) => read(signal));

  function readLater(signal, pause) {
    setTimeout(() => signal.aborted || (document.hidden ? readLater(signal, pause) : read(signal)), pause);
  }

  async function read(signal) {
    const began = performance.now();
    try {
      const selection = await call('LetterActions/Select', filtered(topology), signal), listed = [];
      const problems = new Set(selection.problems);
      for await (const {letter, problem} of stream('DeadLetters/Read', selection.query, signal)) {
        if (problem) problems.add(problem);
        if (letter && listed.push(letter) === SHOWN) break;
      }
      found = {signal, total: totalOf(selection), listed, problems: [...problems]};
      failure = null;
      if (selection.queued > 0 || listed.some(letter => letter.queued)) readLater(signal, pauseAfter(began));
    } catch (error) {
      if (signal.aborted) return;
      found = null;
      failure = error;
      if (error.code !== 'NotFound') readLater(signal, RETRY_AFTER);
    }
    scope.redraw();
  }

  function toggle(letter) {
    const key = keyOf(letter);
    opened.get(key)?.scope.end();
    if (!opened.delete(key)) {
      const own = within(scope);
      opened.set(key, {scope: own, describe: wholeLetter(own, topology, letter)});
    }
    scope.redraw();
  }

  // The query is made when a button is pressed, so it is what the filters show then.
  function buttons(query, suffix) {
    const {barred} = scope.session();
    return actions.map(action => h('button', {
      name: (action.verb + suffix).toLowerCase().replace(' ', '-'), disabled: !!barred, title: barred,
      onclick: () => ask(scope, action, query(), refresh),
    }, action.verb + suffix));
  }

  function entry(letter) {
    const whole = opened.get(keyOf(letter));
    return h('li', {key: keyOf(letter)},
      h('header', h('b', `${letter.component}[${letter.task}]`), h('code', letter.id), h('span', letter.type),
        letter.queued && pill('calm', 'queued'), h('time', moment(letter.time)),
        h('div.actions', h('button', {name: 'open', 'aria-expanded': `${!!whole}`, onclick: () => toggle(letter)}, whole ? 'Close' : 'Open'),
          buttons(() => ({topology, ids: [letter.id], component: letter.component}), ''))),
      h('samp.error', letter.error), whole ? whole.describe() : h('samp', letter.preview));
  }

  function list() {
    if (failure) return h('p.notice.fault', {role: 'alert'}, `The dead letters cannot be read: ${failure.message}`);
    if (!found) return empty('Reading…');
    const none = found.problems.length ? 'No dead letter matches among those that could be read.' : 'No dead letter matches.';
    return h('div', {class: found.signal.aborted && 'stale'},
      found.problems.map(problem => h('p.notice.fault', problem)),
      found.listed.length ? h('ul.entries', found.listed.map(entry)) : empty(none));
  }

  return (_, components) => {
    // An earlier revision or submission may have had other components.
    const names = new Set([...components.map(c => c.name), ...(found?.listed ?? []).map(l => l.component), param('failed')]);
    names.delete('');
    const tally = () => found.total > SHOWN ? `The oldest ${SHOWN} of ${count(found.total)}` : plural(found.total, 'dead letter');
    return [
      h('div.tools',
        select('Component', [['', 'All components'], ...[...names].map(name => [name])], param('failed'), failed => setParams({failed})),
        select('Period', periods, param('minutes'), minutes => setParams({minutes})),
        searchField('Text in the error', 'reason'),
        h('button', {name: 'refresh', onclick: refresh}, 'Refresh'),
        found?.total > 0 && h('span.dim.tally', found.signal.aborted ? 'Counting…' : tally()),
        found?.total > 0 && h('div.actions', buttons(() => filtered(topology), ' all'))),
      list(),
    ];
  };
}
