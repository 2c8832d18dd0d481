// What a tab remembers over a reload. It is only a convenience, so a browser may refuse it.

import { content } from "nlc/content.js";

const name = `nlc ${location.pathname} ${content.anchors ?? ""}`;

export function recall() {
  try {
    return JSON.parse(sessionStorage.getItem(name)) ?? {};
  } catch {
    return {};
  }
}

export function remember(state) {
  try {
    sessionStorage.removeItem(name);
    sessionStorage.setItem(name, JSON.stringify(state));
  } catch {
    // The page then opens at the first undecided item.
  }
}
