// The page's copy of the fleet, kept current by asking what has changed.

import { call, path } from "../api.js";
import { naturally } from "../format.js";

/**
 * A node as `GET /api/v1/fleet` gives it. One that changes becomes a new object.
 * @typedef {object} Machine
 * @property {string} uuid
 * @property {string} name
 * @property {string} state
 * @property {string} since
 * @property {"on" | "off" | null} power
 * @property {boolean} working
 * @property {string | null} stage
 * @property {number | null} percent
 * @property {string | null} error
 * @property {boolean} maintenance
 * @property {boolean} protected
 * @property {string | null} stack
 * @property {string | null} rack
 * @property {string | null} address
 * @property {string[]} macs
 * @property {string | null} bmc
 * @property {number | null} cpus
 * @property {number | null} memory_mb
 * @property {number | null} local_gb
 * @property {string | null} description
 * @property {string} [stackName] Added here.
 */

/** So that a connection that hangs does not pass for a quiet fleet. */
const PATIENCE_MS = 30_000;

/** Fires `change`. */
export class Fleet extends EventTarget {
  /** In the order of their names. @type {Machine[]} */
  nodes = [];
  /** @type {Map<string, Machine>} */
  byId = new Map();
  loaded = false;
  #cursor = "";
  /** @type {Map<string, string>} */
  #stackNames = new Map();

  async refresh() {
    /** @type {{cursor: string, complete: boolean, nodes: Machine[]}} */
    const { cursor, complete, nodes } = await call(path`api/v1/fleet?cursor=${this.#cursor}`, {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    await this.#nameStacks(nodes);
    this.#cursor = cursor;
    if (!complete && !nodes.length) return;

    const reordered = complete || nodes.some((node) => this.byId.get(node.uuid)?.name !== node.name);
    if (complete) this.byId.clear();
    for (const node of nodes) this.byId.set(node.uuid, node);
    this.nodes = reordered
      ? [...this.byId.values()].sort((a, b) => naturally(a.name, b.name))
      : this.nodes.map((node) => this.byId.get(node.uuid) ?? node);
    this.loaded = true;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Machine[]} nodes */
  async #nameStacks(nodes) {
    if (nodes.some(({ stack }) => stack && !this.#stackNames.has(stack))) {
      /** @type {{stacks: {id: string, stack_name: string}[]}} */
      const { stacks } = await call("orchestration/v1/admin/stacks");
      this.#stackNames = new Map(stacks.map((stack) => [stack.id, stack.stack_name]));
    }
    for (const node of nodes) node.stackName = this.#stackNames.get(node.stack ?? "");
  }
}
