// Fits names into the graph so that each still differs from the others.

const ruler = new OffscreenCanvas(1, 1).getContext('2d');

// widthOf returns the pixels that a text takes in the page's typeface, at a weight and size such as '600 14px'.
export function widthOf(text, style) {
  ruler.font = `${style} Inter, system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

// shorten returns a map from each name to an abbreviation within the given length. It cuts out the middle if it can,
// and otherwise the part that the name shares with the others. A name that no cut keeps distinct stays whole.
export function shorten(names, most) {
  const long = [...new Set(names)].filter(name => name.length > most), short = new Map(names.map(name => [name, name]));
  const heads = Array.from({length: most}, (_, n) => n).sort((a, b) => Math.abs(a - most / 2) - Math.abs(b - most / 2));
  const cuts = [
    ...heads.map(head => name => `${name.slice(0, head)}…${name.slice(name.length - (most - 1 - head))}`),
    ...Array.from({length: Math.max(0, ...long.map(name => name.length - most))}, (_, skipped) =>
      name => `…${name.slice(skipped + 1, skipped + most - 1)}…`),
  ];
  const left = new Set(long), forAll = cuts.find(cut => new Set(long.map(cut)).size === long.length);
  for (const cut of forAll ? [forAll] : cuts) {
    if (!left.size) break;
    for (const [text, [name, ...alike]] of Map.groupBy(long, cut)) {
      if (!alike.length && left.delete(name)) short.set(name, text);
    }
  }
  return short;
}
