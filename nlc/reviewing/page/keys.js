// The keyboard. Most keys press a button, so both do the same.

import { navigate } from "nlc/actions.js";
import { byId } from "nlc/dom.js";
import { columns } from "nlc/gallery.js";
import { move, toggle, view } from "nlc/view.js";

const BUTTONS = {
  a: "#accept",
  k: "#keep",
  o: "#other",
  d: "#drop",
  c: "#clear",
  u: "#undo",
  1: '[data-only="0"]',
  2: '[data-only="1"]',
  z: "#members [data-zoom]",
  s: "#select-page",
  escape: "#select-none",
  n: "#undecided",
  m: "#merge",
  "[": "#page-back",
  "]": "#page-on",
};

function step(by, selecting) {
  navigate(() => {
    if (selecting && view.current) view.selection.add(view.current);
    move(by);
    if (selecting && view.current) view.selection.add(view.current);
  });
}

function actionOf(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey ? () => byId("undo").click() : undefined;
  const by = { arrowleft: -1, arrowright: 1, arrowup: -columns(), arrowdown: columns() }[key];
  if (by) return () => step(by, event.shiftKey);
  if (key === "x") return () => navigate(() => toggle(view.current));
  return BUTTONS[key] && (() => document.querySelector(BUTTONS[key])?.click());
}

function inSight(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return (top + bottom) / 2 > 0 && (top + bottom) / 2 < innerHeight;
}

export function onKey(event) {
  const { key, repeat, target } = event;
  const arrow = key.startsWith("Arrow");
  if (repeat && key === "Enter") event.preventDefault(); // held on a button, it would press it again and again
  if (event.altKey || target.closest("dialog, form, select") || (arrow && target.closest("#overview, #context")))
    return;
  const action = actionOf(event);
  if (!action || (arrow && !inSight(byId("members")))) return;
  event.preventDefault();
  if (!inSight(byId("members")))
    byId("stage").scrollIntoView({ block: "nearest" }); // nothing is decided unseen
  else if (arrow || !repeat) action();
}
