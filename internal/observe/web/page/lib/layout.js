// Lays out a graph without cycles from left to right, in columns.
//
// A node goes one column to the right of its rightmost input. An edge that skips columns gets a waypoint in each, which
// takes up room like a node, so that no edge runs through a node. Sweeps then order each column by the positions of its
// nodes' neighbours, which removes most crossings, and move each node as close to its neighbours as possible.
//
// Columns that do not fit the room wrap into rows, like text. An edge to the next row goes back to the left in a lane of
// its own between the two.

const SWEEPS = 4;
const WAYPOINT_HEIGHT = 4;
// Shorter rows or more lanes than these would be harder to follow than a drawing that scrolls.
const MIN_COLUMNS = 3, MAX_LANES = 4;
// The height of a lane, how far the first lane extends beyond the rows, and how much further each later lane does.
const LANE = 22, TURN = 22, TURN_STEP = 7;

// layOut takes the names of the nodes and edges as {from, to}, and the width that there is room for. It returns the size
// of the drawing, the top left corner of each node by name, and for each edge the corners of its path: in pairs, each pair
// to be joined by a curve.
export function layOut(names, edges, {width, height, gapX, gapY}, room) {
  const nodes = new Map(names.map(name => [name, {height, column: 0, left: [], right: []}]));
  for (let moved = true, pass = 0; moved && pass < names.length; pass++) {
    moved = false;
    for (const edge of edges) {
      const from = nodes.get(edge.from), to = nodes.get(edge.to);
      if (to.column <= from.column) [to.column, moved] = [from.column + 1, true];
    }
  }
  const columns = [];
  const place = node => (columns[node.column] ??= []).push(node);
  nodes.forEach(place);

  const chains = edges.map(edge => {
    const chain = [nodes.get(edge.from)], to = nodes.get(edge.to);
    for (let column = chain[0].column + 1; column < to.column; column++) {
      chain.push({height: WAYPOINT_HEIGHT, column, left: [], right: []});
      place(chain.at(-1));
    }
    chain.push(to);
    chain.slice(1).forEach((node, i) => {
      node.left.push(chain[i]);
      chain[i].right.push(node);
    });
    return chain;
  });

  columns.forEach(column => settle(column, () => 0, gapY));
  const near = side => node => node[side].length ? mean(node[side].map(other => other.y)) : node.y;
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    columns.toReversed().forEach(column => settle(column, near('right'), gapY));
    columns.forEach(column => settle(column, near('left'), gapY));
  }

  const reach = TURN + (MAX_LANES - 1) * TURN_STEP, fits = space => Math.floor((space + gapX) / (width + gapX));
  const rows = columns.length <= fits(room) ? [columns] : wrap(columns, fits(room - 2 * reach));
  const left = rows.length > 1 ? reach : 0, right = left + rows[0].length * (width + gapX) - gapX;
  let bottom = 0;
  for (const row of rows) {
    const members = row.flat(), shift = bottom - Math.min(...members.map(node => node.y - node.height / 2));
    row.forEach((column, i) => column.forEach(node => Object.assign(node, {x: left + i * (width + gapX), y: node.y + shift})));
    bottom = Math.max(...members.map(node => node.y + node.height / 2));
    if (row === rows.at(-1)) break;
    const lanes = {top: bottom + LANE, taken: 0};
    row.at(-1).forEach(node => node.lanes = lanes);
    bottom += LANE * (leaving(row) + 1);
  }

  // join returns the pairs of corners from one node to the next.
  function join(from, to, shift) {
    const start = {x: from.x + width, y: from.y + shift}, end = {x: to.x, y: to.y + shift};
    if (!from.lanes) return [[start, end]];
    const lane = from.lanes.taken++, y = from.lanes.top + LANE * lane, out = TURN + TURN_STEP * lane;
    return [[start, {x: right + out, y: start.y}], [{x: right + out, y}, {x: right + out, y}],
      [{x: left - out, y}, {x: left - out, y}], [{x: left - out, y: end.y}, end]];
  }
  const parallel = new Map(); // edges that share both ends are spread apart
  edges.forEach((edge, i) => parallel.set(pairOf(edge), [...parallel.get(pairOf(edge)) ?? [], i]));
  return {
    width: right + left,
    height: bottom,
    corners: new Map([...nodes].map(([name, node]) => [name, {x: node.x, y: node.y - height / 2}])),
    paths: chains.map((chain, i) => {
      const twins = parallel.get(pairOf(edges[i]));
      const shift = chain.length > 2 ? 0 : ((twins.indexOf(i) + 0.5) / twins.length - 0.5) * height;
      return chain.slice(1).flatMap((node, step) => join(chain[step], node, shift));
    }),
  };
}

// leaving counts the edges from a row of columns to the next.
const leaving = row => row.at(-1).flatMap(node => node.right).length;

// wrap divides the columns into rows of about equal length, or leaves them in one if that is easier to follow.
function wrap(columns, most) {
  if (most < MIN_COLUMNS) return [columns];
  const count = Math.ceil(columns.length / most), each = Math.ceil(columns.length / count);
  const rows = Array.from({length: count}, (_, i) => columns.slice(i * each, (i + 1) * each));
  return rows.every(row => leaving(row) <= MAX_LANES) ? rows : [columns];
}

const pairOf = edge => `${edge.from}/${edge.to}`;
const mean = values => values.reduce((a, b) => a + b) / values.length;

// settle sorts a column by its nodes' preferred positions, and sets each node's y, which is that of its middle. Nodes
// that would overlap form a block, which is placed at the mean of their preferred positions.
function settle(column, preferredY, gap) {
  const preferred = new Map(column.map(node => [node, preferredY(node)]));
  column.sort((a, b) => preferred.get(a) - preferred.get(b));
  const blocks = [];
  let stacked = 0;
  for (const node of column) {
    node.y = stacked + node.height / 2; // if the whole column were one block
    stacked += node.height + gap;
    let block = {members: [node], shift: preferred.get(node) - node.y};
    while (blocks.length && blocks.at(-1).shift > block.shift) {
      const members = [...blocks.pop().members, ...block.members];
      block = {members, shift: mean(members.map(member => preferred.get(member) - member.y))};
    }
    blocks.push(block);
  }
  for (const {members, shift} of blocks) members.forEach(node => node.y += shift);
}
