// Draws the page of the list that holds the current item. No other is in the document, however long the list.

import { DROP } from "nlc/content.js";
import { decisionOn, isDone } from "nlc/decisions.js";
import { button, byId, count, drawOnce, element } from "nlc/dom.js";
import { exhibit, SIDES } from "nlc/exhibits.js";
import { suggestion } from "nlc/plans.js";
import { currentList, PAGE, pageItems, pageStart, view } from "nlc/view.js";
import { givenLabels, verdict } from "nlc/words.js";

let tiles = new Map();

function tile(item) {
  const { id } = item.members[0];
  const captions = [0, 1].map(() => element("span", { className: "caption" }));
  const open = button({}, exhibit(element("span"), id, SIDES.small), ...captions);
  const box = element("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Select ${id}`, title: "Select (X)" });
  return element("li", { className: "tile", item }, open, box);
}

function outlook(item, given) {
  if (isDone(item)) return `✓ ${[...new Set(item.members.map(verdict))].filter(Boolean).join(", ")}`;
  if (item.members.length > 1) return `${count(item.members.length)} samples`;
  const suggested = suggestion(item);
  return suggested === given ? "\u00a0" : `→ ${suggested === DROP ? "drop" : suggested}`;
}

function update(node, item) {
  const [open, box] = node.children;
  const given = givenLabels(item).join(", ");
  [given, outlook(item, given)].forEach((text, line) => {
    if (open.children[line + 1].textContent !== text) open.children[line + 1].textContent = text;
  });
  open.ariaCurrent = String(item === view.current);
  open.tabIndex = item === view.current ? 0 : -1;
  box.checked = view.selection.has(item);
  node.classList.toggle("decided", isDone(item));
  node.classList.toggle(
    "dropped",
    item.members.every(({ id }) => decisionOn(id) === DROP),
  );
}

/** Scroll the gallery alone: the rest of the page must stay where it is. */
function reveal(node) {
  const box = byId("tiles");
  box.scrollTop = Math.min(
    node.offsetTop,
    Math.max(box.scrollTop, node.offsetTop + node.offsetHeight - box.clientHeight),
  );
}

export const columns = () => getComputedStyle(byId("tiles")).gridTemplateColumns.split(" ").length;

let revealed;

export function drawGallery() {
  const [items, list, start] = [pageItems(), currentList(), pageStart()];
  tiles = new Map(items.map((item) => [item, tiles.get(item) ?? tile(item)]));
  drawOnce(byId("tiles"), list.name + items.map(({ position }) => position), () => tiles.values());
  for (const [item, node] of tiles) update(node, item);
  const cut = list.count > list.items.length ? `. ${list.file} has more` : "";
  const range = items.length ? `${count(start + 1)}–${count(start + items.length)} of ` : "";
  byId("shown").textContent = `${range}${count(view.items.length)}${cut}`;
  byId("page-back").disabled = !start;
  byId("page-on").disabled = start + PAGE >= view.items.length;
  byId("select-none").disabled = !view.selection.size;
  if (view.current && view.current !== revealed) reveal(tiles.get(view.current));
  revealed = view.current;
}
