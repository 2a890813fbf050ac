// A sample of one stream's tuples, as they come.

import {h} from '../lib/dom.js';
import {feed} from '../lib/feed.js';
import {bytes, clock} from '../lib/format.js';
import {select} from '../lib/parts.js';
import {link, param} from '../lib/route.js';
import {searchField} from '../lib/search.js';

const RATE = 5, MAX_SHOWN = 8192;

// The value is shown unparsed, because parsing would round large integers.
function lineOf({time, task, size, value, omitted}) {
  const text = omitted ? `(${bytes(size)}: ${omitted})` : value.length > MAX_SHOWN ? value.slice(0, MAX_SHOWN) + '…' : value;
  return {stamp: `${clock(time)} [${task}]`, text, tone: omitted && 'dim'};
}

const streamsOf = ({graph}) =>
  graph.components.flatMap(c => c.streams.map(s => [`${c.name}/${s.name}`, `${c.name}/${s.name} (${s.type})`]));

export function tap(scope, name, chosen, first) {
  const stream = chosen || streamsOf(first)[0][0];
  const lines = feed(scope, 'Inspect/Tap', {name, stream, rate: RATE}, part => [lineOf(part.tuple)]);
  return status => [
    h('div.tools',
      select('Stream', streamsOf(status), stream, other => location.hash = link(name, 'tap', other)),
      searchField('Filter', 'tuples'), lines.pause(),
      h('span.dim', `At most ${RATE} tuples per second. The topology never waits for a tap.`)),
    lines.box(param('tuples') ? 'No tuple of the sample matches yet.' : 'No tuple yet.', param('tuples')),
  ];
}
