// All that reaches the document goes through these, as text nodes and never as markup.

const byId = (id) => document.getElementById(id);
const EMBEDDED = JSON.parse(byId("data").textContent);

/** Nested lists are flattened, and what is null, false or empty is left out. */
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function html(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

/** Text from the wire, with control characters spelled out. Persian and emoji need their joiners. */
const spelled = (text) => String(text).replace(/[^\P{C}\p{Cn}\u200c\u200d\u{e0020}-\u{e007f}]/gu,
  (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

/** It cannot reorder its line, either. A long address breaks at its punctuation. */
const wireText = (text) => html("bdi", {}, breakable(spelled(text)));
const breakable = (text) => text.split(/(?<=\S{6}[@_/])|(?<=\S{8})(?=[.:]\p{L})/u)
  .map((part, place) => [place > 0 && html("wbr"), part]);

const RIGHT_TO_LEFT = /([\p{sc=Arab}\p{sc=Hebr}](?:[\p{sc=Arab}\p{sc=Hebr}\p{M}\u200c\u200d ]*[\p{sc=Arab}\p{sc=Hebr}\p{M}])?)/u;

/** An English sentence with names in it, which keep their places whichever way they are written. */
const sentence = (text) =>
  spelled(text).split(RIGHT_TO_LEFT).map((part, place) => (place % 2 ? html("bdi", {}, part) : breakable(part)));

const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

/** Changes only what differs, so that focus, scrolling and selected text outlive a refresh. */
function draw(node, ...children) {
  const wanted = html("div", {}, children);
  wanted.normalize();
  patchChildren(node, wanted);
}

function patchChildren(node, wanted) {
  const keyOf = (child) => child.dataset?.key ?? child.nodeName;
  const spare = Map.groupBy(node.childNodes, keyOf);
  const children = [...wanted.childNodes].map((child) => {
    const old = spare.get(keyOf(child))?.shift();
    return old ? patched(old, child) : child;
  });
  for (const old of [...spare.values()].flat()) {
    if (old === document.activeElement) focusNear(old, children);
    old.remove();
  }
  // Moving a node would lose what it holds, so the others move around it.
  const held = children.findIndex((child) =>
    child.parentNode === node && (child.contains(document.activeElement) || isSelected(child)));
  if (children.every((child, place) => node.childNodes[place] === child)) return;
  if (held < 0) return node.append(...children);
  children[held].before(...children.slice(0, held));
  children[held].after(...children.slice(held + 1));
}

/** For a row that leaves its list: the next that stays, or the one before, or else the list's card. */
function focusNear(leaving, staying) {
  const kept = staying.filter((each) => each.parentNode === leaving.parentNode && each.matches?.("a"));
  const next = kept.find((each) => leaving.compareDocumentPosition(each) & Node.DOCUMENT_POSITION_FOLLOWING);
  (next ?? kept.at(-1) ?? leaving.parentNode.closest("[tabindex]"))?.focus({ preventScroll: true });
}

function patched(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data && !isSelected(old)) old.data = wanted.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value == null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  patchChildren(old, wanted);
  return old;
}

/** A list of links is one stop for Tab, and the arrow keys move within it. */
function rows(links) {
  const focused = links.find((link) => link.dataset.key === document.activeElement.dataset.key);
  for (const link of links) link.tabIndex = link === (focused ?? links[0]) ? 0 : -1;
  return links;
}

addEventListener("focusin", ({ target }) => {
  if (!target.matches(".rows > a")) return;
  for (const link of target.parentNode.children) link.tabIndex = link === target ? 0 : -1;
});

addEventListener("keydown", (event) => {
  if (!event.target.matches(".rows > a")) return;
  const { parentNode, nextElementSibling: ArrowDown, previousElementSibling: ArrowUp } = event.target;
  const next = { ArrowDown, ArrowUp, Home: parentNode.firstChild, End: parentNode.lastChild }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

/** A row passes another only by a clear margin, so near-equal rows stay where they were. */
class SteadyOrder {
  #places = new Map();
  #question;

  of(question, items, key, clearlyBefore) {
    if (question !== this.#question) this.#places.clear();
    const place = (item) => this.#places.get(item[key]) ?? this.#places.size;
    const order = [];
    for (const item of items.toSorted((a, b) => place(a) - place(b))) {
      const passed = this.#places.size ? order.findIndex((other) => clearlyBefore(item, other)) : -1;
      order.splice(passed < 0 ? order.length : passed, 0, item);
    }
    this.#question = question;
    this.#places = new Map(order.map((item, index) => [item[key], index]));
    return order;
  }
}
