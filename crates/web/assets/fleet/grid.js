// Shows nodes in any view, with elements only for the lines in sight. One node at a time is in the tab order.

import { fill, h, reconcile } from "../dom.js";
import { plural } from "../format.js";
import { layOut, move } from "./lines.js";
import { doing, standing } from "./standing.js";
import { VIEWS } from "./views.js";

/** @import { Line } from "./lines.js" */
/** @import { Machine } from "./model.js" */
/** @import { Group } from "./query.js" */
/** @import { Selection } from "./selection.js" */
/** @import { View } from "./views.js" */

/** Pixels that are drawn beyond each edge. */
const MARGIN = 120;

export class Grid {
  #body = h("div", { class: "lines", role: "rowgroup" });
  #selection;
  /** @type {View} */
  #view = VIEWS.tiles;
  /** @type {Group[]} */
  #groups = [];
  /** @type {Line[]} */
  #lines = [];
  /** The UUID of the node that has the focus, or would get it. */
  #cursor = "";
  /** @type {Line | undefined} */
  #cursorLine;
  /** By their place among the lines. @type {Map<number, HTMLElement>} */
  #rows = new Map();
  /** @type {Map<string, {node: Machine, element: HTMLElement}>} */
  #cells = new Map();

  /** @param {Selection} selection @param {HTMLElement} head The table's titles. @param {AbortSignal} signal */
  constructor(selection, head, signal) {
    this.#selection = selection;
    this.element = h(
      "div",
      { class: "grid", role: "grid", "aria-label": "Nodes", "aria-multiselectable": "true" },
      head,
      this.#body,
    );
    this.element.addEventListener("scroll", () => this.#draw());
    this.#body.addEventListener("click", (event) => this.#click(event));
    this.#body.addEventListener("dblclick", ({ target }) => nodeAt(target) && this.#open());
    this.#body.addEventListener("keydown", (event) => this.#press(event));
    selection.addEventListener("change", () => this.#draw(), { signal });
    const resizes = new ResizeObserver(() => this.#arrange());
    resizes.observe(this.element);
    signal.addEventListener("abort", () => resizes.disconnect());
  }

  /** @param {Group[]} groups @param {keyof typeof VIEWS} view */
  show(groups, view) {
    if (this.element.dataset.view !== view) {
      this.#rows.clear();
      this.#cells.clear();
      this.element.dataset.view = view;
    }
    this.#view = VIEWS[view];
    this.#groups = groups;
    this.#arrange();
  }

  focus() {
    this.#moveTo(this.#cursor);
  }

  #arrange() {
    const { width, height } = this.#view;
    const columns = width ? Math.max(1, Math.floor(this.#body.clientWidth / width)) : 1;
    const layout = layOut(this.#groups, columns, height);
    this.#lines = layout.lines;
    this.#body.style.height = `${layout.height}px`;
    this.#body.style.setProperty("--columns", String(columns));
    this.element.ariaRowCount = String(this.#lines.length + 1);
    this.#setCursor(this.#cursor);
    if (!this.#cursorLine) this.#setCursor(this.#groups[0]?.nodes[0]?.uuid ?? "");
    this.#draw();
  }

  /** @param {string} uuid */
  #setCursor(uuid) {
    this.#cursor = uuid;
    this.#cursorLine = this.#lines.find((line) => line.nodes.some((node) => node.uuid === uuid));
  }

  #draw() {
    const focused = this.#body.contains(document.activeElement);
    const [from, to] = [
      this.element.scrollTop - MARGIN,
      this.element.scrollTop + this.element.clientHeight + MARGIN,
    ];
    const [rows, cells] = [this.#rows, this.#cells];
    [this.#rows, this.#cells] = [new Map(), new Map()];
    this.#lines.forEach((line, index) => {
      if (line !== this.#cursorLine && (line.top + line.height < from || line.top > to)) return;
      const row = rows.get(index) ?? h("div", { class: "line" });
      row.style.top = `${line.top}px`;
      row.style.height = `${line.height}px`;
      const children = line.heading
        ? [heading(line.heading)]
        : line.nodes.map((node) => this.#cell(node, cells));
      // In the table, the node's own element is the row.
      const real = this.#view.width || line.heading ? row : children[0];
      row.role = real === row ? "row" : "none";
      real?.setAttribute("aria-rowindex", String(index + 2));
      reconcile(row, children);
      this.#rows.set(index, row);
    });
    reconcile(this.#body, [...this.#rows.values()]);
    if (focused) this.#cells.get(this.#cursor)?.element.focus({ preventScroll: true });
  }

  /** @param {Machine} node @param {Map<string, {node: Machine, element: HTMLElement}>} earlier */
  #cell(node, earlier) {
    const known = earlier.get(node.uuid);
    const element =
      known?.element ??
      h("div", { class: "cell", role: this.#view.width ? "gridcell" : "row", "data-node": node.uuid });
    if (known?.node !== node) {
      element.dataset.tone = standing(node);
      element.title = `${node.name}: ${doing(node)}${node.error ? `\n${node.error}` : ""}`;
      fill(element, this.#view.draw(node));
    }
    const [selected, tabIndex] = [
      String(this.#selection.has(node.uuid)),
      node.uuid === this.#cursor ? 0 : -1,
    ];
    if (element.ariaSelected !== selected) element.ariaSelected = selected;
    if (!known || element.tabIndex !== tabIndex) element.tabIndex = tabIndex;
    this.#cells.set(node.uuid, { node, element });
    return element;
  }

  /** @param {string} uuid */
  #moveTo(uuid) {
    this.#setCursor(uuid);
    this.#draw();
    const element = this.#cells.get(uuid)?.element;
    element?.focus({ preventScroll: true });
    element?.scrollIntoView({ block: "nearest" });
  }

  #shown() {
    return this.#groups.flatMap((group) => group.nodes).map((node) => node.uuid);
  }

  /** Selects from the cursor to `uuid`. @param {string} uuid */
  #extendTo(uuid) {
    const shown = this.#shown();
    const ends = [shown.indexOf(this.#cursor), shown.indexOf(uuid)];
    this.#selection.add(shown.slice(Math.min(...ends), Math.max(...ends) + 1));
  }

  #open() {
    location.hash = `#/nodes/${this.#cursor}`;
  }

  /** @param {MouseEvent} event */
  #click({ target, shiftKey }) {
    const uuid = nodeAt(target);
    if (!uuid) return;
    if (shiftKey) this.#extendTo(uuid);
    else this.#selection.toggle(uuid);
    this.#moveTo(uuid);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const page = Math.floor(this.element.clientHeight / this.#view.height);
    const next = event.altKey ? undefined : move(this.#lines, this.#cursor, event.key, page);
    if (next) {
      if (event.shiftKey) this.#extendTo(next.uuid);
      this.#moveTo(next.uuid);
    } else if (event.key === " ") this.#selection.toggle(this.#cursor);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) this.#selection.add(this.#shown());
    else if (event.key === "Escape") this.#selection.clear();
    else if (event.key === "Enter") this.#open();
    else return;
    event.preventDefault();
  }
}

/** The UUID of the node that was clicked, unless that was on its link. @param {EventTarget | null} target */
function nodeAt(target) {
  return (
    target instanceof Element && !target.closest("a") && target.closest(".cell")?.getAttribute("data-node")
  );
}

/** @param {Group} group */
function heading({ title, nodes }) {
  return h("div", { class: "heading", role: "rowheader" }, h("b", {}, title), plural(nodes.length, "node"));
}
