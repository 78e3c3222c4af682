// Which nodes are shown, in what order and under what headings.

import { naturally } from "../format.js";
import { doing, standing } from "./standing.js";

/** @import { Machine } from "./model.js" */
/** @typedef {(node: Machine) => string | number | null | undefined} Key */
/** @typedef {{title: string | null, nodes: Machine[]}} Group */

/** @type {Record<string, Key>} */
const KEYS = {
  state: (node) => node.state,
  power: (node) => node.power,
  stack: (node) => node.stackName,
  rack: (node) => node.rack,
  address: (node) => node.address?.split(".").reduce((sum, part) => sum * 256 + Number(part), 0),
  bmc: (node) => node.bmc,
  cpus: (node) => node.cpus,
  memory: (node) => node.memory_mb,
  disk: (node) => node.local_gb,
};

/** @param {string} name From the address, so any text. */
const keyOf = (name) => (Object.hasOwn(KEYS, name) ? KEYS[name] : undefined);

/** @type {WeakMap<Machine, string>} */
const texts = new WeakMap();

/** @param {Machine} node */
function textOf(node) {
  let text = texts.get(node);
  if (text === undefined) {
    const { name, state, stackName, rack, address, macs, bmc, description, error, power } = node;
    const words = [name, state, doing(node), stackName, rack, address, ...macs, bmc, description, error];
    text = [...words, power && `power:${power}`].join("\n").toLowerCase();
    texts.set(node, text);
  }
  return text;
}

/** The nodes that have every word somewhere, or as their UUID. @param {Machine[]} nodes @param {string} search */
export function matching(nodes, search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return nodes.filter((node) => words.every((word) => textOf(node).includes(word) || node.uuid === word));
}

/** @param {Machine[]} nodes @returns {Map<string, Machine[]>} */
export const byStanding = (nodes) => Map.groupBy(nodes, standing);

/** Those without a value come last. @param {Machine[]} nodes @param {Key} key */
function partition(nodes, key) {
  const parts = [...Map.groupBy(nodes, (node) => key(node) ?? null)];
  return parts.sort(([a], [b]) => {
    if (a === null || b === null) return a === null ? 1 : -1;
    return typeof a === "number" && typeof b === "number" ? a - b : naturally(String(a), String(b));
  });
}

/** @param {Machine[]} nodes In the order of their names. @param {string} order A column, after `-` to descend. */
export function sorted(nodes, order) {
  const key = keyOf(order.replace(/^-/, ""));
  const ascending = key ? partition(nodes, key).flatMap(([, part]) => part) : nodes;
  return order.startsWith("-") ? ascending.toReversed() : ascending;
}

/** @param {Machine[]} nodes @param {string} by @returns {Group[]} */
export function grouped(nodes, by) {
  const key = keyOf(by);
  if (!key) return [{ title: null, nodes }];
  return partition(nodes, key).map(([title, part]) => ({ title: String(title ?? `No ${by}`), nodes: part }));
}
