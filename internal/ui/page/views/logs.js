// What the workers print, as it comes.

import {call} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {feed} from '../lib/feed.js';
import {plural} from '../lib/format.js';
import {select} from '../lib/parts.js';
import {link} from '../lib/route.js';

const levels = [['', 'Set the level…'], ['debug'], ['info'], ['warn'], ['error'], ['reset', 'the program’s own']];

// toneOf goes by the level near the start of a line, in any of slog's forms.
function toneOf(text) {
  const level = /\b(DEBUG|INFO|WARN|ERROR)\b|^(panic|fatal error):/.exec(text.slice(0, 80));
  return level ? {DEBUG: 'dim', INFO: '', WARN: 'limit'}[level[1]] ?? 'fault' : '';
}

export function logs(scope, name, worker) {
  const lines = feed(scope, 'Inspect/Logs', {name, tail: 200, follow: true, workers: worker ? [+worker] : []},
    part => part.lines.map(({worker, text}) => ({stamp: `[${worker}]`, text, tone: toneOf(text)})));
  let level = '', outcome;

  async function setLevel(chosen) {
    if (!(level = chosen)) return;
    try {
      const {workers, problems} = await call('Inspect/SetLogLevel', {name, level, duration: '900s'});
      outcome = [`${plural(workers, 'worker')} took it${level === 'reset' ? '' : ', for 15 minutes'}`, ...problems].join('; ');
    } catch (error) {
      outcome = error.message;
    }
    scope.redraw();
  }

  return status => [
    h('div.tools',
      select('Worker', [['', 'All workers'], ...status.workers.map(({index}) => [`${index}`, `Worker ${index}`])], worker,
        chosen => location.hash = link(name, 'logs', chosen)),
      lines.tools(), select('Log level', levels, level, setLevel), h('span.dim', {role: 'status'}, outcome)),
    lines.box('No line yet.'),
  ];
}
