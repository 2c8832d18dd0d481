// `nlc review` writes each decision to the run folder. Only changes are sent, and none is forgotten until it arrived.

import { content, samples } from "nlc/content.js";
import { download } from "nlc/csv.js";
import { decisions, put, replaceAll } from "nlc/decisions.js";

const POLL_MS = 1500;

async function post(path, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => null);
  if (response?.ok) return response.json();
  throw new Error(response?.status === 409 ? await response.text() : "nlc review no longer answers at this address");
}

export class ServerStore {
  command = content.command;
  updating = false;
  outdated = false; // there is a newer list than this page's
  #version = content.version;
  #failure = "";
  #notice = "";
  #problem = "";
  #sending = null;
  #onChange;

  constructor(onChange, pending) {
    this.#onChange = onChange;
    this.pending = pending;
    this.#adopt(content.decisions);
    setInterval(() => (document.hidden && !this.atRisk) || this.#send(), POLL_MS);
    if (this.atRisk) this.#send();
  }

  get unsaved() {
    return this.pending.length;
  }

  get atRisk() {
    return this.pending.length > 0;
  }

  get status() {
    if (this.unsaved) return this.#failure ? `${this.unsaved.toLocaleString("en")} not saved` : "Saving…";
    return decisions.size ? "Saved in review.csv" : "";
  }

  get warning() {
    if (this.#failure) return `Decisions are not being saved: ${this.#failure}. This page keeps them and tries again.`;
    return this.#notice || (this.#problem && `The list could not be updated: ${this.#problem}`);
  }

  save(changes) {
    this.#notice = "";
    this.pending = this.pending.concat(changes);
    this.#send();
  }

  download() {
    download([...decisions].map(([id, label]) => [id, label, samples.get(id)?.given]));
  }

  async update() {
    await this.#send();
    if (this.#failure) return;
    await post("update", {}).catch(() => null); // the next exchange tells why
    await this.#send();
  }

  #send() {
    this.#sending ??= this.#exchange().finally(() => {
      this.#sending = null;
    });
    return this.#sending;
  }

  async #exchange() {
    do {
      const [changes, before] = [this.pending, this.#summary()];
      let adopted = false;
      try {
        const answer = await post("decisions", { version: this.#version, changes });
        this.pending = this.pending.slice(changes.length);
        this.#heed(answer);
        adopted = Boolean(answer.decisions);
      } catch (error) {
        this.#failure = error.message;
      }
      if (changes.length || this.#summary() !== before) this.#onChange(adopted);
    } while (this.pending.length && !this.#failure);
  }

  #heed({ version, decisions: all, refused, updating, edition, problem }) {
    [this.#version, this.#failure, this.#problem] = [version, "", problem];
    [this.updating, this.outdated] = [updating, edition !== content.edition];
    if (all) this.#adopt(all);
    if (refused.length) this.#notice = `Not saved: ${refused[0]} was just decided in another tab, or is gone.`;
  }

  #adopt(all) {
    replaceAll(all);
    put(this.pending);
  }

  #summary() {
    return [this.#version, this.warning, this.updating, this.outdated].join();
  }
}
