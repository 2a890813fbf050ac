// Nimbus's clock, as its replies give it. Ages are counted by it, since the visitor's own may be minutes off.

let ahead = 0;

export const now = () => Date.now() + ahead;

// setClock takes the Date header of a reply, and when its request was sent. The header has whole seconds, and was written
// at some time since then, so the clock is moved only as far as it must be.
export function setClock(header, sent) {
  const written = Date.parse(header);
  if (written) ahead = Math.min(Math.max(ahead, written - Date.now()), written + 1000 - sent);
}
