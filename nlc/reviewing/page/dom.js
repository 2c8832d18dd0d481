// Names come from the user's files, so they enter the page only as text nodes and attribute values.

export const byId = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const quote = (name) => `“${name}”`;

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const button = (properties, ...children) => element("button", { type: "button", ...properties }, ...children);

const drawn = new WeakMap();

/** Draw a node's children anew only if `key` differs from last time, so that pictures and focus stay. */
export function drawOnce(node, key, children) {
  if (drawn.get(node) === key) return;
  drawn.set(node, key);
  node.replaceChildren(...children());
}
