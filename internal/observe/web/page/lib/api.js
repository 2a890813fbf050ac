// Calls nimbus's JSON API.

import {setClock} from './clock.js';

// An ApiError carries the name of a gRPC code, such as NotFound.
export class ApiError extends Error {
  constructor({code, message}) {
    super(message);
    this.code = code;
  }
}

async function post(method, request, signal) {
  const init = {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(request), signal};
  const sent = Date.now();
  const response = await fetch('api/v1/' + method, init).catch(() => {
    throw new ApiError({code: 'Unavailable', message: 'nimbus does not answer'});
  });
  setClock(response.headers.get('Date'), sent);
  if (response.ok) return response;
  const body = await response.json().catch(() => null); // a proxy's page is not JSON
  throw new ApiError(body?.error ?? {code: 'Unknown', message: `HTTP status ${response.status}`});
}

export async function call(method, request = {}, signal) {
  return (await post(method, request, signal)).json();
}

// A status call may take 8 seconds, which is how long nimbus waits for a host that hangs.
const POLL_TIMEOUT = 15_000;
// A value that is younger than this is fresh, even if nimbus has just missed a heartbeat.
const FRESH = 5000;

// poll calls load now, and again one period after each call ends, while the page is visible and until the scope ends.
// It returns an object with the latest result: {value, time, error, stale}. After an error, value is the last good one.
// If the value is out of date, stale says why. The object's again() triggers the next call immediately.
export function poll({signal, redraw, unreachable}, period, load, timeout = POLL_TIMEOUT) {
  let wanted = false, wake = () => {};
  const latest = {
    again() {
      wanted = true;
      wake();
    },
    get stale() {
      const age = Date.now() - this.time, overdue = age > period + timeout; // as after the computer has slept
      return this.error?.message || age > FRESH && unreachable() || overdue && 'waiting for nimbus';
    },
  };
  document.addEventListener('visibilitychange', latest.again, {signal});
  (async () => {
    while (!signal.aborted) {
      wanted = false;
      if (!document.hidden || !latest.time) {
        const deadline = AbortSignal.timeout(timeout);
        try {
          const value = await load(AbortSignal.any([signal, deadline]), latest.value);
          Object.assign(latest, {value, time: Date.now(), error: null});
        } catch (error) {
          latest.error = deadline.aborted ? new ApiError({code: 'DeadlineExceeded', message: 'nimbus does not answer'}) : error;
        }
        redraw();
      }
      if (!wanted) await new Promise(resolve => setTimeout(wake = resolve, period));
    }
  })();
  return latest;
}

// within returns a scope that ends with its parent, or when its end() is called.
export function within(parent) {
  const own = new AbortController();
  return {...parent, signal: AbortSignal.any([parent.signal, own.signal]), end: () => own.abort()};
}
