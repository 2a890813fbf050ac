// An estimate of nimbus's clock, from its replies. Ages use this clock, because the browser's may be minutes off.

let ahead = 0;

export const now = () => Date.now() + ahead;

// setClock takes a reply's Date header, and the time at which its request was sent. The header has whole seconds and
// was written at some point after that time, so the clock is adjusted by the smallest amount that fits.
export function setClock(header, sent) {
  const written = Date.parse(header);
  if (written) ahead = Math.min(Math.max(ahead, written - Date.now()), written + 1000 - sent);
}
