// The address names the view and holds its state, as in #/shop/letters?reason=timeout, so that a reload, the Back button
// and a link that is passed on all show the same. The tabs of one topology share their parameters.

const changes = new EventTarget();

function parse() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return {path, params: new URLSearchParams(query)};
}

// route returns the topology, the tab and the tab's argument that the address names. Each may be empty.
export function route() {
  try {
    const [name = '', tab = '', argument = ''] = parse().path.split('/').map(decodeURIComponent);
    return {name, tab, argument};
  } catch {
    return {name: '', tab: '', argument: ''};
  }
}

// param returns a parameter of the address, or '' if it has none of that name.
export const param = key => parse().params.get(key) ?? '';

function address(path, params, changed) {
  for (const [key, value] of Object.entries(changed)) {
    if (value) params.set(key, value);
    else params.delete(key);
  }
  return `#/${path}${params.size ? '?' + params : ''}`;
}

// setParams changes parameters, and has the page redrawn. An empty value removes one. It adds nothing to the browser's
// history, so it may be called for each key that is typed.
export function setParams(changed) {
  const {path, params} = parse();
  history.replaceState(null, '', address(path, params, changed));
  changes.dispatchEvent(new Event('change'));
}

// link returns the address of a view, such as link('shop', 'tap', 'parse/default'). A last argument that is an object
// sets parameters. A link within the present topology keeps the other parameters.
export function link(...parts) {
  const changed = typeof parts.at(-1) === 'object' ? parts.pop() : {};
  const params = (parts[0] ?? '') === route().name ? parse().params : new URLSearchParams();
  return address(parts.map(encodeURIComponent).join('/'), params, changed);
}

// onAddress calls back after each change of the address, its parameters included, until the signal is aborted.
export function onAddress(signal, callback) {
  addEventListener('hashchange', callback, {signal});
  changes.addEventListener('change', callback, {signal});
}

// untilNavigation returns a signal that is aborted with the given one, or when the visitor goes to another address.
export function untilNavigation(signal) {
  const left = new AbortController(), either = AbortSignal.any([signal, left.signal]);
  addEventListener('hashchange', () => left.abort(), {signal: either});
  return either;
}
