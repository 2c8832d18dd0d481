// Draws what is being decided.

import { DROP, keyOf } from "nlc/content.js";
import { decisionOn, isDone, madeOn, merged, steps } from "nlc/decisions.js";
import { button, byId, drawOnce, element, quote } from "nlc/dom.js";
import { exhibit, pictureOf, SIDES } from "nlc/exhibits.js";
import { survivor } from "nlc/plans.js";
import { position, targets, view } from "nlc/view.js";
import { about, verdict } from "nlc/words.js";

const MOST_SHOWN = 48;

function figure(sample, number, side, pair) {
  const picture = exhibit(button({ title: "Zoom (Z)" }), sample.id, side);
  picture.dataset.zoom = sample.id;
  const caption = element("figcaption", {}, element("span"), " ", element("span", { className: "verdict" }));
  if (pair) {
    const only = button({}, "Keep only this ", element("kbd", {}, String(number + 1)));
    only.dataset.only = number;
    caption.append(element("div", {}, only));
  }
  return element("figure", {}, picture, caption);
}

function drawMembers(items) {
  const members = items
    .slice(0, MOST_SHOWN)
    .flatMap((item) => item.members)
    .slice(0, MOST_SHOWN);
  const pair = !view.selection.size && items[0]?.list === "duplicates";
  const side = members.length > 4 ? SIDES.small : SIDES.large;
  const key = items.slice(0, MOST_SHOWN).map(keyOf).join() + pair;
  drawOnce(byId("members"), key, () => members.map((sample, number) => figure(sample, number, side, pair)));
  members.forEach((sample, number) => {
    const node = byId("members").children[number];
    const [name, decided] = node.querySelectorAll("figcaption > span");
    const [given, suggested] = [merged(sample.given), merged(sample.suggested) || "drop"];
    const labels = view.selection.size && given !== suggested ? `${given} → ${suggested}` : given;
    const facts = [members.length > 1 && labels, members.length <= 4 && sample.id, sample.test && "test"];
    name.textContent = facts.filter(Boolean).join(" · ");
    decided.textContent = verdict(sample) && `✓ ${verdict(sample)}`;
    node.classList.toggle("dropped", decisionOn(sample.id) === DROP);
  });
  return pair;
}

/** Says which copy of a pair Accept keeps, and under which label. */
function keeping(item) {
  const own = madeOn(keyOf(item));
  const standing = ({ id }) => (own.has(id) ? null : decisionOn(id));
  const kept = survivor(item, standing);
  const label = kept && (standing(kept) ?? merged(kept.suggested));
  return label ? ` Accept keeps the ${item.members.indexOf(kept) ? "right" : "left"} one, as ${quote(label)}.` : "";
}

export function drawStage() {
  const items = targets();
  const words = about(items, view.selection.size > 0);
  if (drawMembers(items)) words.reason += keeping(items[0]);
  byId("question").textContent = words.question;
  byId("reason").textContent = items.length && view.items.every(isDone) ? "All of these are decided." : words.reason;
  for (const name of ["accept", "keep", "drop"]) byId(name).firstChild.textContent = words[name];
  for (const name of ["accept", "keep", "other", "drop"]) byId(name).disabled = !items.length;
  byId("clear").disabled = !items.some((item) => item.members.some(({ id }) => decisionOn(id) !== null));
  byId("undo").disabled = !steps.length;
  byId("last").textContent = steps.at(-1)?.text ?? "";
  const next = view.items[position() + 1];
  const ahead = next && pictureOf(next.members[0].id, SIDES.large);
  if (ahead) new Image().src = ahead;
}
