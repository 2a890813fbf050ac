// The main figures of a topology, as a row of tiles.

import {now} from '../lib/clock.js';
import {h} from '../lib/dom.js';
import {UNKNOWN, ago, amount, clock, day, latency, plural, rate, seconds, sum} from '../lib/format.js';
import {toneOf} from '../lib/health.js';
import {failuresOf, lossesOf} from '../lib/model.js';
import {tile} from '../lib/parts.js';
import {link} from '../lib/route.js';

export function figures(status, components) {
  const reported = components.filter(c => c.load), spouts = reported.filter(c => c.spout).map(c => c.load);
  const total = (loads, figure) => loads.length ? sum(loads, load => load[figure]) : null;
  const worst = figure => Math.max(0, ...spouts.map(load => load[figure]));
  const failing = reported.length ? sum(reported, failuresOf) : null, dead = total(reported.map(c => c.load), 'dead_letter_rate');
  const lettered = sum(components, c => sum(c.tasks, task => task.report?.dead_lettered));
  const lag = total(spouts.filter(load => load.lag !== undefined), 'lag');
  const whole = components.every(c => !c.spout || c.tasks.length > 0 && c.tasks.every(task => task.load));
  const reading = note => tile('Reading', rate(total(spouts, 'in_rate')), whole ? note : 'some spouts do not report');
  return h('section.tiles',
    // With state, a spout is acked as it emits, and only a checkpoint finishes its work.
    status.checkpoints ? [reading('all spouts together'), checkpoints(status)] : [
      reading(`${rate(total(spouts, 'ack_rate'))} acked`),
      tile('Latency, p99', latency(worst('complete_p99')), `median ${latency(worst('complete_p50'))}`),
      tile('Pending', amount(total(spouts, 'pending')), oldest(status) ?? (whole ? 'nothing waits' : 'some spouts do not report')),
    ],
    lag !== null && tile('Lag', amount(lag), 'not yet finished'),
    eventTime(status, components),
    tile('Failures', rate(failing), 'of any cause', failing > 0 && 'fault'),
    tile('Dead letters', rate(dead), reported.length > 0 && `${amount(lettered)} since start`, dead > 0 && 'fault'),
    losses(status));
}

const oldest = ({oldest}) => oldest &&
  `oldest ${seconds(oldest.seconds)}` + (oldest.holder && `, at ${oldest.holder}[${oldest.holder_task}]`);

// toneFor returns the tone of the finding that has one of the causes, if there is one.
function toneFor({diagnosis}, ...causes) {
  const finding = diagnosis.find(({cause}) => causes.includes(cause));
  return finding && toneOf(finding.state);
}

function checkpoints(status) {
  const {last, uncommitted, stalled, restores} = status.checkpoints, href = link(status.name, 'checkpoints');
  const tone = toneFor(status, 'CAUSE_STALLED_CHECKPOINTS', 'CAUSE_RESTORE_LOOP') ?? (stalled && 'limit');
  return [
    tile('Uncommitted', amount(uncommitted), 'read since the checkpoint', tone, href),
    tile('Last checkpoint', ago(last), stalled ? 'none completes' : +restores ? plural(restores, 'restore') : last && clock(last), tone, href),
  ];
}

// eventTime shows the bolt with windows or timers that is furthest behind or, if there is none, any component.
function eventTime(status, components) {
  const timed = components.filter(c => c.eventTime), waiting = timed.filter(c => c.eventTime.has_timers);
  const at = c => c.eventTime.time ? Date.parse(c.eventTime.time) : -Infinity;
  const [last] = (waiting.length ? waiting : timed).sort((a, b) => at(a) - at(b) || 0), time = last?.eventTime.time;
  const [figure, rest] = !time ? [UNKNOWN, 'none yet'] : day(time) === day(now()) ? [clock(time), 'today'] : [day(time), clock(time)];
  return last && tile('Event time', figure, `${rest}, at ${last.name}`,
    toneFor(status, 'CAUSE_STALLED_EVENT_TIME', 'CAUSE_LATE_VALUES'), link(status.name, 'time'));
}

function losses(status) {
  return [...Map.groupBy(lossesOf(status), loss => loss.title)].map(([title, all]) => tile(
    title, all[0].write(sum(all, loss => loss.count)), `the last ${ago(Math.max(...all.map(loss => Date.parse(loss.time))))}`,
    all.some(loss => loss.standing) && 'fault', link(status.name, 'errors')));
}
