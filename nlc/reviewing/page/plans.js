// What each action would change.

import { DROP, TO_DROP } from "nlc/content.js";
import { decisionOn, merged } from "nlc/decisions.js";

/** The copy to keep: the one that is decided already, or else the test sample, or else the likelier label. */
export function survivor({ members }, standing) {
  const rank = (sample) => (standing(sample) ? -2 : sample.test ? -1 : sample.pWrong);
  return members.filter((sample) => standing(sample) !== DROP).sort((a, b) => rank(a) - rank(b))[0];
}

/** The class that an item looks like, or `DROP`. A group gets the one that most of its samples look like. */
export function suggestion(item) {
  if (TO_DROP.has(item.list)) return DROP;
  if (item.members.length === 1) return merged(item.members[0].suggested);
  const votes = Map.groupBy(item.members, ({ suggested }) => merged(suggested));
  return [...votes].reduce((best, next) => (next[1].length > best[1].length ? next : best))[0];
}

// An action gives the label of one sample of an item. Unless it `overrules` a decision, that one stands.

export const accept = {
  label(sample, item, standing) {
    if (item.list !== "duplicates") return suggestion(item);
    return sample === survivor(item, standing) ? merged(sample.suggested) : DROP;
  },
};
export const keep = { label: (sample) => merged(sample.given) };
export const drop = { label: () => DROP, overrules: () => true };
export const clear = { label: () => null, overrules: () => true };
export const relabel = (name) => ({ label: () => name, overrules: (label) => label !== DROP });
export const keepOnly = (kept) => ({
  label: (sample) => (sample === kept ? decisionOn(sample.id) || merged(sample.given) : DROP),
  overrules: () => true,
});

/**
 * The changes that an action makes to some items. On one sample it always holds. On several, it spares what was
 * decided elsewhere: all but the ids in `own`, on which the reader is only changing their mind.
 */
export function plan(action, items, own) {
  const joint = items.length > 1 || items[0].members.length > 1;
  const planned = new Map();
  const elsewhere = (id) => (joint && !own.has(id) ? decisionOn(id) : null);
  const standing = ({ id }) => (planned.has(id) ? planned.get(id) : elsewhere(id));
  for (const item of items) {
    const open = item.members.filter((sample) => standing(sample) === null || action.overrules?.(standing(sample)));
    const labels = open.map((sample) => [sample.id, action.label(sample, item, standing)]);
    for (const [id, label] of labels) planned.set(id, label);
  }
  return [...planned].map(([id, after]) => [id, decisionOn(id), after]).filter(([, before, after]) => before !== after);
}
