// The live graph: a card for each component, coloured by how busy it is, and the rate of each edge.

import {h} from '../lib/dom.js';
import {UNKNOWN, percent, plural, rate, word} from '../lib/format.js';
import {causeName, needsAttention, toneOf} from '../lib/health.js';
import {layOut} from '../lib/layout.js';
import {heat} from '../lib/model.js';
import {shorten, widthOf} from '../lib/names.js';
import {link, param, setParams} from '../lib/route.js';

const smallest = {width: 176, height: 92, gapX: 100, gapY: 34};
const MARGIN = 18, PAD = 14, MAX_BARS = 12, MAX_NAME = 30, MAX_STREAM = 13;
const TASK_COUNT_WIDTH = 34;
// The drawing is scaled between these, to fit the panel's width and this height. Beyond that it wraps, or scrolls.
const MIN_SCALE = 0.8, TALL_SCALE = 0.85, MAX_SCALE = 1.1, MAX_HEIGHT = 600;
// The panel's width is the window's, up to the page's maximum, minus the padding of both.
const PAGE_WIDTH = 1440, PADDING = 62;
const LETTERS = ''; // the component name by which an input refers to the dead letter stream

export function graph(status, components, selected) {
  const rates = new Map(status.edges.map(edge => [`${edge.from}/${edge.stream}/${edge.to}`, edge.rate]));
  const edges = components.flatMap(({name, spec}) => spec.inputs.map(({component, stream, grouping}) =>
    ({from: component, to: name, stream, grouping, rate: rates.get(`${component}/${stream}/${name}`)})));
  const names = components.map(c => c.name), routesLetters = edges.some(edge => edge.from === LETTERS);
  const titles = shorten(names, MAX_NAME), streams = shorten(edges.map(edge => edge.stream), MAX_STREAM);
  const widest = Math.max(...[...titles.values()].map(title => widthOf(title, '600 14px')));
  const box = {...smallest, width: Math.max(smallest.width, Math.ceil(widest) + 2 * PAD + TASK_COUNT_WIDTH)};
  const room = (Math.min(document.body.clientWidth, PAGE_WIDTH) - PADDING) / MIN_SCALE - 2 * MARGIN;
  const {width, height, corners, paths} = layOut(routesLetters ? [...names, LETTERS] : names, edges, box, room);
  const fastest = Math.max(1, ...edges.map(edge => edge.rate ?? 0));
  const blamed = name => status.diagnosis.find(finding => finding.component === name && needsAttention(finding.state));
  const at = name => `translate(${corners.get(name).x} ${corners.get(name).y})`;

  const [w, tall] = [width + 2 * MARGIN, height + 2 * MARGIN];
  const cut = tall * MIN_SCALE > MAX_HEIGHT, whole = param('graph') === 'all';
  return h('section.panel.graph', {class: (whole || !cut) && 'whole'},
    h('div.scroll', {drawn: centreOnce}, h('svg', {
      viewBox: `${-MARGIN} ${-MARGIN} ${w} ${tall}`, 'aria-label': 'The components, and the streams between them',
      style: {'max-width': `${w * Math.max(TALL_SCALE, Math.min(MAX_SCALE, MAX_HEIGHT / tall))}px`, 'min-width': `${w * MIN_SCALE}px`},
      onclick: ({target}) => target.closest('a') && document.querySelector('.tab').scrollIntoView({block: 'nearest'}),
    },
    h('g', edges.map((edge, i) => line(edge, paths[i], fastest))),
    h('g', edges.map((edge, i) => label(status.name, edge, streams.get(edge.stream), paths[i]))),
    h('g', components.map(c => h('a', {key: c.name, href: link(status.name, 'tasks', {component: c.name}), 'data-component': c.name},
      card(c, box, {
        title: titles.get(c.name), transform: at(c.name), finding: blamed(c.name),
        gravest: c.name === status.diagnosis[0]?.component, selected: c.name === selected,
      })))),
    routesLetters && h('g.node.calm.letters', {transform: at(LETTERS)},
      h('rect.frame', {y: box.height / 2 - 18, width: box.width, height: 36, rx: 18}),
      h('text.small', {x: box.width / 2, y: box.height / 2 + 4, 'text-anchor': 'middle'}, 'dead letters')))),
    h('footer.key',
      [['good', 'busy'], ['warm', 'over 60%'], ['limit', 'over 85%'], ['waiting', 'held back']].map(([tone, text]) =>
        h('span', h('i.swatch', {class: tone}), text)),
      cut && h('button', {name: 'graph', onclick: () => setParams({graph: whole ? '' : 'all'})},
        whole ? 'Show less' : `Show all ${components.length} components`),
      h('span.hint', 'Choose a component for its tasks, or a rate to tap its stream')));
}

const centred = new WeakSet();

// centreOnce scrolls a graph that is larger than its panel to the component that matters most, when it is first drawn.
function centreOnce(panel) {
  if (!centred.has(panel)) queueMicrotask(() => centre(panel)); // by then its parents have their classes
  centred.add(panel);
}

function centre(panel) {
  const node = (panel.querySelector('.blamed') ?? panel.querySelector('.selected') ?? panel.querySelector('.node')).getBoundingClientRect();
  const view = panel.getBoundingClientRect();
  panel.scrollBy(node.x - view.x - (view.width - node.width) / 2, node.y - view.y - (view.height - node.height) / 2);
}

