// Draws the learning curves.

import { content } from "nlc/content.js";
import { byId } from "nlc/dom.js";

const history = content.history.map((row, n) => ({ ...row, epoch: n + 1 }));

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const text = (x, y, words, attributes = {}) => shape("text", { x, y, ...attributes }, words);
const END = { "text-anchor": "end" };

function chart(series) {
  const values = history.flatMap((row) => series.map(([name]) => row[name])).filter(Number.isFinite);
  if (!values.length) return "";
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (epoch) => 50 + (490 * (epoch - 0.5)) / history.length;
  const y = (value) => 170 - (125 * (value - low)) / (high - low || 1);
  const parts = [low, high].map((value) => text(44, y(value) + 4, value.toFixed(2), END));
  parts.push(text(50, 192, "epoch 1"), text(540, 192, history.length, END));
  for (const { stage, epoch } of history.filter((row, n) => row.stage !== history[n - 1]?.stage)) {
    parts.push(
      shape("path", { d: `M${x(epoch - 0.5)} 26V176`, stroke: "var(--line)" }),
      text(x(epoch - 0.5) + 4, 38, stage),
    );
  }
  series.forEach(([name, title, colour], n) => {
    const rows = history.filter((row) => Number.isFinite(row[name]));
    // Stages have different losses, so the line breaks between them. Each point is also a dot.
    const d = rows.map((row, k) => `${row.stage === rows[k - 1]?.stage ? "L" : "M"}${x(row.epoch)} ${y(row[name])}h0`);
    const line = { d: d.join(""), fill: "none", stroke: colour, "stroke-width": 2, "stroke-linecap": "round" };
    if (rows.length) parts.push(shape("path", line), text(50 + 130 * n, 14, title, { fill: colour }));
  });
  return shape("svg", { viewBox: "0 0 560 200", role: "img", "aria-label": `${series[0][1]} by epoch` }, ...parts);
}

export function drawCurves() {
  const training = ["train/loss", "training loss", "var(--blue)"];
  const validation = ["val/loss", "validation loss", "var(--orange)"];
  const agreement = ["val/acc", "agreement with the given validation labels", "var(--orange)"];
  byId("curves").append(chart([training, validation]), chart([agreement]));
  byId("curves").hidden = !history.length;
}
