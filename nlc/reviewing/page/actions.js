// All that the reader can do. Each action changes the state, and then the page is drawn from it.

import { BrowserStore } from "nlc/browser-store.js";
import { content, keyOf } from "nlc/content.js";
import { drawContext } from "nlc/context.js";
import { madeOn, put, reversal, steps } from "nlc/decisions.js";
import { drawGallery } from "nlc/gallery.js";
import { closePicker, openPicker } from "nlc/picker.js";
import { plan, relabel } from "nlc/plans.js";
import { ServerStore } from "nlc/server-store.js";
import { recall, remember } from "nlc/session.js";
import { drawStage } from "nlc/stage.js";
import { drawFilter, drawProgress, drawSaving } from "nlc/status.js";
import { goTo, place, refresh, targets, view } from "nlc/view.js";
import { summary } from "nlc/words.js";

const MOST_REMEMBERED = 200;
const recalled = recall();
let awaitsUpdate = false; // the reader asked for a new list, and has not gone on with this one

export const store = new (content.served ? ServerStore : BrowserStore)(onStoreChange, recalled.pending ?? []);

function draw() {
  drawFilter();
  drawProgress();
  drawSaving(store);
  drawStage();
  drawContext();
  drawGallery();
}

/** Decisions from another tab never move the reader: the next key would fall on a sample that they did not see. */
function onStoreChange(decisionsChanged) {
  if (awaitsUpdate && store.outdated && !store.updating && !store.atRisk) location.reload();
  else if (decisionsChanged) draw();
  else drawSaving(store);
}

/** Change where the reader is. */
export function navigate(change) {
  closePicker();
  awaitsUpdate = false;
  change();
  draw();
}

function write(changes) {
  put(changes);
  if (changes.length) store.save(changes);
}

export function commit(changes, text, { author, onward } = {}) {
  navigate(() => {
    if (changes.length) steps.push({ changes, text, author, place: place() });
    write(changes);
    view.selection.clear();
    refresh(onward);
  });
}

export function decide(action, onward = true) {
  const items = targets();
  if (!items.length) return;
  const author = items.length === 1 ? keyOf(items[0]) : undefined;
  const changes = plan(action, items, madeOn(author));
  commit(changes, changes.length ? summary(changes) : "", { author, onward });
}

export function chooseClass() {
  awaitsUpdate = false;
  if (targets().length) openPicker((name) => decide(relabel(name)));
}

export function undo() {
  const step = steps.pop();
  if (!step) return;
  navigate(() => {
    write(reversal(step));
    goTo(step.place);
  });
}

export function download() {
  store.download();
  drawSaving(store);
}

export function update() {
  if (store.outdated) return location.reload();
  awaitsUpdate = true;
  store.update();
}

export function start() {
  steps.push(...(recalled.steps ?? []));
  navigate(() => goTo(recalled.place ?? place()));
  addEventListener("pagehide", () => {
    const here = store.outdated ? {} : { place: place(), steps: steps.slice(-MOST_REMEMBERED) }; // a new list starts afresh
    remember({ ...here, pending: store.pending });
  });
  addEventListener("beforeunload", (event) => store.atRisk && event.preventDefault());
}