function line({rate}, path, fastest) {
  const end = path.at(-1)[1], tip = 8;
  const d = path.map(([a, b], i) => {
    const middle = (a.x + b.x) / 2, x = b === end ? b.x - tip : b.x;
    return `${i ? 'L' : 'M'}${a.x} ${a.y}C${middle} ${a.y} ${middle} ${b.y} ${x} ${b.y}`;
  }).join('');
  return h('g.edge', {class: !rate && 'still'},
    h('path.wire', {d, 'stroke-width': 1.25 + 3 * Math.sqrt((rate ?? 0) / fastest)}),
    h('path.tip', {d: `M${end.x - 1} ${end.y}l-9 -5.5v11z`}));
}

// label is on the edge's first curve, unless that is where it is bundled with others on their way to a waypoint,
// or where it turns into the lane to the next row.
function label(topology, edge, title, path) {
  const turns = path.length > 2 && path[1][0].x === path[0][1].x;
  const [a, b] = turns ? [path[1][1], path[2][0]] : path.length > 1 ? [path[0][1], path[1][0]] : path[0];
  const text = rate(edge.rate), width = 14 + 6.4 * text.length;
  const stream = edge.from === LETTERS ? edge.stream : `${edge.from}/${edge.stream}`;
  return h('a.rate', {href: edge.from === LETTERS ? link(topology, 'letters') : link(topology, 'tap', stream)},
    h('title', `${stream} to ${edge.to}, by the grouping ${word(edge.grouping, 'GROUPING')}`),
    h('g', {transform: `translate(${(a.x + b.x) / 2 - 4} ${(a.y + b.y) / 2})`},
      h('rect', {x: -width / 2, y: -10, width, height: 20, rx: 10}),
      h('text', {y: 4}, text),
      edge.stream !== 'default' && edge.from !== LETTERS && h('text.stream', {y: b.y > a.y ? 23 : -15}, title)));
}

function card({name, spout, load, tasks}, box, {title, transform, finding, gravest, selected}) {
  const blame = finding && {tone: toneOf(finding.state), label: causeName(finding.cause).toUpperCase()}, inner = box.width - 2 * PAD;
  const busy = load?.busy ?? 0, waiting = load ? Math.min(1 - busy, load.blocked + load.full) : 0;
  const silent = tasks.filter(task => !task.load).length;
  const foremost = blame && gravest, tone = foremost ? blame.tone : load && !silent ? heat(busy) : 'calm';
  const held = `${percent(waiting)} ${load?.failure_rate > 0 || silent ? 'held' : 'held back'}`; // short enough to leave room on the right
  const state = !load ? 'no figures' : waiting > Math.max(busy, 0.2) ? held : `${percent(busy)} busy`;
  const right = {x: box.width - PAD, 'text-anchor': 'end'}, tag = blame && 16 + 1.06 * widthOf(blame.label, '700 10px');
  return h('g.node', {transform, class: `${tone} ${foremost ? 'blamed' : ''} ${selected ? 'selected' : ''}`},
    h('title', `${name}: a ${spout ? 'spout' : 'bolt'} with ${plural(tasks.length, 'task')}`),
    h('rect.frame', {width: box.width, height: box.height, rx: spout ? 22 : 10}),
    h('text.name', {x: PAD, y: 25}, title),
    h('text.small', {...right, y: 25}, `×${tasks.length}`),
    h('text.figure', {x: PAD, y: 50}, load ? rate(load.in_rate) : UNKNOWN),
    taskBars(tasks, box),
    h('rect.track', {x: PAD, y: 59, width: inner, height: 5, rx: 2.5}),
    h('rect.share.waiting', {x: PAD, y: 59, width: inner * (busy + waiting), height: 5, rx: 2.5}),
    h('rect.share', {x: PAD, y: 59, width: inner * busy, height: 5, rx: 2.5}),
    h('text.small.state', {x: PAD, y: 81}, state),
    load && silent > 0 ? h('text.small.failing', {...right, y: 81}, `${silent} silent`) :
    load?.failure_rate > 0 ? h('text.small.failing', {...right, y: 81}, `✕ ${rate(load.failure_rate)}`) :
    load?.queue_fill >= 0.5 && waiting <= busy && h('text.small', {...right, y: 81}, `queue ${percent(load.queue_fill)}`),
    blame && h('g.tag', {class: blame.tone, transform: `translate(${PAD - 2} -10)`},
      h('rect', {width: tag, height: 19, rx: 9.5}), h('text', {x: tag / 2, y: 13.2}, blame.label)));
}

// taskBars shows how busy each task is, which reveals a skewed key. With many tasks, each bar shows the busiest of a
// group.
function taskBars(tasks, box) {
  const each = Math.ceil(tasks.length / MAX_BARS), bars = tasks.length > 1 ? Math.ceil(tasks.length / each) : 0;
  return h('g', Array.from({length: bars}, (_, i) => {
    const busy = Math.max(...tasks.slice(i * each, (i + 1) * each).map(task => task.load?.busy ?? 0));
    const x = box.width - PAD - (bars - i) * 6 + 2, height = 1.5 + 15.5 * busy;
    return [h('rect.track', {x, y: 34, width: 4, height: 17, rx: 1}),
      h('rect.share', {class: heat(busy), x, y: 51 - height, width: 4, height, rx: 1})];
  }));
}
