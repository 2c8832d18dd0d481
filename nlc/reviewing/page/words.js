// What the page says about an item.

import { DROP, faults, TO_DROP } from "nlc/content.js";
import { decisionOn, merged, settled } from "nlc/decisions.js";
import { count, quote } from "nlc/dom.js";
import { suggestion } from "nlc/plans.js";

export const givenLabels = (item) => [...new Set(item.members.map(({ given }) => merged(given)))];

/** What was decided on a sample, or "". */
export function verdict(sample) {
  const label = decisionOn(sample.id);
  if (label === null) return settled(sample) ? "merged" : "";
  if (label === DROP) return "dropped";
  return merged(label) === merged(sample.given) ? "kept" : merged(label);
}

function aboutOne(item) {
  const [given, suggested, { pWrong }] = [givenLabels(item)[0], suggestion(item), item.members[0]];
  const chance = pWrong > 0.99 ? "over 99%" : pWrong < 0.01 ? "under 1%" : `${Math.round(100 * pWrong)}%`;
  const unfit = item.list === "faults" ? `is ${faults.get(item.members[0].id)}` : "fits no class";
  const doubt = suggested === DROP ? `, but ${unfit}` : suggested === given ? "" : `, looks like ${quote(suggested)}`;
  return {
    question: `Labelled ${quote(given)}${doubt}`,
    reason: TO_DROP.has(item.list)
      ? "It is unlike the rest of the set."
      : `The chance that the label is wrong is ${chance}.`,
    accept: suggested === DROP ? "Accept: drop it" : `Accept ${suggested}`,
    keep: `Keep ${given}`,
    drop: "Drop",
  };
}

function aboutSeveral(item) {
  const labels = givenLabels(item).map(quote).join(" and ");
  if (item.list === "duplicates") {
    const leak = item.members.some(({ test }) => test) && item.members.some(({ test }) => !test);
    return {
      question: `Duplicates, labelled ${labels}`,
      reason: leak ? "Training on a test sample flatters the test." : "At most one label is right.",
      accept: "Accept",
      keep: "Keep both",
      drop: "Drop both",
    };
  }
  const suggested = suggestion(item);
  return {
    question: `${count(item.members.length)} similar samples, labelled ${labels}`,
    reason: suggested === DROP ? "They fit no class." : `They look like ${quote(suggested)}.`,
    accept: suggested === DROP ? "Accept: drop them" : `Accept ${suggested}`,
    keep: "Keep all",
    drop: "Drop all",
  };
}

/** The heading, the reason, and the names of the actions. */
export function about(items, selected) {
  if (selected) {
    const reason = "A decision applies to all of them, and one undo takes it back.";
    const actions = { accept: "Accept all", keep: "Keep all", drop: "Drop all" };
    return { question: `${count(items.length)} selected`, reason, ...actions };
  }
  if (items.length) return items[0].members.length > 1 ? aboutSeveral(items[0]) : aboutOne(items[0]);
  const actions = { accept: "Accept", keep: "Keep", drop: "Drop" };
  return { question: "Nothing to decide here", reason: "Choose another list or filter above.", ...actions };
}

/** A step, in a few words. */
export function summary(changes) {
  if (changes.length > 1) return `${count(changes.length)} samples decided`;
  const [id, , label] = changes[0];
  return `${label === null ? "Cleared" : label === DROP ? "Dropped" : `${quote(label)} for`} ${id}`;
}
