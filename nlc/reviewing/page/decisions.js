// The decisions, and the steps that made them. A change is [id, before, after], where null is no decision.

import { CLASS, content, DROP } from "nlc/content.js";

export const decisions = new Map();
export const steps = []; // { changes, text, author, place }

export const decisionOn = (id) => decisions.get(id) ?? null;

export function put(changes) {
  for (const [id, , after] of changes) {
    if (after === null) decisions.delete(id);
    else decisions.set(id, after);
  }
}

/** The changes that take a step back. What another tab has decided since then stays. */
export const reversal = (step) =>
  step.changes.filter(([id, , after]) => decisionOn(id) === after).map(([id, before, after]) => [id, after, before]);

/** The class that this one ends up in. */
export function merged(name) {
  const passed = new Set();
  let now = name;
  while (decisions.has(CLASS + now) && !passed.has(now)) {
    passed.add(now);
    now = decisions.get(CLASS + now);
  }
  return now;
}

/** The classes that there are now, new ones included. */
export function classes() {
  const names = new Set([...content.classes, ...decisions.values()]);
  return [...names].filter((name) => name !== DROP && merged(name) === name);
}

/** Whether a merge has made the given and the suggested class one. */
export const settled = ({ given, suggested }) => given !== suggested && merged(given) === merged(suggested);

export function isDone({ list, members }) {
  if (list === "duplicates" && members.some(({ id }) => decisions.get(id) === DROP)) return true;
  return members.every((sample) => decisions.has(sample.id) || (list !== "strays" && settled(sample)));
}
