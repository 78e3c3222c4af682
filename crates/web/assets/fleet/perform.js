// Carries out an action on nodes: asks first where it must, and then shows who refused.

import { messageOf } from "../api.js";
import { fill, h } from "../dom.js";
import { number, plural } from "../format.js";
import { badge, menu, openDialog, toast } from "../widgets.js";
import { MENUS } from "./actions.js";
import { standing } from "./standing.js";

/** @import { Action } from "./actions.js" */
/** @import { Machine } from "./model.js" */

const REQUESTS_AT_ONCE = 4;

/** @param {() => Machine[]} chosen The nodes to act on, when an action is picked. */
export function actionMenus(chosen) {
  /** @param {Action} action */
  const item = (action) =>
    h(
      "button",
      { class: action.erases && "erases", onclick: () => setTimeout(perform, 0, action, chosen()) },
      action.label,
      action.warning && "…",
    );
  return Object.entries(MENUS).map(([label, groups]) =>
    menu(
      label,
      groups.map((group) => h("div", {}, group.map(item))),
    ),
  );
}

/** @param {Action} action @param {Machine[]} nodes */
export async function perform(action, nodes) {
  if (!nodes.length || (action.warning && !(await confirmed(action, nodes)))) return;
  const stop = new AbortController();
  const progress = h("progress", { max: nodes.length, value: 0 });
  const buttons = h("footer", {}, h("button", { onclick: () => dialog.close() }, "Stop"));
  const outcome = h("div", {}, progress, buttons);
  const dialog = openDialog(`${action.label}: ${plural(nodes.length, "node")}`, outcome);
  dialog.addEventListener("close", () => stop.abort());

  const refusals = await sendAll(action, nodes, stop.signal, () => (progress.value += 1));
  const accepted = progress.value - refusals.size;
  if (!refusals.size) {
    dialog.close();
    return toast(`${action.label}: accepted by ${number(accepted)} of ${plural(nodes.length, "node")}`);
  }
  const refused = nodes.filter((node) => refusals.has(node));
  const close = h("button", { onclick: () => report.close() }, "Close");
  const report = dialog.open ? dialog : openDialog(`${action.label}: stopped`, outcome);
  fill(
    outcome,
    h("p", {}, `${number(accepted)} accepted, ${number(refused.length)} refused.`),
    h(
      "ul",
      { class: "listed refusals", tabindex: 0 },
      refused.map((node) => h("li", {}, h("b", {}, node.name), refusals.get(node))),
    ),
    h("footer", {}, close),
  );
  close.focus();
}

/** @param {Action} action @param {Machine[]} nodes @returns {Promise<boolean>} */
function confirmed({ label, warning, erases }, nodes) {
  const count = plural(nodes.length, "node");
  /** @param {Machine} node */
  const line = (node) =>
    h("li", {}, h("b", {}, node.name), node.stackName, badge(standing(node), node.state));
  const dialog = openDialog(
    `${label} ${count}?`,
    h("p", {}, warning, erases && h("strong", {}, " This cannot be undone.")),
    h("ul", { class: "listed", tabindex: 0 }, nodes.map(line)),
    h(
      "footer",
      {},
      h("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
      h(
        "button",
        { class: "danger", onclick: () => dialog.close("yes") },
        `${erases ? "Erase" : label} ${count}`,
      ),
    ),
  );
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")),
  );
}

/** Gives each refusal's reason. @param {Action} action @param {Machine[]} nodes @param {AbortSignal} stop @param {() => void} answered */
async function sendAll(action, nodes, stop, answered) {
  /** @type {Map<Machine, string>} */
  const refusals = new Map();
  const queue = nodes.values();
  async function work() {
    for (const node of queue) {
      if (stop.aborted) return;
      await action.send(node.uuid).catch((error) => refusals.set(node, messageOf(error)));
      answered();
    }
  }
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  return refusals;
}
