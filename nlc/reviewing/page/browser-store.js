// report.html keeps decisions in the browser until they are downloaded. Each has an entry of its own, so that two
// tabs cannot overwrite each other's.

import { content, samples } from "nlc/content.js";
import { download } from "nlc/csv.js";
import { decisions, put } from "nlc/decisions.js";

const REFUSED = "This browser does not store your decisions. Download them before you close or reload the page.";
const embedded = new Map(content.decisions.toReversed().map(([id, label]) => [id, label]));

/** The name under which most of this data set's anchors are known. A new set is named after its own. */
function nameOfSet() {
  const anchors = content.anchors.map((anchor) => `nlc anchor ${anchor}`);
  const known = Map.groupBy(anchors, (anchor) => localStorage.getItem(anchor));
  const name = [...known].find(([each, votes]) => each && 2 * votes.length > anchors.length)?.[0];
  const chosen = name ?? content.anchors.map((anchor) => anchor.slice(0, 2)).join("");
  for (const anchor of anchors) localStorage.setItem(anchor, chosen);
  return chosen;
}

export class BrowserStore {
  warning = "";
  pending = [];
  // By id: { label, given, digest, over, filed }. `over` is the decision of the run on whose page it was made, and
  // `filed` that of the last download.
  #entries = new Map();
  #prefix;
  #file = "";

  constructor(onChange) {
    this.#guarded(() => {
      this.#prefix = `nlc set ${nameOfSet()} `;
      for (const key of Object.keys(localStorage)) this.#load(key);
    });
    put([...embedded].filter(([id]) => !this.#entries.has(id)).map(([id, label]) => [id, null, label]));
    addEventListener("storage", ({ key }) => this.#load(key) && onChange(true));
  }

  get unsaved() {
    return [...this.#entries.values()].filter(({ label, filed }) => label !== filed).length;
  }

  get atRisk() {
    return Boolean(this.warning && this.unsaved);
  }

  get status() {
    if (this.unsaved) return `${this.unsaved.toLocaleString("en")} not yet downloaded`;
    return this.#entries.size ? "All downloaded" : "";
  }

  /** Only the file of the last download is known by name. */
  get command() {
    return this.#file && !this.unsaved ? content.command.join(this.#file) : "";
  }

  save(changes) {
    for (const [id, , label] of changes) {
      const { given, digest } = samples.get(id) ?? {};
      const over = embedded.get(id) ?? null;
      const { filed } = this.#entries.get(id) ?? { filed: over };
      this.#store(id, { label, given, digest, over, filed });
    }
  }

  download() {
    const earlier = content.decisions.filter(([id]) => !this.#entries.has(id));
    const made = [...this.#entries].filter(([id]) => decisions.has(id));
    this.#file = download([...earlier, ...made.map(([id, { label, given, digest }]) => [id, label, given, digest])]);
    for (const [id, entry] of this.#entries) this.#store(id, { ...entry, filed: entry.label });
  }

  #load(key) {
    if (!key?.startsWith(this.#prefix)) return false;
    const [id, entry] = [key.slice(this.#prefix.length), JSON.parse(localStorage.getItem(key))];
    if (!entry || (samples.has(id) && samples.get(id).digest !== entry.digest)) return false;
    // Once downloaded, the file has the last word: it may have been edited before this run read it.
    if (entry.label === entry.filed && embedded.has(id) && embedded.get(id) !== entry.over) return false;
    this.#entries.set(id, entry);
    put([[id, null, entry.label]]);
    return true;
  }

  #store(id, entry) {
    this.#entries.set(id, entry);
    this.#guarded(() => localStorage.setItem(this.#prefix + id, JSON.stringify(entry)));
  }

  #guarded(work) {
    try {
      if (!this.warning) work();
    } catch {
      this.warning = REFUSED;
    }
  }
}
