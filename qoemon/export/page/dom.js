// All that reaches the document goes through these, as text nodes and never as markup.

const byId = (id) => document.getElementById(id);

/** Nested lists are flattened, and what is null or false is left out. */
const present = (children) => children.flat(Infinity).filter((c) => c != null && c !== false);

function fill(node, ...children) {
  node.replaceChildren(...present(children));
  return node;
}

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Like `fill`, but a control that had the keyboard's focus hands it to its successor. */
function refill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(node, children);
  const successor = [...node.querySelectorAll("[data-key]")].find((e) => e.dataset.key === key);
  successor?.focus({ preventScroll: true });
}

/** Text from the wire, with invisible characters spelled out, that cannot reorder its line. */
const wireText = (text) =>
  html("bdi", {}, text.replace(/\p{C}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`));
