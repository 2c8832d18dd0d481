// Draws what to compare a sample with: typical examples of its classes, and its nearest neighbours.

import { DROP, examples, keyOf } from "nlc/content.js";
import { decisionOn, merged } from "nlc/decisions.js";
import { button, byId, drawOnce, element, quote } from "nlc/dom.js";
import { canShow, exhibit, neighboursOf, SIDES } from "nlc/exhibits.js";
import { suggestion } from "nlc/plans.js";
import { view } from "nlc/view.js";
import { givenLabels } from "nlc/words.js";

function row(title, entries) {
  const figures = entries.map(([id, caption]) => {
    const picture = exhibit(button({ title: id }), id, SIDES.small);
    picture.dataset.zoom = id;
    return element("figure", {}, picture, caption ? element("figcaption", { title: caption }, caption) : "");
  });
  return figures.length ? [element("h3", {}, title), element("div", {}, ...figures)] : [];
}

function typical(name) {
  const before = examples.has(name) ? name : [...examples.keys()].find((each) => merged(each) === name);
  const entries = (examples.get(before) ?? []).filter(canShow).map((id) => [id]);
  return row(`Typical ${quote(name)}`, entries);
}

function labelNow(id, given) {
  const label = decisionOn(id) ?? given;
  return label === DROP ? "dropped" : merged(label);
}

let latest;

export function drawContext() {
  const item = view.selection.size ? undefined : view.current;
  byId("workspace").classList.toggle("selecting", view.selection.size > 0);
  const names = item ? [...new Set([...givenLabels(item), suggestion(item)])].slice(-3) : [];
  drawOnce(byId("context"), item ? keyOf(item) + names : "", () => {
    const asked = item && neighboursOf(item.members[0].id);
    latest = asked;
    asked?.then((found) => {
      const entries = found.map(([id, given]) => [id, labelNow(id, given)]);
      if (latest === asked) byId("context").append(...row("Most similar, with their labels", entries));
    });
    return names.flatMap(typical);
  });
}
