// What a topology has run, the newest first, and how each trial went.

import {call, poll} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {ago, moment, percent, seconds, word} from '../lib/format.js';
import {empty, output, pill, trouble, when} from '../lib/parts.js';

const phases = [
  ['TRIAL_PHASE_STAGING', 'New workers start'], ['TRIAL_PHASE_DRAINING', 'Old workers drain'], ['TRIAL_PHASE_WATCHING', 'It is watched'],
];

// standingOf returns the tone and the words for a revision's state and proof.
function standingOf({state, proof}) {
  if (state === 'REVISION_STATE_ON_TRIAL') return ['accent', 'on trial'];
  if (state === 'REVISION_STATE_FAILED' || proof === 'PROOF_DISPROVEN') return ['fault', 'undone'];
  if (state !== 'REVISION_STATE_CURRENT') return ['calm', word(state, 'REVISION_STATE')];
  return {PROOF_PROVEN: ['good', 'accepted'], PROOF_UNPROVEN: ['warm', 'not proven']}[proof] ?? ['calm', 'current'];
}

// releaseNote is a pill for a Release that is not simply accepted.
export function releaseNote({newest, undone, summary}) {
  const [tone, text] = standingOf(undone ?? newest);
  return !['good', 'calm'].includes(tone) &&
    h('span.release', {class: tone, title: summary}, `revision ${(undone ?? newest).number} ${text}`);
}

export function revisions(scope, name) {
  const latest = poll(scope, 2000, signal => call('Releases/ListRevisions', {name}, signal));
  return (status, _, stale) => {
    const history = latest.value, running = status.assignment?.blueprint.revision;
    return [
      !stale && trouble(latest),
      history?.deployment === status.deployment ?
        h('ul.entries', history.revisions.toReversed().map(r => revision(r, history, r.number === running))) : empty('Reading…'),
    ];
  };
}

function revision(r, history, runs) {
  const [tone, text] = standingOf(r), binary = r.program?.binary;
  const trial = {REVISION_STATE_ON_TRIAL: history.trial, REVISION_STATE_CURRENT: history.probation}[r.state];
  return h('li', {key: r.number, 'data-revision': r.number},
    h('header', h('b', `Revision ${r.number}`), pill(tone, text), runs && h('span.runs', 'runs now'),
      when(r.created), r.author && h('small.dim', `by ${r.author}`), binary && h('code', {title: binary}, binary.slice(0, 12))),
    r.changes && h('p', r.changes),
    trial && progress(trial, trial === history.probation),
    r.detail && h('samp', {class: tone === 'fault' && 'error'}, r.detail),
    r.judged && h('p.dim', `Judged ${ago(r.judged)}, at ${moment(r.judged)}.`),
    output(r.output, tone === 'fault' && r === history.revisions.at(-1)));
}

function progress({phase, terms, fault, waiting}, onProbation) {
  const reached = phases.findIndex(([id]) => id === phase);
  const rules = [
    terms?.watch && `It must be healthy for ${seconds(parseFloat(terms.watch))} without a break.`,
    terms?.timeout && `It may be unhealthy for ${seconds(parseFloat(terms.timeout))} in all.`,
    terms?.max_failures !== undefined && `Its share of failures may rise by ${percent(terms.max_failures)}.`,
  ];
  return h('div.trial',
    onProbation ? h('p', 'It is still watched, and is undone if it turns out worse than the revision before.') :
      h('ol.steps', phases.map(([, title], i) => h('li', {class: i < reached && 'done', 'aria-current': i === reached && 'step'}, title))),
    waiting && h('p', waiting), fault && h('samp.error', fault), h('p.dim', rules.filter(Boolean).join(' ')));
}
