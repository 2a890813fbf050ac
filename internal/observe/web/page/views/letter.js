// One dead letter in full. Nimbus decodes its value to JSON, which is shown unparsed, because parsing would round large
// integers.

import {h} from '../lib/dom.js';
import {bytes, count, moment} from '../lib/format.js';
import {stream} from '../lib/socket.js';

// A browser takes seconds to lay out megabytes of text, so a value is shown in steps of this many characters.
const STEP = 100_000;

// wholeLetter loads the value of a listed dead letter, and returns a function that describes the whole dead letter.
export function wholeLetter(scope, topology, letter) {
  let value = null, unreadable, failure, shown = STEP;

  async function read() {
    const query = {topology, ids: [letter.id], component: letter.component, from: letter.time}, pieces = [];
    try {
      for await (const {text, error} of stream('LetterActions/Show', query, scope.signal)) {
        pieces.push(text);
        unreadable ||= error;
      }
      value = pieces.join('');
    } catch (error) {
      failure = error.message;
    }
    scope.redraw();
  }
  read();

  function more() {
    shown *= 4;
    scope.redraw();
  }
  function download() {
    const anchor = document.createElement('a');
    anchor.href = URL.createObjectURL(new Blob([value]));
    anchor.download = `${topology}-${letter.id}.${unreadable ? 'base64' : 'json'}`;
    anchor.click();
    URL.revokeObjectURL(anchor.href);
  }

  const facts = [
    ['Id', letter.id], ['Time', moment(letter.time)], ['Failed in', `${letter.component}[${letter.task}]`],
    ['Came from', letter.input || 'the spout itself'], ['Host', letter.host], ['Type', `${letter.type} (${bytes(letter.size)})`],
  ];
  return () => h('div.letter',
    h('dl', facts.map(([name, fact]) => [h('dt', name), h('dd', fact)])),
    failure && h('p.notice.fault', {role: 'alert'}, failure),
    unreadable && h('p.notice.limit', `The value cannot be decoded: ${unreadable}. These are its stored bytes, in base64.`),
    value === null ? !failure && h('p.dim', 'Reading…') : [
      h('samp.value', {tabindex: 0}, value.slice(0, shown)),
      h('footer', h('button', {name: 'download', onclick: download}, 'Download the value'),
        value.length > shown && [
          h('button', {name: 'more', onclick: more}, 'Show more'),
          h('span.dim', `The first ${count(shown)} of ${count(value.length)} characters`),
        ]),
    ]);
}
