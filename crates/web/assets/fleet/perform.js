// Carries out an action on nodes: asks first where it must, and then shows who refused.

import { call, messageOf, path } from "../api.js";
import { h } from "../dom.js";
import { capitalised, number, plural } from "../format.js";
import { badge, menu, openDialog, prose, toast } from "../widgets.js";
import { MENUS } from "./actions.js";
import { standing } from "./standing.js";

/** @import { Action } from "./actions.js" */
/** @import { Machine } from "./model.js" */

const REQUESTS_AT_ONCE = 4;

/** @param {() => Machine[]} chosen The nodes to act on, when an action is picked. */
export function actionMenus(chosen) {
  /** @param {Action} action */
  function item(action) {
    const onclick = () =>
      perform(action, structuredClone(chosen())).catch((error) =>
        inform(action.label, h("p", {}, messageOf(error))),
      );
    return h(
      "button",
      { class: action.erases && "erases", onclick },
      action.label,
      (action.warning || action.fields) && "…",
    );
  }
  return Object.entries(MENUS).map(([label, groups]) =>
    menu(
      label,
      groups.map((group) => h("div", {}, group.map(item))),
    ),
  );
}

/** @param {string} title @param {HTMLElement[]} content */
function inform(title, ...content) {
  openDialog(
    title,
    ...content,
    h("form", { method: "dialog" }, h("footer", {}, h("button", { autofocus: true }, "Close"))),
  );
}

/** @param {Action} action @param {Machine[]} nodes */
async function perform(action, nodes) {
  const answers = action.warning || action.fields ? await confirm(action, nodes) : new FormData();
  if (!answers) return;
  const { accepted, refusals } = await sendAll(action, nodes, answers);
  const outcome = `${action.label}: ${number(accepted)} of ${plural(nodes.length, "node")} accepted`;
  if (!refusals.size) return toast(accepted === nodes.length ? `${action.label}: accepted` : outcome);
  const lines = nodes
    .filter((node) => refusals.has(node))
    .map((node) => h("li", {}, h("b", {}, node.name), h("p", {}, prose(refusals.get(node) ?? ""))));
  inform(outcome, h("ul", { class: "listed refusals", tabindex: 0 }, lines));
}

/** Gives the answers to the action's fields, unless it is cancelled. @param {Action} action @param {Machine[]} nodes */
async function confirm({ label, warning, erases, fields }, nodes) {
  const count = plural(nodes.length, "node");
  /** @param {Machine} node */
  const line = (node) =>
    h("li", {}, h("b", {}, node.name), node.stackName, badge(standing(node), node.state));
  const form = h(
    "form",
    { method: "dialog" },
    h("p", {}, warning, erases && h("strong", {}, " This cannot be undone.")),
    h("div", { class: "fields" }, await fields?.()),
    h("ul", { class: "listed", tabindex: 0 }, nodes.map(line)),
  );
  const dialog = openDialog(`${label}: ${count}`, form);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const accept = h(
    "button",
    { class: warning ? "danger" : "primary", value: "yes" },
    erases ? `Erase ${count}` : label,
  );
  form.append(h("footer", {}, cancel, accept));
  if (warning) cancel.focus();
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  return dialog.returnValue === "yes" ? new FormData(form) : null;
}

/** Consent to erase was given for the node as it was listed. @param {Action} action @param {Machine} node @param {FormData} answers */
async function send(action, node, answers) {
  if (action.erases) {
    const { provision_state: state } = await call(path`v1/nodes/${node.uuid}/states`);
    if (state !== node.state) throw new Error(`it has become ${state} meanwhile, and was left alone`);
  }
  await action.send(node.uuid, answers);
}

/** Shows its progress in a dialog, and stops if that is closed. @param {Action} action @param {Machine[]} nodes @param {FormData} answers */
async function sendAll(action, nodes, answers) {
  const progress = h("progress", { max: nodes.length, value: 0 });
  const stop = h("form", { method: "dialog" }, h("footer", {}, h("button", {}, "Stop")));
  const dialog = openDialog(`${action.label}: sending`, progress, stop);
  /** @type {Map<Machine, string>} */
  const refusals = new Map();
  const queue = nodes.values();
  async function work() {
    for (const node of queue) {
      if (!dialog.open) return;
      await send(action, node, answers).catch((error) => refusals.set(node, capitalised(messageOf(error))));
      progress.value += 1;
    }
  }
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  dialog.close();
  return { accepted: progress.value - refusals.size, refusals };
}
