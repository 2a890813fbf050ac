// The reports of actions, at the foot of the window. They outlast their dialog, their view and their topology.

import {now} from './clock.js';
import {draw, h} from './dom.js';
import {clock} from './format.js';

const tray = document.body.appendChild(document.createElement('div'));
tray.className = 'reports';

let reports = [], serial = 0;

// outcome describes {text, notes, output}, which say how an action is going or has ended.
export const outcome = ({text, notes = [], output}) =>
  h('div.outcome', h('p', text), notes.filter(Boolean).map(note => h('p', note)), output && h('samp', output));

function redraw() {
  draw(tray, reports.map(report => h('div.notice', {key: report.key, class: report.tone, role: report.tone === 'fault' ? 'alert' : 'status'},
    h('header', h('b', report.title), h('time', clock(report.time)), h('button', {onclick: report.dismiss}, 'Dismiss')),
    outcome(report))));
}

// reporter returns a function that shows an outcome with its {tone, busy}, in place of the last that it was given. A
// warning stays until it is dismissed, and a success only until the next report. Progress that has been dismissed does not
// come back, but the end does.
export function reporter(title) {
  const key = serial++;
  let dismissed = false;
  function dismiss() {
    dismissed = true;
    reports = reports.filter(other => other.key !== key);
    redraw();
  }
  return said => {
    if (said.busy && dismissed) return;
    const kept = reports.filter(other => other.key !== key && (said.busy || other.tone !== 'good'));
    reports = [...kept, {...said, key, title, dismiss, time: now()}].sort((a, b) => b.key - a.key);
    redraw();
  };
}
