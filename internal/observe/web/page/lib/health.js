// How the health that nimbus reports is displayed. The page never judges health itself, and only withdraws a stale
// result.

import {h} from './dom.js';
import {word} from './format.js';

// states has the tone of each HealthState, worst first.
export const states = new Map([
  ['HEALTH_STATE_UNHEALTHY', 'fault'],
  ['HEALTH_STATE_DEGRADED', 'limit'],
  ['HEALTH_STATE_PROGRESSING', 'accent'],
  ['HEALTH_STATE_INACTIVE', 'calm'],
  ['HEALTH_STATE_HEALTHY', 'good'],
]);

export const toneOf = state => states.get(state) ?? 'calm';

export const needsAttention = state => ['fault', 'limit'].includes(toneOf(state));

const capital = text => text[0].toUpperCase() + text.slice(1);

export const stateName = state => states.has(state) ? capital(word(state, 'HEALTH_STATE')) : 'Unknown';

// Causes that are not listed here are named after their enum values.
const causeNames = {
  CAUSE_UNSPECIFIED: 'Unknown',
  CAUSE_SINK_OUTAGE: 'Outage',
  CAUSE_SOURCE_OUTAGE: 'Outage',
  CAUSE_SLOW_BOLT: 'Bottleneck',
  CAUSE_BLOCKED: 'Held back',
  CAUSE_IDLE_SOURCE: 'Idle',
};

export const causeName = cause => causeNames[cause] ?? capital(word(cause, 'CAUSE'));

// badge shows a topology's Health, which may be absent.
export const badge = (health, stale) =>
  h('span.health', {class: stale ? 'calm' : toneOf(health?.state)}, stale ? 'Stale' : stateName(health?.state));
