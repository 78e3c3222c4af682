// The three ways to draw a node: as a tile, as a square on the map, and as a row of the table.

import { h } from "../dom.js";
import { bytes } from "../format.js";
import { icon } from "../icons.js";
import { badge, code } from "../widgets.js";
import { doing, standing } from "./standing.js";

/** @import { Content } from "../dom.js" */
/** @import { Machine } from "./model.js" */
/**
 * Sizes are in pixels and include the gap. A width is the least, and without one a node has a line to itself.
 * @typedef {{width?: number, height: number, draw: (node: Machine) => Content}} View
 */

/** @param {Machine} node */
const link = (node) => h("a", { href: `#/nodes/${node.uuid}`, tabindex: -1 }, node.name);

/** @param {Machine} node */
export const power = (node) =>
  h(
    "span",
    { class: "power", "data-power": node.power, title: `Power ${node.power ?? "unknown"}` },
    icon("power"),
  );

/** @param {Machine} node */
const lock = (node) => node.protected && h("span", { class: "muted", title: "Protected" }, icon("lock"));

/** @param {Machine} node */
function meter({ working, percent }) {
  return working && h("i", { class: percent === null ? "meter unknown" : "meter", "--percent": percent });
}

/** @param {Machine} node */
function notes(node) {
  return [node.maintenance && "in maintenance", node.stage ? doing(node) : node.error, node.description]
    .filter(Boolean)
    .join(" · ");
}

/** @type {{title: string, sort?: string, draw: (node: Machine) => Content}[]} */
export const COLUMNS = [
  { title: "Name", sort: "name", draw: (node) => [link(node), lock(node)] },
  { title: "State", sort: "state", draw: (node) => badge(standing(node), node.state) },
  { title: "Power", sort: "power", draw: (node) => [power(node), node.power] },
  { title: "Notes", draw: (node) => notes(node) },
  { title: "Stack", sort: "stack", draw: (node) => node.stackName },
  { title: "Address", sort: "address", draw: (node) => code(node.address) },
  { title: "BMC", sort: "bmc", draw: (node) => code(node.bmc) },
  { title: "CPUs", sort: "cpus", draw: (node) => node.cpus },
  { title: "Memory", sort: "memory", draw: (node) => node.memory_mb && bytes(node.memory_mb * 2 ** 20) },
  { title: "Disk", sort: "disk", draw: (node) => node.local_gb && bytes(node.local_gb * 2 ** 30) },
];

/** @satisfies {Record<string, View>} */
export const VIEWS = {
  tiles: {
    width: 164,
    height: 60,
    draw: (node) => [
      h("div", {}, link(node), lock(node), power(node)),
      h("small", {}, doing(node)),
      meter(node),
    ],
  },
  map: { width: 18, height: 18, draw: () => null },
  table: {
    height: 34,
    draw: (node) => COLUMNS.map((column) => h("div", { role: "gridcell" }, column.draw(node))),
  },
};
