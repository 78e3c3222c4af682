// The nodes that an action is for, by UUID.

/** Fires `change`. */
export class Selection extends EventTarget {
  /** @type {Set<string>} */
  #chosen = new Set();

  /** @param {string} uuid */
  has(uuid) {
    return this.#chosen.has(uuid);
  }

  /** @param {string[]} uuids */
  add(uuids) {
    for (const uuid of uuids) this.#chosen.add(uuid);
    this.dispatchEvent(new Event("change"));
  }

  /** @param {string} uuid */
  toggle(uuid) {
    if (!this.#chosen.delete(uuid)) this.#chosen.add(uuid);
    this.dispatchEvent(new Event("change"));
  }

  clear() {
    this.#chosen.clear();
    this.dispatchEvent(new Event("change"));
  }
}
