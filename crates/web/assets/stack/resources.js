// A stack's resources: the graph of one level, the way back up, and the list of the family that is chosen.

import { h, region } from "../dom.js";
import { card, table } from "../widgets.js";
import { fold } from "./fold.js";
import { graph } from "./graph.js";
import { calmness, statusBadge } from "./status.js";

/** @import { Family, Resource } from "./fold.js" */

export function resourcesCard() {
  /** @type {Resource[]} */
  let resources = [];
  /** The nested stacks that have been entered. @type {{label: string, pattern: string}[]} */
  let trail = [];
  let chosen = "";
  /** @type {Family[]} */
  let families = [];
  const [crumbs, members] = [region(drawCrumbs, { class: "crumbs" }), region(drawMembers)];
  const drawing = region(() => graph(families, chosen, choose), { class: "scrolls", tabindex: -1 });

  function draw() {
    families = fold(resources, trail.at(-1)?.pattern ?? "");
    crumbs.show(trail.map((step) => step.label));
    drawing.show([resources, trail, chosen]);
    members.show(families.find((family) => family.key === chosen)?.members ?? []);
  }

  /** @param {typeof trail} steps */
  function goTo(steps) {
    [trail, chosen] = [steps, ""];
    draw();
    drawing.element.focus();
  }

  /** @param {Family} family */
  function choose({ key, label, pattern, inside }) {
    if (inside.length) return goTo([...trail, { label, pattern }]);
    chosen = key === chosen ? "" : key;
    draw();
  }

  /** @param {string[]} labels */
  function drawCrumbs(labels) {
    if (!labels.length) return "Each waits for those on its left. Choose one to see what is in it.";
    const above = ["Top", ...labels.slice(0, -1)];
    const buttons = above.map((label, at) => [
      h("button", { onclick: () => goTo(trail.slice(0, at)) }, label),
      "›",
    ]);
    return [buttons.flat(), h("b", {}, labels.at(-1))];
  }

  /** @param {Resource[]} all */
  function show(all) {
    resources = all;
    draw();
  }
  return { element: card("Resources", [drawing.element, members.element], crumbs.element), show };
}

/** @param {Resource[]} resources */
function drawMembers(resources) {
  if (!resources.length) return null;
  const urgentFirst = resources.toSorted((a, b) => calmness(a.resource_status) - calmness(b.resource_status));
  const rows = urgentFirst.map((resource) => [
    resource.resource_path,
    statusBadge(resource.resource_status),
    resource.resource_type,
    resource.depends_on.join(", "),
    resource.resource_status_reason,
  ]);
  return h(
    "div",
    { class: "rows members" },
    table(["Resource", "Status", "Type", "Depends on", "Reason"], rows),
  );
}
