// Makes long-running calls, each over its own WebSocket. A browser has only six HTTP connections to nimbus across all
// its tabs, and those are kept for the short calls.

import {ApiError} from './api.js';

const NORMAL_CLOSURE = 1000;

// stream yields the messages of a call. Leaving the loop ends the call. Aborting the signal ends it too, and makes
// stream throw. It calls opened once it has connected to nimbus.
export async function* stream(method, request, signal, opened) {
  signal?.throwIfAborted();
  const socket = new WebSocket(new URL('api/v1/' + method, location.href).href.replace(/^http/, 'ws'));
  const messages = [];
  let wake = () => {}, sent = false, closure;
  const abandon = () => wake();
  socket.onopen = () => {
    socket.send(JSON.stringify(request));
    sent = true;
    opened?.();
  };
  socket.onmessage = ({data}) => {
    messages.push(data);
    wake();
  };
  socket.onclose = ({code}) => {
    closure = code;
    wake();
  };
  signal?.addEventListener('abort', abandon);
  try {
    while (messages.length || closure !== NORMAL_CLOSURE) {
      signal?.throwIfAborted();
      if (messages.length) {
        const {result, error} = JSON.parse(messages.shift());
        if (error) throw new ApiError(error);
        yield result;
      } else if (closure) {
        const message = sent ? 'The connection to nimbus was lost' : 'nimbus does not answer';
        throw Object.assign(new ApiError({code: 'Unavailable', message}), {sent});
      } else {
        await new Promise(resolve => wake = resolve);
      }
    }
  } finally {
    signal?.removeEventListener('abort', abandon);
    socket.close();
  }
}

// change makes a call that modifies the cluster, and returns its last message. It calls progress with each message. The
// call outlives the view that made it.
export async function change(method, request, progress) {
  let last;
  try {
    for await (last of stream(method, request)) progress?.(last);
  } catch (error) {
    if (error.sent) error.message += ', so the outcome is unknown. An action that has started will continue.';
    throw error;
  }
  return last;
}
