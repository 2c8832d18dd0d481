// A sample at full size, over the whole window.

import { byId, element } from "nlc/dom.js";
import { exhibit, SIDES } from "nlc/exhibits.js";

const MOST = 16;
const view = byId("zoom-view");
let scale = 1;

/** The point at (x, y) of the window stays where it is. */
function zoomTo(next, x = view.clientWidth / 2, y = view.clientHeight / 2) {
  const factor = Math.min(Math.max(next, 1), MOST) / scale;
  const [left, top] = [(view.scrollLeft + x) * factor - x, (view.scrollTop + y) * factor - y];
  scale *= factor;
  view.style.setProperty("--zoom", scale);
  view.scrollTo(left, top);
}

export function openZoom(id) {
  byId("zoom-name").textContent = id;
  view.replaceChildren(exhibit(element("div"), id, SIDES.full));
  byId("zoom").showModal();
  zoomTo(1);
}

view.onclick = ({ clientX, clientY }) => {
  const { left, top } = view.getBoundingClientRect();
  zoomTo(scale < 8 ? 2 * scale : 1, clientX - left, clientY - top);
};
byId("zoom-in").onclick = () => zoomTo(2 * scale);
byId("zoom-out").onclick = () => zoomTo(scale / 2);
byId("zoom").onkeydown = (event) => {
  const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
  if (factor) zoomTo(factor * scale);
  if (event.key.toLowerCase() === "z" && !event.repeat) byId("zoom").close();
};
