// Calls nimbus's JSON API.

// ApiError has the name of a gRPC code, such as NotFound.
export class ApiError extends Error {
  constructor({code, message}) {
    super(message);
    this.code = code;
  }
}

async function post(method, request, signal) {
  const init = {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(request), signal};
  const response = await fetch('api/v1/' + method, init).catch(() => {
    throw new ApiError({code: 'Unavailable', message: 'nimbus does not answer'});
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null); // a proxy's page is not JSON
  throw new ApiError(body?.error ?? {code: 'Unknown', message: `HTTP status ${response.status}`});
}

export async function call(method, request = {}, signal) {
  return (await post(method, request, signal)).json();
}

const POLL_TIMEOUT = 30_000;

// poll calls load now, and again a period after each call has ended, while the page is visible and until the scope ends.
// It returns the latest result as {value, time, error}: after an error the value is the last good one. Its again()
// cuts the wait short.
export function poll({signal, redraw}, period, load) {
  const latest = {again() {}};
  const wake = () => latest.again();
  document.addEventListener('visibilitychange', wake, {signal});
  (async () => {
    while (!signal.aborted) {
      if (!document.hidden || !latest.time) {
        try {
          const value = await load(AbortSignal.any([signal, AbortSignal.timeout(POLL_TIMEOUT)]), latest.value);
          Object.assign(latest, {value, time: Date.now(), error: null});
        } catch (error) {
          latest.error = error;
        }
        redraw();
      }
      await new Promise(resolve => setTimeout(latest.again = resolve, period));
    }
  })();
  return latest;
}

// within returns a scope that ends with its parent, or when its end() is called.
export function within(parent) {
  const own = new AbortController();
  return {...parent, signal: AbortSignal.any([parent.signal, own.signal]), end: () => own.abort()};
}
