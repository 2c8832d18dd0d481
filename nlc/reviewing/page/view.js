// Where the reader is: the filter, the items that pass it, the current one, and the selection.

import { keyOf, lists } from "nlc/content.js";
import { isDone, merged } from "nlc/decisions.js";
import { suggestion } from "nlc/plans.js";

export const PAGE = 48;
const ANY = { list: lists[0].name, given: null, suggested: null, undecided: false };

export const view = { filter: ANY, items: [], current: undefined, selection: new Set() };

export const currentList = () => lists.find(({ name }) => name === view.filter.list) ?? lists[0];
export const position = () => view.items.indexOf(view.current);
export const pageStart = () => Math.max(0, position()) - (Math.max(0, position()) % PAGE);
export const pageItems = () => view.items.slice(pageStart(), pageStart() + PAGE);
/** What an action applies to. */
export const targets = () => (view.selection.size ? [...view.selection] : view.current ? [view.current] : []);

function passes(item) {
  const { given, suggested, undecided } = view.filter;
  if (undecided && isDone(item)) return false;
  if (given !== null && !item.members.some((sample) => merged(sample.given) === merged(given))) return false;
  return suggested === null || suggestion(item) === merged(suggested);
}

const nextOpen = (after) =>
  view.items.find((item) => item.position > after && !isDone(item)) ?? view.items.find((item) => !isDone(item));

/** Follow a change of the decisions. With `onward`, go to the next item that needs one. */
export function refresh(onward = false) {
  const { current } = view;
  view.items = currentList().items.filter(passes);
  const stays = view.items.includes(current);
  if (onward || !stays) view.current = nextOpen(current?.position ?? -1) ?? (stays ? current : view.items[0]);
  view.selection = new Set([...view.selection].filter(passes));
}

export function setFilter(part) {
  Object.assign(view, { filter: { ...view.filter, ...part }, current: undefined, selection: new Set() });
  refresh();
}

export function move(by) {
  view.current = view.items[Math.min(Math.max(position() + by, 0), view.items.length - 1)];
}

export function toggle(item) {
  if (item && !view.selection.delete(item)) view.selection.add(item);
}

/** Select from the current item to this one. */
export function extendTo(item) {
  const [from, to] = [position(), view.items.indexOf(item)].sort((a, b) => a - b);
  for (const each of view.items.slice(from, to + 1)) view.selection.add(each);
  view.current = item;
}

export const place = () => ({ filter: view.filter, key: view.current && keyOf(view.current) });

export function goTo({ filter, key }) {
  setFilter(lists.some(({ name }) => name === filter.list) ? filter : ANY);
  const first = key && JSON.parse(key)[1];
  view.current = view.items.find((item) => item.members[0].id === first && keyOf(item) === key) ?? view.current;
}
