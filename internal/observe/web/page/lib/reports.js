// Notifications about actions, at the bottom of the window. They outlive their dialog, their view and their topology.

import {now} from './clock.js';
import {draw, h} from './dom.js';
import {clock, plural} from './format.js';

const tray = document.body.appendChild(document.createElement('div'));
tray.className = 'reports';

let reports = [], serial = 0;

// outcome describes {text, notes, output}, which say how an action is going or has ended.
export const outcome = ({text, notes = [], output}) =>
  h('div.outcome', h('p', text), notes.filter(Boolean).map(note => h('p', note)), output && h('samp', output));

function redraw() {
  const dismissAll = () => reports.forEach(report => report.dismiss());
  draw(tray,
    reports.length > 1 && h('header', {key: 'all'},
      h('b', plural(reports.length, 'notice')), h('button', {name: 'dismiss-all', onclick: dismissAll}, 'Dismiss all')),
    h('div.notices', {key: 'list'}, reports.map(({key, tone, title, time, dismiss, ...said}) =>
      h('div.notice', {key, class: tone, role: tone === 'fault' ? 'alert' : 'status'},
        h('header', h('b', title), h('time', clock(time)), h('button', {onclick: dismiss}, 'Dismiss')),
        outcome(said)))));
}

// reporter returns a function that shows an outcome with its {tone, busy}, replacing the previous outcome. A warning
// stays until it is dismissed, and a success only until the next report. Once progress is dismissed it stays hidden,
// but the final outcome is still shown.
//
// An outcome that can go out of date has a function follow. That is called with the reporting function, and with a signal
// that the outcome has been dismissed.
export function reporter(title) {
  const key = serial++;
  let dismissal = new AbortController();
  function dismiss() {
    dismissal.abort();
    reports = reports.filter(other => other.key !== key);
    redraw();
  }
  return function report(said) {
    if (dismissal.signal.aborted) {
      if (said.busy) return;
      dismissal = new AbortController();
    }
    const kept = reports.filter(other => other.key !== key && (said.busy || other.tone !== 'good'));
    reports = [...kept, {...said, key, title, dismiss, time: now()}].sort((a, b) => b.key - a.key);
    redraw();
    said.follow?.(report, dismissal.signal);
  };
}
