// review.csv, written by the browser.

import { CLASS, content, DROP } from "nlc/content.js";
import { element } from "nlc/dom.js";

const FORMULA = /^('*\s*[=+\-@]|'*[\t\r])/; // a spreadsheet would run such a cell, so it gets an apostrophe
const quoted = (text = "") => `"${(FORMULA.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;

/** Download rows of [id, label, given, digest]. Each file has its own name, so that no command reads an older one. */
export function download(rows) {
  const known = new Set([DROP, ...content.classes]);
  const ids = new Set(rows.map(([id]) => id));
  const made = [...new Set(rows.map(([, label]) => label))].filter(
    (name) => !known.has(name) && !ids.has(CLASS + name),
  );
  const cells = [...made.map((name) => [CLASS + name, name]), ...rows].map(([id, label, given, digest]) =>
    [id, label, label === DROP ? "yes" : "", given, digest].map(quoted),
  );
  const text = ["\ufeffid,label,drop,given,content", ...cells.map((row) => row.join(",")), ""].join("\r\n");
  const name = `review-${new Date().toISOString().replace(/\D/g, "").slice(2, 15)}.csv`;
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: name }).click();
  return name;
}
