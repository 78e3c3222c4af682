// Where each node stands in a view, and where a key leads from there. No elements.

/** @import { Machine } from "./model.js" */
/** @import { Group } from "./query.js" */
/** @typedef {{top: number, height: number, nodes: Machine[], heading?: Group}} Line */

const HEADING_HEIGHT = 38;

/** @param {Group[]} groups @param {number} columns @param {number} height Of a line of nodes. */
export function layOut(groups, columns, height) {
  /** @type {Line[]} */
  const lines = [];
  let top = 0;
  for (const group of groups) {
    if (group.title !== null) {
      lines.push({ top, height: HEADING_HEIGHT, nodes: [], heading: group });
      top += HEADING_HEIGHT;
    }
    for (let at = 0; at < group.nodes.length; at += columns, top += height) {
      lines.push({ top, height, nodes: group.nodes.slice(at, at + columns) });
    }
  }
  return { lines, height: top };
}

/**
 * @param {Line[]} lines @param {string} from A node's UUID. @param {string} key
 * @param {number} page How many lines can be seen at once.
 * @returns {Machine | undefined} Nothing, for a key that does not move.
 */
export function move(lines, from, key, page) {
  const rows = lines.map((line) => line.nodes).filter((nodes) => nodes.length);
  const row = rows.findIndex((nodes) => nodes.some((node) => node.uuid === from));
  const column = rows[row]?.findIndex((node) => node.uuid === from) ?? 0;
  const down = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page }[key];
  if (down) {
    const nodes = rows[Math.max(0, Math.min(row + down, rows.length - 1))];
    return nodes?.[column] ?? nodes?.at(-1);
  }
  const here = rows[row]?.[column];
  if (key === "ArrowRight") return rows[row]?.[column + 1] ?? rows[row + 1]?.[0] ?? here;
  if (key === "ArrowLeft") return rows[row]?.[column - 1] ?? rows[row - 1]?.at(-1) ?? here;
  if (key === "Home") return rows[0]?.[0];
  return key === "End" ? rows.at(-1)?.at(-1) : undefined;
}
