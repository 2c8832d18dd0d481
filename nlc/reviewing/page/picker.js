// Choosing another class. It takes the place of the buttons, so the sample stays in sight.

import { classes } from "nlc/decisions.js";
import { button, byId, quote } from "nlc/dom.js";

const MOST = 12;
const plain = (text) => text.normalize("NFKC").trim().toLowerCase();

/** The class that a typed name means. */
export function classNamed(text) {
  const names = classes();
  return names.find((name) => name === text) ?? names.find((name) => plain(name) === plain(text));
}

function matches(typed) {
  const [text, named] = [plain(typed), classNamed(typed)];
  const rank = (name) => (name === named ? 0 : plain(name).startsWith(text) ? 1 : 2);
  const found = classes().filter((name) => plain(name).includes(text));
  return found.sort((a, b) => rank(a) - rank(b)).slice(0, MOST);
}

let options = [];
let active = -1;
let onChoice;

function highlight(number) {
  active = number;
  options.forEach((option, n) => {
    option.ariaSelected = String(n === active);
  });
  byId("choice").setAttribute("aria-activedescendant", options[active]?.id ?? "");
}

/** Enter alone never makes a class, since a typing mistake would. */
function list() {
  const typed = byId("choice").value.trim();
  const found = matches(typed);
  const entries = found.map((name) => [name, name]);
  if (typed && !classNamed(typed)) entries.push([`New class ${quote(typed)}`, typed]);
  options = entries.map(([text, name], n) =>
    button({ id: `match-${n}`, role: "option", tabIndex: -1, onclick: () => choose(name) }, text),
  );
  byId("matches").replaceChildren(...options);
  highlight(typed && found.length ? 0 : -1);
}

function choose(name) {
  closePicker();
  onChoice(name);
}

export function closePicker() {
  if (byId("picker").hidden) return;
  [byId("picker").hidden, byId("actions").hidden] = [true, false];
  byId("stage").focus({ preventScroll: true });
}

export function openPicker(chosen) {
  onChoice = chosen;
  [byId("picker").hidden, byId("actions").hidden, byId("choice").value] = [false, true, ""];
  list();
  byId("choice").focus();
}

byId("choice").oninput = list;
byId("cancel").onclick = closePicker;
byId("picker").onsubmit = (event) => {
  event.preventDefault();
  options[active]?.click();
};
byId("picker").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") closePicker();
  if (!step || !options.length) return;
  event.preventDefault();
  highlight((Math.max(active, step > 0 ? -1 : 0) + step + options.length) % options.length);
};
