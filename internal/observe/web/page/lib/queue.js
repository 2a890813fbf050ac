// Tracks the dead letters that are queued for replay, which workers take in the background.

import {call} from './api.js';

const SHORTEST_PAUSE = 2000;

// pauseAfter is how long to wait after a scan that began at the given time. A scan reads every host's store, so a slow
// one is repeated less often.
export const pauseAfter = began => Math.max(SHORTEST_PAUSE, 10 * (performance.now() - began));

// followQueue keeps a replay's outcome up to date while dead letters that match its query are queued. The outcome's
// last line is the one about the queue.
export async function followQueue(query, text, report, signal) {
  const lines = text.split('\n');
  let said = lines.pop();
  for (let pause = SHORTEST_PAUSE; !signal.aborted;) {
    await new Promise(resolve => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    // The count is omitted, because queued dead letters move to whichever host has a worker.
    const selection = await call('LetterActions/Select', {...query, counted: undefined}, signal).catch(() => null);
    pause = pauseAfter(began);
    if (!selection || selection.problems.length || selection.queue === said) continue;
    said = selection.queue;
    const gone = 'None is queued any longer. Any that failed again are back among the dead letters.';
    report({tone: said ? 'limit' : 'calm', busy: !!said, text: [...lines, said || gone].join('\n')});
    if (!said) return;
  }
}
