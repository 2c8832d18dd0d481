// A sample as a picture, a text or a table's row: from the file itself, or from the server.

import { content } from "nlc/content.js";
import { element } from "nlc/dom.js";

export const SIDES = { small: 256, large: 1280, full: 0 };

const embedded = new Map(content.exhibits);
const embeddedNeighbours = new Map(content.neighbours);
const address = (path, query) => `${path}?${new URLSearchParams(query)}`;

async function ask(path, id, signal) {
  const response = await fetch(address(path, { id }), { signal }).catch(() => null);
  return response?.ok ? response.json().catch(() => null) : null;
}

export const canShow = (id) => content.served || embedded.has(id);

export function pictureOf(id, side) {
  return content.served && content.pictures
    ? address("picture", { id, side, edition: content.edition })
    : embedded.get(id)?.picture;
}

function written(value, id) {
  if (typeof value === "string") return [element("span", {}, value)];
  if (!value) return [element("span", { className: "faint" }, id)];
  const field = ([name, cell]) => [element("span", { className: "faint" }, name), element("span", {}, String(cell))];
  return Object.entries(value).map((entry) => element("span", { className: "field" }, ...field(entry)));
}

/** Fill a node with a sample. */
export function exhibit(node, id, side) {
  node.classList.add("exhibit");
  const src = pictureOf(id, side);
  if (src) node.append(element("img", { src, alt: id, fetchPriority: side === SIDES.small ? "low" : "high" }));
  else if (content.served) ask("value", id).then((answer) => node.append(...written(answer?.value, id)));
  else node.append(...written(embedded.get(id)?.value, id));
  return node;
}

let asking;

/** [id, label] of each. A newer question ends the last, so that slow answers cannot hold up the saving of decisions. */
export async function neighboursOf(id) {
  if (!content.served) return embeddedNeighbours.get(id) ?? [];
  asking?.abort();
  asking = new AbortController();
  return (await ask("neighbours", id, asking.signal)) ?? [];
}
