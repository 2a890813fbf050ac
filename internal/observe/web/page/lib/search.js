// Shared code of the views that search. The typed text is stored in a URL parameter on every key press, so a button
// always sees what the field shows.

import {within} from './api.js';
import {h} from './dom.js';
import {onAddress, param, setParams} from './route.js';

const TYPING_PAUSE = 250;

export const searchField = (label, key) => h('input', {
  type: 'search', name: key, placeholder: label, 'aria-label': label, value: param(key), maxlength: 250,
  oninput: event => setParams({[key]: event.target.value}),
});

// whenever calls start now, and again when one of the parameters has changed and typing has paused. Each call gets a
// scope, which ends at the next change. It returns a function that restarts immediately.
export function whenever(scope, keys, start) {
  const values = () => JSON.stringify(keys.map(param));
  let current, last, timer;
  function restart() {
    clearTimeout(timer);
    current?.end();
    if (scope.signal.aborted) return;
    current = within(scope);
    last = values();
    start(current);
    scope.redraw();
  }
  onAddress(scope.signal, () => {
    if (values() === last) return;
    last = values();
    current.end();
    clearTimeout(timer);
    timer = setTimeout(restart, TYPING_PAUSE);
  });
  restart();
  return restart;
}
