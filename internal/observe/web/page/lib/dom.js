// A small virtual DOM. Elements are described as plain values, and the document is patched with as few changes as
// possible, so that focus, scrolling and selection survive a refresh. A string only ever becomes a text node or an
// attribute value.

const SVG = 'http://www.w3.org/2000/svg';
const TEXT = '#text';
const nothing = {tag: TEXT, text: ''};

// Characters that are invisible, or that reorder the text around them.
const unseen = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const escaped = c => '\\u' + c.charCodeAt(0).toString(16).padStart(4, '0');

// h describes an element. Its name may have classes, as in 'td.number', and its properties may be left out.
// Besides attributes they are: key, which identifies it among its siblings; class; style, an object; value; handlers
// such as onclick; and drawn, which is called with the element after each change. A child that is false or absent
// keeps its place empty.
export function h(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  const props = rest[0]?.constructor === Object && !rest[0].tag ? {...rest.shift()} : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null;
  return {tag, props, key: props.key, children: rest.flat(Infinity).map(describe)};
}

function describe(child) {
  if (child?.tag) return child;
  return child === false || child == null ? nothing : {tag: TEXT, text: String(child).replace(unseen, escaped)};
}

const described = new WeakMap(); // maps each node to its latest description

// draw makes parent's children match the descriptions.
export function draw(parent, ...children) {
  match(parent, children.flat(Infinity).map(describe));
}

function match(parent, children) {
  const wanted = new Set(children.map(child => child.key)), keyed = new Map();
  for (const node of [...parent.childNodes]) {
    const {key} = described.get(node);
    if (key === undefined) continue;
    if (wanted.has(key)) keyed.set(key, node);
    else node.remove();
  }
  let at = parent.firstChild;
  for (const child of children) {
    let node = keyed.get(child.key);
    if (child.key === undefined && at && described.get(at).key === undefined) {
      if (described.get(at).tag !== child.tag) at = replace(at, create(parent, child));
      node = at;
    }
    node ??= create(parent, child);
    if (node === at) at = at.nextSibling;
    else parent.insertBefore(node, at);
    update(node, child);
  }
  while (at) {
    const next = at.nextSibling;
    at.remove();
    at = next;
  }
}

function replace(old, node) {
  old.replaceWith(node);
  return node;
}

function create(parent, {tag}) {
  if (tag === TEXT) return document.createTextNode('');
  return tag === 'svg' || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, next) {
  const last = described.get(node);
  if (last === next) return;
  described.set(node, next);
  if (next.tag === TEXT) {
    if (node.data !== next.text) node.data = next.text;
    return;
  }
  match(node, next.children); // first, so that a select has the option that its value names
  for (const name in {...last?.props, ...next.props}) {
    if (next.props[name] !== last?.props[name]) set(node, name, next.props[name]);
  }
  next.props.drawn?.(node);
}

function set(node, name, value) {
  if (name === 'key' || name === 'drawn') return;
  if (name.startsWith('on')) {
    node[name] = value ?? null;
  } else if (name === 'value' && node.tagName !== 'OPTION') {
    node.value = value ?? '';
  } else if (name === 'style') {
    node.style.cssText = '';
    for (const property in value) node.style.setProperty(property, value[property]);
  } else if (value === false || value == null) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value === true ? '' : value);
  }
}
