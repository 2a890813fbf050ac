// Asks for confirmation before an action, and makes sure that the outcome is shown.

import {draw, h} from './dom.js';
import {outcome, reporter} from './reports.js';
import {untilNavigation} from './route.js';

// confirm shows a dialog, which closes when the visitor goes elsewhere or the scope ends. The question has:
//
//   subject      what the action's reports are headed with
//   title, body  what is asked
//   verb, doing  the button, before and after it is pressed; without a verb there is nothing to confirm
//   danger       whether the action destroys something
//   prepare      if set, is called with a signal and returns more of the question; the button waits for it
//   act          is called with the form's data and a function that reports progress, and returns the outcome
//
// An error from act is shown in the dialog, so that the visitor can try again. If the dialog has been closed, it is
// reported like an outcome.
export function confirm(scope, question) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  const report = reporter(question.subject), closed = new AbortController();
  let ready = !question.prepare, busy = false, progress = null, error = null;

  function close() {
    if (closed.signal.aborted) return;
    closed.abort();
    dialog.close();
    dialog.remove();
    if (busy) report({tone: 'calm', busy, text: progress ?? question.doing});
  }
  dialog.onclose = close;
  untilNavigation(AbortSignal.any([scope.signal, closed.signal])).addEventListener('abort', () => {
    if (scope.signal.aborted && !busy) {
      report({tone: 'limit', text: 'The topology has been killed or resubmitted, so the dialog was closed.'});
    }
    close();
  });

  function show() {
    const {title, body, verb, doing, danger} = question;
    draw(dialog, h('form', {onsubmit},
      h('h2', title),
      h('div.body', body),
      error && h('div.notice.fault', {role: 'alert'}, outcome(error)),
      h('footer',
        h('button', {type: 'button', onclick: close}, busy || !verb ? 'Close' : 'Cancel'),
        verb && h('button', {class: danger ? 'danger' : 'primary', type: 'submit', disabled: busy || !ready}, busy ? doing : verb))));
  }

  function onprogress(text) {
    progress = text;
    close();
    report({tone: 'calm', busy, text});
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (busy || !ready) return;
    const data = new FormData(event.target);
    busy = true;
    error = null;
    show();
    try {
      const ended = await question.act(data, onprogress);
      busy = false;
      close();
      report(ended);
    } catch (thrown) {
      busy = false;
      error = failure(thrown);
      if (closed.signal.aborted) report(error);
      show();
    }
  }

  show();
  dialog.showModal();
  question.prepare?.(closed.signal).then(more => {
    question = {...question, ...more};
    ready = true;
  }, thrown => {
    question = {...question, body: null, verb: null};
    error = failure(thrown);
  }).then(show);
}

const failure = ({message, notes, output}) => ({tone: 'fault', text: message, notes, output});
