// The fleet: counts, search, the nodes, and actions on those selected. The address keeps the choices.

import { fill, h, region } from "../dom.js";
import { capitalised, number, plural } from "../format.js";
import { icon } from "../icons.js";
import { empty, shareBar } from "../widgets.js";
import { Grid } from "./grid.js";
import { actionMenus } from "./perform.js";
import { byStanding, grouped, matching, sorted } from "./query.js";
import { Selection } from "./selection.js";
import { STANDINGS } from "./standing.js";
import { COLUMNS } from "./views.js";

/** @import { Visit } from "../main.js" */
/** @import { Fleet, Machine } from "./model.js" */
/** @typedef {(choice: string, value: string) => void} Choose */

const VIEW_NAMES = /** @type {const} */ (["tiles", "map", "table"]);
/** A larger fleet opens as the map. */
const MOST_TILES = 400;

/** @param {Visit} visit */
export function fleetPage({ fleet, query, signal }) {
  /** @type {Choose} */
  function choose(choice, value) {
    if (value) query.set(choice, value);
    else query.delete(choice);
    history.replaceState(null, "", `#/fleet?${query}`);
    grid.element.scrollTop = 0;
    draw();
  }
  /** @type {Machine[]} */
  let shown = [];
  const selection = new Selection();
  const [counts, views, head] = [countsRegion(choose), viewsRegion(choose), headRegion(choose)];
  const grid = new Grid(selection, head.element, signal);
  const bar = selectionBar(fleet, selection, () => shown);
  const [total, nothing] = [h("p", { class: "muted" }), h("div")];

  function draw() {
    if (!fleet.loaded) return;
    const [only, order] = [query.get("is") ?? "", query.get("sort") ?? "name"];
    const view =
      VIEW_NAMES.find((name) => name === query.get("view")) ??
      (fleet.nodes.length > MOST_TILES ? "map" : "tiles");
    const found = matching(fleet.nodes, query.get("q") ?? "");
    const standings = byStanding(found);
    shown = sorted(only ? (standings.get(only) ?? []) : found, order);
    counts.show({ only, tally: STANDINGS.map((name) => [name, standings.get(name)?.length ?? 0]) });
    views.show(view);
    head.show(order);
    grid.show(grouped(shown, query.get("group") ?? ""), view);
    bar.draw();
    const on = shown.filter((node) => node.power === "on").length;
    const part = shown.length < fleet.nodes.length ? `${number(shown.length)} of ` : "";
    total.textContent = `${part}${plural(fleet.nodes.length, "node")} · ${number(on)} powered on`;
    if (shown.length) fill(nothing);
    else if (fleet.nodes.length) fill(nothing, empty("No node matches."));
    else
      fill(
        nothing,
        empty("No node is enrolled yet. ", h("a", { href: "#/enrol" }, "Upload a node list"), "."),
      );
  }

  fleet.addEventListener("change", draw, { signal });
  draw();
  const selectAll = h(
    "button",
    { onclick: () => selection.add(shown.map((node) => node.uuid)) },
    "Select all",
  );
  return h(
    "div",
    { class: "page fleet" },
    h("div", { class: "title" }, h("h1", {}, "Fleet"), total),
    counts.element,
    h(
      "div",
      { class: "tools" },
      searchBox(query, choose, () => grid.focus()),
      groupBox(query, choose),
      selectAll,
      readout(grid.element),
      views.element,
    ),
    nothing,
    grid.element,
    bar.element,
  );
}

/** Names the node under the pointer or in focus, since a square on the map cannot. @param {HTMLElement} grid */
function readout(grid) {
  const line = h("p", { class: "readout remark", "aria-hidden": "true" });
  /** @param {Event} event */
  function tell({ target }) {
    if (target instanceof HTMLElement && target.matches(".cell")) line.textContent = target.title;
  }
  grid.addEventListener("pointerover", tell);
  grid.addEventListener("focusin", tell);
  return line;
}

/** @param {Choose} choose */
function countsRegion(choose) {
  /** @param {{only: string, tally: [string, number][]}} data */
  function draw({ only, tally }) {
    const chips = tally.map(([name, count]) => {
      const props = {
        class: count ? "count" : "count none",
        "data-tone": name,
        "data-key": name,
        "aria-pressed": String(name === only),
      };
      return h(
        "button",
        { ...props, onclick: () => choose("is", name === only ? "" : name) },
        h("b", {}, number(count)),
        " ",
        h("span", {}, capitalised(name)),
      );
    });
    return [h("div", { class: "counts", role: "group", "aria-label": "Show only" }, chips), shareBar(tally)];
  }
  return region(draw, { class: "tally" });
}

/** @param {Choose} choose */
function viewsRegion(choose) {
  /** @param {string} view */
  const draw = (view) =>
    VIEW_NAMES.map((name) =>
      h(
        "button",
        { "data-key": name, "aria-pressed": String(name === view), onclick: () => choose("view", name) },
        icon(name),
        capitalised(name),
      ),
    );
  return region(draw, { class: "segments", role: "group", "aria-label": "View" });
}

/** @param {Choose} choose */
function headRegion(choose) {
  /** @param {string} order */
  const draw = (order) =>
    COLUMNS.map(({ title, sort }) => {
      const direction = (order === sort && "ascending") || (order === `-${sort}` && "descending");
      const button =
        sort &&
        h(
          "button",
          { "data-key": sort, onclick: () => choose("sort", order === sort ? `-${sort}` : sort) },
          title,
          icon("down"),
        );
      return h("div", { role: "columnheader", "aria-sort": direction }, button ?? title);
    });
  return region(draw, { class: "head", role: "row" });
}

/** @param {URLSearchParams} query @param {Choose} choose @param {() => void} leave Goes on to the results. */
function searchBox(query, choose, leave) {
  const input = h("input", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Name, MAC, address, stack, error…",
    spellcheck: "false",
    value: query.get("q"),
  });
  input.addEventListener("input", () => choose("q", input.value));
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    leave();
  });
  return h("div", { class: "search" }, icon("search"), input, h("kbd", {}, "/"));
}

/** @param {URLSearchParams} query @param {Choose} choose */
function groupBox(query, choose) {
  const options = ["stack", "rack", "state"].map((by) =>
    h("option", { value: by, selected: by === query.get("group") }, `By ${by}`),
  );
  const box = h("select", { "aria-label": "Group" }, h("option", { value: "" }, "No groups"), options);
  box.addEventListener("change", () => choose("group", box.value));
  return box;
}

/** @param {Fleet} fleet @param {Selection} selection @param {() => Machine[]} shown */
function selectionBar(fleet, selection, shown) {
  /** @param {Machine[]} nodes */
  const chosenOf = (nodes) => nodes.filter((node) => selection.has(node.uuid));
  const label = h("span", { role: "status" });
  const clear = h("button", { class: "quiet", onclick: () => selection.clear() }, "Clear");
  const element = h(
    "div",
    { class: "selection", hidden: true },
    label,
    actionMenus(() => chosenOf(shown())),
    clear,
  );
  function draw() {
    // Actions take only what is in sight.
    const count = chosenOf(shown()).length;
    const unseen = chosenOf(fleet.nodes).length - count;
    const text = `${number(count)} selected${unseen ? `, ${number(unseen)} hidden and left out` : ""}`;
    if (label.textContent !== text) label.textContent = text;
    element.hidden = !count;
  }
  selection.addEventListener("change", draw);
  return { element, draw };
}
