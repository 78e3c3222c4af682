// Draws a stack's dependencies: a button for each family, over the arrows between them.

import { h, svg } from "../dom.js";
import { number } from "../format.js";
import { shareBar } from "../widgets.js";
import { place } from "./layers.js";
import { calmness, tally, toneOf } from "./status.js";

/** @import { Family } from "./fold.js" */
/** @import { Spot } from "./layers.js" */

/** The arrows are stretched to the page's width. A column is one unit wide, and its box takes this much. */
const BOX = 0.84;

/** @param {Spot[]} way */
function curve(way) {
  return way
    .map(({ column: x, y, family }, at) => {
      const last = way[at - 1];
      if (!last) return `M${x + BOX} ${y}`;
      const middle = x - (1 - BOX) / 2;
      return `C${middle} ${last.y} ${middle} ${y} ${x} ${y}${family ? "" : `h${BOX}`}`;
    })
    .join("");
}

/** @param {Family[]} families @param {string} chosen A family's key. @param {(family: Family) => void} choose */
export function graph(families, chosen, choose) {
  const { boxes, arrows, columns, height } = place(families);
  const lines = arrows.map((way) =>
    svg("path", { d: curve(way), class: way.some((spot) => spot.family?.key === chosen) && "lit" }),
  );
  const buttons = boxes.map(({ family, column, y }) => {
    if (!family) return null;
    const { key, label, type, members, inside, needs } = family;
    const statuses = [...members, ...inside].map((resource) => resource.resource_status);
    const worst = statuses.reduce((a, b) => (calmness(a) <= calmness(b) ? a : b));
    const title = [label, type, ...needs.map((needed) => `needs ${needed.label}`)].join("\n");
    const props = {
      "data-key": key,
      "data-tone": toneOf(worst),
      "aria-pressed": !inside.length && String(key === chosen),
      "--x": column,
      "--y": y,
      title,
    };
    return h(
      "button",
      { ...props, class: members.length > 1 && "several", onclick: () => choose(family) },
      h("b", {}, label),
      h(
        "small",
        {},
        h("span", {}, type.split(/::|\//).at(-1)),
        inside.length > 0 && h("u", {}, `${number(inside.length)} inside ›`),
        members.length > 1 && h("b", {}, `×${number(members.length)}`),
      ),
      shareBar(tally(statuses)),
    );
  });
  const width = Math.max(columns - 1, 0) + BOX;
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    lines,
  );
  return h("div", { class: "graph", "--width": width, "--height": height, "--box": BOX }, drawing, buttons);
}
