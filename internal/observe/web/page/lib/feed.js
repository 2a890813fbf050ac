// Shows the last lines of a streaming call, in a box that follows the end unless the user has scrolled up.

import {h} from './dom.js';
import {stream} from './socket.js';

export const KEPT = 1000;

const RECONNECT_AFTER = 2000;
// These codes say that the same request would be refused again.
const final = new Set(['InvalidArgument', 'PermissionDenied', 'Unauthenticated', 'Unimplemented']);

// feed makes the call, and repeats it whenever it ends. linesOf turns each message into lines of {stamp, text, tone}. A
// resumable call sends its past lines first, and then cursors from which the next call resumes. If any past lines have
// a tone that includes "match", the box opens at the last such line.
export function feed(scope, method, request, linesOf, {resumable} = {}) {
  let lines = [], serial = 0, frozen = null, atEnd = true, top = 0, placed = false, cursor, trouble = null;

  function add({stamp, text, tone}) {
    const line = h('div', {key: serial++, class: tone}, h('span', stamp), h('samp', text));
    if (lines.push({line, lower: text.toLowerCase()}) > KEPT) lines.shift();
  }
  function opened() {
    if (resumable && !cursor) lines = [];
    trouble = null;
    scope.redraw();
  }
  async function follow() {
    while (!scope.signal.aborted) {
      try {
        for await (const part of stream(method, {...request, cursor}, scope.signal, opened)) {
          (part.problem ? [{text: part.problem, tone: 'fault'}] : linesOf(part)).forEach(add);
          cursor = part.cursor || cursor;
          if (!frozen) scope.redraw();
        }
        trouble = {text: 'The topology has gone.'};
      } catch (error) {
        trouble = {text: error.message.replace(/\.?$/, '.'), final: final.has(error.code)};
      }
      scope.redraw();
      if (trouble.final) return;
      await new Promise(resolve => setTimeout(resolve, RECONNECT_AFTER));
    }
  }
  follow();

  const nearEnd = box => box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  function drawn(box) {
    if (atEnd) box.scrollTop = box.scrollHeight;
    if (placed || !cursor) return;
    placed = true;
    const match = [...box.querySelectorAll('.match')].at(-1);
    if (!match) return;
    box.scrollTop += match.getBoundingClientRect().top - box.getBoundingClientRect().top - match.offsetHeight;
    atEnd = nearEnd(box);
  }
  // Only scrolling up stops following. Distance from the end is no guide, as new lines and a narrower window add to it.
  function onscroll({target}) {
    atEnd = nearEnd(target) || atEnd && target.scrollTop >= top;
    top = target.scrollTop;
  }
  const onclick = () => {
    frozen = frozen ? null : [...lines];
    scope.redraw();
  };
  return {
    caughtUp: () => !!cursor,
    full: () => lines.length === KEPT,
    pause: () => h('button', {onclick}, frozen ? 'Resume' : 'Pause'),
    // box shows the lines that contain the filter, in any case, or else the placeholder.
    box: (placeholder, filter = '') => [
      trouble && h('p.notice.limit', {role: 'alert'}, trouble.text, !trouble.final && ' Reconnecting…'),
      h('div.feed', {
        tabindex: 0, 'data-waiting': trouble ? '' : placeholder, onscroll, drawn,
      }, (frozen ?? lines).filter(({lower}) => lower.includes(filter.toLowerCase())).map(({line}) => line)),
    ],
  };
}
