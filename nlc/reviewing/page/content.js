// What the run found. It never changes while the page is open.

export const content = JSON.parse(document.getElementById("content").textContent);

export const DROP = ""; // as a label
export const CLASS = "class:"; // starts the id of a decision on a whole class
export const TO_DROP = new Set(["strays", "faults"]); // the lists on which to accept is to drop

const rows = content.samples.map(([id, given, suggested, pWrong, test], position) => ({
  id,
  given: content.labels[given],
  suggested: content.labels[suggested],
  pWrong,
  test: Boolean(test),
  digest: content.contents?.[position],
}));

export const samples = new Map(rows.map((sample) => [sample.id, sample]));
export const examples = new Map(content.examples);
export const faults = new Map(content.faults);

// An item is what one decision is about: a sample, a pair of duplicates, or a group.
export const lists = content.lists.map((list) => ({
  ...list,
  items: list.items.map((positions, position) => ({
    list: list.name,
    position,
    members: positions.map((n) => rows[n]),
  })),
}));

export const keyOf = (item) => JSON.stringify([item.list, ...item.members.map(({ id }) => id)]);
