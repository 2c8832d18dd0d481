// The dialog that merges two classes, or takes a merge back.

import { CLASS, content } from "nlc/content.js";
import { classes, decisionOn, merged } from "nlc/decisions.js";
import { button, byId, element, quote } from "nlc/dom.js";
import { classNamed } from "nlc/picker.js";

/** `commit` takes the changes and their description. */
export function openMerging(from, into, commit) {
  const [names, input] = [classes(), byId("merge-into")];
  const change = (name, after, text) => {
    byId("merging").close();
    commit([[CLASS + name, decisionOn(CLASS + name), after]], text);
  };
  const undoing = (name) => {
    const part = button({ onclick: () => change(name, null, `Parted ${quote(name)} again`) }, "Part them");
    return element("li", {}, `${quote(name)} is merged into ${quote(merged(name))} `, part);
  };
  byId("merge-from").replaceChildren(...names.map((name) => new Option(name, name, false, name === merged(from))));
  byId("class-names").replaceChildren(...names.map((value) => element("option", { value })));
  byId("merged").replaceChildren(...content.classes.filter((name) => merged(name) !== name).map(undoing));
  input.value = merged(into);
  input.setCustomValidity("");
  byId("merge-form").oninput = () => input.setCustomValidity("");
  byId("merge-form").onsubmit = (event) => {
    event.preventDefault();
    const [name, target] = [byId("merge-from").value, merged(classNamed(input.value) ?? input.value.trim())];
    input.setCustomValidity(target && target !== name ? "" : "Name another class.");
    if (input.reportValidity()) change(name, target, `Merged ${quote(name)} into ${quote(target)}`);
  };
  byId("merging").showModal();
}
