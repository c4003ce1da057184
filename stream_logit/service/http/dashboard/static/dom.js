// Users' text enters the page only as text nodes and attribute values.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export const setText = (id, text) => fill(byId(id), [new Text(text)]);

/** One entry of a `dl`. */
export function fact(name, value, ...details) {
  const small = details.filter(Boolean).map((detail) => element("small", {}, detail));
  const description = element("dd", {}, element("b", {}, value), ...small);
  return element("div", {}, element("dt", {}, name), description);
}

/** Changes only what differs, so that selections and clicks survive a refresh. */
export function fill(parent, children) {
  children.filter(Boolean).forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old instanceof Element && old.tagName === child.tagName) update(old, child);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.filter(Boolean).length) parent.lastChild.remove();
}

/** As `fill`, but a child stays with its `data-key`, and so does the focus. */
export function fillByKey(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  children.forEach((fresh, i) => {
    const child = old.get(fresh.dataset.key) ?? fresh;
    if (!child.isEqualNode(fresh)) update(child, fresh);
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
  if (focused) focused.focus({ preventScroll: true });
}

function update(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  fill(old, [...fresh.childNodes]);
}
