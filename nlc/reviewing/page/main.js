// Connects the controls to the actions.

import { chooseClass, commit, decide, download, navigate, start, undo, update } from "nlc/actions.js";
import { content } from "nlc/content.js";
import { drawCurves } from "nlc/curves.js";
import { byId } from "nlc/dom.js";
import { onKey } from "nlc/keys.js";
import { openMerging } from "nlc/merging.js";
import { accept, clear, drop, keep, keepOnly, suggestion } from "nlc/plans.js";
import { extendTo, move, PAGE, pageItems, pageStart, position, setFilter, toggle, view } from "nlc/view.js";
import { openZoom } from "nlc/zoom.js";

const select = (items) => navigate(() => Object.assign(view, { selection: new Set(items) }));
const turnPage = (by) => navigate(() => move(pageStart() + by * PAGE - position()));
const filter = (part) => navigate(() => setFilter(part));
/** The second click of a double click would decide on the next sample, unseen. */
const once = (act) => (event) => event.detail > 1 || act(event);

const copyText = (node) =>
  navigator.clipboard.writeText(node.textContent).catch(() => getSelection().selectAllChildren(node));

function showStage() {
  byId("stage").focus({ preventScroll: true });
  byId("stage").scrollIntoView({ block: "nearest" });
}

function onTile({ target, shiftKey }, item) {
  navigate(() => {
    if (shiftKey) extendTo(item);
    else if (target.matches("input") || view.selection.size) toggle(item);
    else view.current = item;
  });
  if (!view.selection.size) showStage();
}

/** The controls that there are many of say in their data attributes what they do. */
function onClick(event) {
  const {
    zoom,
    only,
    list,
    given = null,
    suggested = null,
    merge,
    into,
    close,
    copy,
  } = event.target.closest("button")?.dataset ?? {};
  const tile = event.target.closest(".tile");
  if (tile) onTile(event, tile.item);
  if (zoom !== undefined) openZoom(zoom);
  if (only !== undefined && event.detail < 2) decide(keepOnly(view.current.members[only]));
  if (merge !== undefined) openMerging(merge, into, commit);
  if (copy !== undefined) copyText(byId(copy));
  if (close !== undefined) event.target.closest("dialog").close();
  if (list === undefined) return;
  filter({ list, given, suggested });
  showStage();
}

const CLICKS = {
  accept: once(() => decide(accept)),
  keep: once(() => decide(keep)),
  drop: once(() => decide(drop)),
  other: chooseClass,
  clear: () => decide(clear, false),
  undo,
  previous: () => navigate(() => move(-1)),
  following: () => navigate(() => move(1)),
  "page-back": () => turnPage(-1),
  "page-on": () => turnPage(1),
  "select-page": () => select(pageItems()),
  "select-all": () => select(view.items),
  "select-none": () => select([]),
  undecided: () => filter({ undecided: byId("undecided").checked }),
  merge: () => openMerging(view.current?.members[0].given ?? "", view.current ? suggestion(view.current) : "", commit),
  download,
  ...(content.served ? { update } : {}),
};
const CHOICES = {
  list: (list) => ({ list, given: null, suggested: null }),
  given: (value) => ({ given: JSON.parse(value) }),
  suggested: (value) => ({ suggested: JSON.parse(value) }),
};

for (const [id, onclick] of Object.entries(CLICKS)) byId(id).onclick = onclick;
for (const [id, choice] of Object.entries(CHOICES)) {
  const menu = byId(id);
  let typing = false; // letters and arrows then belong to the menu. After a choice by mouse, they decide again
  menu.onkeydown = ({ key }) => {
    typing = true;
    if (key === "Escape") showStage();
  };
  menu.onpointerdown = () => {
    typing = false;
  };
  menu.onchange = () => {
    filter(choice(menu.value));
    if (!typing) showStage();
  };
}
addEventListener("click", onClick);
addEventListener("keydown", onKey);
new ResizeObserver(([{ contentRect }]) => {
  document.body.style.setProperty("--header", `${contentRect.height}px`);
}).observe(document.querySelector("header"));

document.body.classList.toggle("written", !content.pictures);
drawCurves();
start();
