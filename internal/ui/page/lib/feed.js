// The last lines of a call that streams, in a box that stays at its end unless it is scrolled away from there.

import {stream} from './api.js';
import {h} from './dom.js';

const KEPT = 1000;

// feed makes the call, and turns each message into lines of {stamp, text, tone} with linesOf.
export function feed(scope, method, request, linesOf) {
  const lines = [];
  let serial = 0, filter = '', frozen = null, atEnd = true, ended = null;

  function add({stamp, text, tone}) {
    const line = h('div', {key: serial++, class: tone}, h('span', stamp), h('samp', text));
    if (lines.push({line, lower: text.toLowerCase()}) > KEPT) lines.shift();
  }
  async function follow() {
    [ended, lines.length] = [null, 0];
    scope.redraw();
    try {
      for await (const part of stream(method, request, scope.signal)) {
        (part.problem ? [{text: part.problem, tone: 'fault'}] : linesOf(part)).forEach(add);
        if (!frozen) scope.redraw();
      }
      ended = 'The topology has gone.';
    } catch (error) {
      ended = `The stream has ended: ${error.message}`;
    }
    scope.redraw();
  }
  follow();

  const oninput = event => {
    filter = event.target.value.toLowerCase();
    scope.redraw();
  };
  const onclick = () => {
    frozen = frozen ? null : [...lines];
    scope.redraw();
  };
  return {
    tools: () => [
      h('input', {type: 'search', placeholder: 'Filter', 'aria-label': 'Filter', oninput}),
      h('button', {onclick}, frozen ? 'Resume' : 'Pause'),
    ],
    box: waiting => [
      ended && h('p.notice.limit', ended, ' ', h('button', {onclick: follow}, 'Try again')),
      h('div.feed', {
        tabindex: 0, 'data-waiting': waiting,
        onscroll: ({target}) => atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8,
        drawn: node => atEnd && (node.scrollTop = node.scrollHeight),
      }, (frozen ?? lines).filter(({lower}) => lower.includes(filter)).map(({line}) => line)),
    ],
  };
}
