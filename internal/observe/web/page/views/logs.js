// The workers' live output, and their log level. A search runs on the workers' hosts, through the whole logs.

import {call, poll} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {KEPT, feed} from '../lib/feed.js';
import {clock, count, plural} from '../lib/format.js';
import {pill, select} from '../lib/parts.js';
import {reporter} from '../lib/reports.js';
import {link, param, setParams} from '../lib/route.js';
import {searchField, whenever} from '../lib/search.js';
import {change} from '../lib/socket.js';

const levels = [['', 'Log level…'], ['debug'], ['info'], ['warn'], ['error'], ['reset', 'the program’s own']];
const contexts = [['', 'Matching lines only'], ['20', 'And 20 lines after each'], ['200', 'And 200 lines after each']];

// toneOf picks a tone from the level near the start of a line, in any of slog's formats.
function toneOf(text) {
  const level = /\b(DEBUG|INFO|WARN|ERROR)\b|^(panic|fatal error):/.exec(text.slice(0, 80));
  return level ? {DEBUG: 'dim', INFO: '', WARN: 'limit'}[level[1]] ?? 'fault' : '';
}

// linesFor returns a feed's linesOf for a request. Among lines of context, those that match stand out.
const linesFor = ({search, after}) => part => part.lines.map(({worker, text}) => {
  const match = after > 0 && text.toLowerCase().includes(search.toLowerCase());
  return {stamp: `[${worker}]`, text, tone: toneOf(text) + (match ? ' match' : '')};
});

export function logs(scope, name, worker, {deployment}) {
  const workers = worker ? [+worker] : [], level = levelControl(scope, {name, deployment, workers});
  let lines, search;
  whenever(scope, ['search', 'after'], own => {
    search = param('search');
    const request = {name, workers, search, after: search && +param('after') || 0, tail: KEPT, follow: true};
    lines = feed(own, 'Inspect/Logs', request, linesFor(request), {resumable: true});
  });

  return status => [
    h('div.tools',
      select('Worker', [['', 'All workers'], ...status.workers.map(({index}) => [`${index}`, `Worker ${index}`])], worker,
        chosen => location.hash = link(name, 'logs', chosen)),
      searchField('Search the whole log', 'search'),
      param('search') && select('Context', contexts, param('after'), after => setParams({after})),
      lines.pause(), lines.full() && h('span.dim', `The last ${count(KEPT)} lines${search && ' that were found'}`), level.form()),
    level.inForce(),
    lines.box(!lines.caughtUp() ? 'Reading…' : search ? 'No line matches.' : 'No line yet.'),
  ];
}

// levelControl sets the level of the workers that the target names, and shows the levels that are in force.
function levelControl(scope, target) {
  const latest = poll(scope, 5000, signal => call('Inspect/LogLevels', {name: target.name}, signal));
  const whom = target.workers.length ? `worker ${target.workers[0]}` : 'all workers';
  let level = '';

  function choose(chosen) {
    level = chosen;
    scope.redraw();
  }
  async function apply() {
    const request = {...target, level}, report = reporter(`Log level of ${target.name}`);
    choose('');
    report({tone: 'calm', busy: true, text: `Telling ${whom}…`});
    try {
      const {workers, problems} = await change('Inspect/SetLogLevel', request);
      const what = request.level === 'reset' ? 'the program’s own level' : `the level ${request.level}`;
      report({tone: problems.length ? 'limit' : 'good', text: `${plural(workers, 'worker')} took ${what}.`, notes: problems});
    } catch (error) {
      report({tone: 'fault', text: error.message});
    }
    latest.again();
  }

  return {
    form() {
      const {barred} = scope.session();
      return h('div.actions', select('Log level', levels, level, choose),
        h('button', {name: 'level', disabled: !!barred || !level, title: barred, onclick: apply}, `Set for ${whom}`));
    },
    inForce: () => latest.value?.levels.length > 0 && h('div.tools.levels', latest.value.levels.map(describeLevel)),
  };
}

function describeLevel({level, component, workers, except, until}) {
  const list = indexes => `worker${indexes.length > 1 ? 's' : ''} ${indexes.join(', ')}`;
  const whom = workers.length ? list(workers) : except.length ? `all but ${list(except)}` : 'all workers';
  return pill('accent', `${level} for ${component && component + ' on '}${whom}, until ${clock(until)}`);
}
