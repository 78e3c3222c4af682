// Places a graph's families in columns, each to the right of what it needs. No elements.

/** @import { Family } from "./fold.js" */
/**
 * A place in a column: a family's, or that of an arrow which passes through. `y` is its middle, in pixels.
 * @typedef {{family?: Family, column: number, y: number, before: Spot[], after: Spot[]}} Spot
 */

const BOX_PITCH = 58;
const ARROW_PITCH = 12;
const SWEEPS = 9;

/** @param {Spot} spot */
const pitch = (spot) => (spot.family ? BOX_PITCH : ARROW_PITCH);

/** @param {Family[]} families Each after those that it needs. */
export function place(families) {
  const spots = assignColumns(families);
  const all = [...spots.values()];
  const arrows = [...spots].flatMap(([family, to]) =>
    family.needs.flatMap((needed) => spots.get(needed) ?? []).map((from) => route(from, to, all)),
  );
  const columns = [...Map.groupBy(all, (spot) => spot.column)]
    .sort(([a], [b]) => a - b)
    .map(([, column]) => column);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const rightwards = sweep % 2 === 0;
    for (const column of rightwards ? columns : columns.toReversed())
      align(column, rightwards ? "before" : "after");
  }
  const top = Math.min(...all.map((spot) => spot.y - pitch(spot) / 2));
  for (const spot of all) spot.y -= top;
  const height = Math.max(0, ...all.map((spot) => spot.y + pitch(spot) / 2));
  return { boxes: columns.flat(), arrows, columns: columns.length, height };
}

/** @param {Family[]} families */
function assignColumns(families) {
  /** @type {Map<Family, Spot>} */
  const spots = new Map();
  /** @param {Family} family */
  const columnOf = (family) => spots.get(family)?.column ?? 0;
  for (const family of families) {
    const column = Math.max(-1, ...family.needs.map(columnOf)) + 1;
    spots.set(family, { family, column, y: 0, before: [], after: [] });
  }
  // Moving each up to the first that needs it keeps arrows short.
  for (const [family, spot] of [...spots].toReversed()) {
    const users = families.filter((other) => other.needs.includes(family));
    if (users.length) spot.column = Math.min(...users.map(columnOf)) - 1;
  }
  return spots;
}

/** Gives an arrow a spot in each column that it crosses. @param {Spot} from @param {Spot} to @param {Spot[]} all */
function route(from, to, all) {
  const way = [from];
  for (let last = from; last !== to;) {
    const next = last.column + 1 < to.column ? { column: last.column + 1, y: 0, before: [], after: [] } : to;
    if (next !== to) all.push(next);
    last.after.push(next);
    next.before.push(last);
    way.push(next);
    last = next;
  }
  return way;
}

/**
 * Brings each spot as near to its neighbours on one side as the others in its column allow.
 * @param {Spot[]} column @param {"before" | "after"} side
 */
function align(column, side) {
  for (const spot of column) {
    if (spot[side].length) spot.y = spot[side].reduce((sum, other) => sum + other.y, 0) / spot[side].length;
  }
  column.sort((a, b) => a.y - b.y);
  /** Spots that would overlap move as one run. @type {{spots: Spot[], top: number, height: number}[]} */
  const runs = [];
  for (const spot of column) {
    let run = { spots: [spot], top: spot.y - pitch(spot) / 2, height: pitch(spot) };
    for (let above = runs.at(-1); above && above.top + above.height > run.top; above = runs.at(-1)) {
      runs.pop();
      const spots = [...above.spots, ...run.spots];
      const top =
        (above.top * above.spots.length + (run.top - above.height) * run.spots.length) / spots.length;
      run = { spots, top, height: above.height + run.height };
    }
    runs.push(run);
  }
  for (const run of runs) {
    for (const spot of run.spots) {
      spot.y = run.top + pitch(spot) / 2;
      run.top += pitch(spot);
    }
  }
}
