// Nimbus's findings, worst first, with their advice.

import {confirm} from '../lib/dialog.js';
import {h} from '../lib/dom.js';
import {plural} from '../lib/format.js';
import {causeName, needsAttention, toneOf} from '../lib/health.js';
import {output, pill, prose} from '../lib/parts.js';
import {param, setParams} from '../lib/route.js';
import {change} from '../lib/socket.js';

const FIRST = 4;

// diagnosis takes the poll of the topology's status. For a stale status it shows only the problems, because stale good
// news would mislead.
export function diagnosis(scope, latest) {
  const status = latest.value;
  const findings = status.diagnosis.filter(({state}) => !latest.stale || needsAttention(state));
  const all = param('findings') === 'all', more = findings.length - FIRST;
  const {barred} = scope.session();
  const button = h('button', {name: 'acknowledge', disabled: !!barred, title: barred, onclick: () => acknowledge(scope, latest)},
    'Acknowledge');
  return findings.length > 0 && h('section.diagnosis', {'aria-label': 'Diagnosis'},
    (all ? findings : findings.slice(0, FIRST)).map(finding => h('div.finding', {class: toneOf(finding.state)},
      pill(toneOf(finding.state), causeName(finding.cause)),
      h('div', h('strong', finding.text), finding.error && h('samp', {tabindex: 0}, finding.error),
        finding.advice && h('p', prose(finding.advice)), output(finding.output)),
      finding.acknowledgeable && button)),
    more > 0 && h('button.more', {onclick: () => setParams({findings: all ? '' : 'all'})},
      all ? 'Show fewer' : `Show ${plural(more, 'more finding')}`));
}

// acknowledge sends nimbus only what the dialog showed, so anything that goes wrong while it is open stays
// unacknowledged.
function acknowledge(scope, latest) {
  const {name, deployment, diagnosis: findings, record, release, assignment} = latest.value;
  const named = findings.filter(finding => finding.acknowledgeable).map(({text}) => text);
  const seen = {losses: record?.losses, undone_revision: release?.undone?.number, failed_staging: assignment?.failure?.epoch};
  confirm(scope, {
    subject: `Acknowledge ${name}`, title: `Acknowledge for ${name}?`, verb: 'Acknowledge', doing: 'Storing…',
    body: [
      h('p', 'These findings will no longer count against its health:'),
      h('ul', named.map(text => h('li', text))),
    ],
    async act() {
      const {more} = await change('Nimbus/Acknowledge', {name, deployment, seen}).finally(() => latest.again());
      return {
        tone: more ? 'limit' : 'good', text: `Acknowledged ${plural(named.length, 'finding')}:`,
        notes: [...named, more && 'New findings have appeared since the dialog was opened, and they remain unacknowledged.'],
      };
    },
  });
}
