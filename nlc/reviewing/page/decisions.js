// The decisions, and the steps that made them. A change is [id, before, after], where null is no decision.

import { CLASS, content, DROP, samples, TO_DROP } from "nlc/content.js";

export const decisions = new Map();
const merges = new Map(); // the decisions on classes again, by name
export const steps = []; // { changes, text, author, place }

export const decisionOn = (id) => decisions.get(id) ?? null;

const assign = (map, key, label) => (label === null ? map.delete(key) : map.set(key, label));

export function put(changes) {
  for (const [id, , after] of changes) {
    assign(decisions, id, after);
    if (id.startsWith(CLASS)) assign(merges, id.slice(CLASS.length), after);
  }
}

/** Start again from these pairs of id and label. */
export function replaceAll(pairs) {
  decisions.clear();
  merges.clear();
  put(pairs.map(([id, label]) => [id, null, label]));
}

/** The changes that take a step back. What another tab has decided since then stays. */
export const reversal = (step) =>
  step.changes.filter(([id, , after]) => decisionOn(id) === after).map(([id, before, after]) => [id, after, before]);

/** The ids whose present decision was made on this very item. */
export function madeOn(author) {
  const changes = steps.filter((step) => author && step.author === author).flatMap((step) => step.changes);
  return new Set(changes.filter(([id, , after]) => decisionOn(id) === after).map(([id]) => id));
}

/** The class that this one ends up in. */
export function merged(name) {
  if (!merges.has(name)) return name;
  const passed = new Set();
  let now = name;
  while (merges.has(now) && !passed.has(now)) {
    passed.add(now);
    now = merges.get(now);
  }
  return now;
}

/** The classes that there are now, new ones included. */
export function classes() {
  const names = new Set([...content.classes, ...decisions.values()]);
  return [...names].filter((name) => name !== DROP && merged(name) === name);
}

/** Whether a merge has made the given and the suggested class one. */
export const settled = ({ given, suggested }) =>
  merges.size > 0 && given !== suggested && merged(given) === merged(suggested);

/** The wrong training labels that are likely to remain. */
export function remaining() {
  const closed = merges.size
    ? [...samples.values()].filter((sample) => settled(sample) && !decisions.has(sample.id))
    : [];
  for (const id of decisions.keys()) if (samples.has(id)) closed.push(samples.get(id));
  return closed.reduce((left, { test, pWrong }) => (test ? left : left - pWrong), content.expectedWrong);
}

export function isDone({ list, members }) {
  if (list === "duplicates" && members.some(({ id }) => decisions.get(id) === DROP)) return true;
  return members.every((sample) => decisions.has(sample.id) || (!TO_DROP.has(list) && settled(sample)));
}
