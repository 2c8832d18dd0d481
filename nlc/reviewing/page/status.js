// Draws the filter, the progress, and whether the decisions are safe.

import { content, DROP, lists } from "nlc/content.js";
import { classes, decisions, isDone, merged, remaining } from "nlc/decisions.js";
import { byId, count, drawOnce } from "nlc/dom.js";
import { currentList, view } from "nlc/view.js";

/** The value of a filter's option. It is JSON, so that no class can be taken for "any", which is null. */
export const optionValue = (label) => JSON.stringify(label === null ? null : merged(label));

export function drawFilter() {
  const names = classes();
  drawOnce(byId("list"), "", () => lists.map((list) => new Option(`${list.title} (${count(list.count)})`, list.name)));
  for (const key of ["given", "suggested"]) {
    const none = key === "suggested" ? [["no class", DROP]] : [];
    const options = () => [["any", null], ...none, ...names.map((name) => [name, name])];
    drawOnce(byId(key), names.join("\n"), () => options().map(([text, label]) => new Option(text, optionValue(label))));
    if (byId(key).value !== optionValue(view.filter[key])) byId(key).value = optionValue(view.filter[key]);
  }
  byId("list").value = currentList().name;
  byId("undecided").checked = view.filter.undecided;
}

export function drawProgress() {
  const { items } = currentList();
  const done = items.reduce((sum, item) => sum + isDone(item), 0);
  const errors = Math.round(Math.max(0, remaining()));
  byId("progress").textContent = `${count(done)} of ${count(items.length)} decided.`;
  byId("remaining").textContent =
    `About ${count(errors)} wrong ${errors === 1 ? "label remains" : "labels remain"} in the set.`;
  Object.assign(byId("bar"), { max: items.length || 1, value: done });
}

export function drawSaving(store) {
  byId("saved").textContent = store.status;
  byId("saved").classList.toggle("unsaved", store.unsaved > 0 && (!content.served || Boolean(store.warning)));
  if (byId("warning").textContent !== store.warning) byId("warning").textContent = store.warning;
  byId("download").hidden = content.served && !store.warning;
  const command = decisions.size ? store.command : "";
  const advice = decisions.size
    ? "Download the decisions, and the command appears here."
    : "Decide on the samples below.";
  if (byId("command").textContent !== (command || advice)) byId("command").textContent = command || advice;
  byId("copy").disabled = !command;
  if (!content.served) return;
  const idle = content.audit ? "Update the list" : "Train again and update the list";
  byId("update").textContent = store.updating ? "Updating…" : store.outdated ? "Open the new list" : idle;
  byId("update").disabled = store.updating;
  byId("update").classList.toggle("first", store.outdated);
}
