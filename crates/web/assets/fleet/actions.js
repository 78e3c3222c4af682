// What can be asked of nodes, and what each request costs. The server decides whether a node allows it.

import { call, path } from "../api.js";
import { h } from "../dom.js";
import { deploy, deployFields } from "./deploy.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {(uuid: string, answers: FormData) => Promise<unknown>} send
 * @property {() => Promise<HTMLElement[]>} [fields] Asked once for all the nodes.
 * @property {string} [warning] What it does that cannot be taken back. Such an action is confirmed first.
 * @property {boolean} [erases]
 */

/** @param {string} kind @param {string} target @param {object} [more] @returns {Action["send"]} */
const ask = (kind, target, more) => (uuid) =>
  call(path`v1/nodes/${uuid}/states/${kind}`, { method: "PUT", body: { target, ...more } });

/** @type {Action["send"]} */
const startMaintenance = (uuid, answers) =>
  call(path`v1/nodes/${uuid}/maintenance`, {
    method: "PUT",
    body: { reason: answers.get("reason") || null },
  });

/** @type {Action["send"]} */
const endMaintenance = (uuid) => call(path`v1/nodes/${uuid}/maintenance`, { method: "DELETE" });

const reasonField = async () => [h("label", {}, "Reason", h("input", { name: "reason" }))];

/** @param {string} step */
const clean = (step) => ask("provision", "clean", { clean_steps: [{ interface: "deploy", step }] });

/** Menus of groups of actions. @type {Record<string, Action[][]>} */
export const MENUS = {
  Power: [
    [{ label: "Power on", send: ask("power", "power on") }],
    [
      {
        label: "Shut down",
        send: ask("power", "soft power off"),
        warning: "Each system is asked to shut down.",
      },
      {
        label: "Power off",
        send: ask("power", "power off"),
        warning: "Power is cut at once, without a shutdown.",
      },
      {
        label: "Reboot",
        send: ask("power", "rebooting"),
        warning: "Power is cut without a shutdown, then restored.",
      },
    ],
  ],
  Lifecycle: [
    [
      { label: "Manage", send: ask("provision", "manage") },
      {
        label: "Inspect",
        send: ask("provision", "inspect"),
        warning: "Power is cut to boot the agent. No disk is written.",
      },
      {
        label: "Rescue",
        send: ask("provision", "rescue"),
        warning: "Each system is stopped, and the rescue system boots.",
      },
      {
        label: "Unrescue",
        send: ask("provision", "unrescue"),
        warning: "Power is cut, and each node boots from its disk.",
      },
      {
        label: "Abort",
        send: ask("provision", "abort"),
        warning: "The work under way fails, and power is cut.",
      },
    ],
    [
      { label: "Start maintenance", send: startMaintenance, fields: reasonField },
      { label: "End maintenance", send: endMaintenance },
    ],
    [
      {
        label: "Provide",
        send: ask("provision", "provide"),
        erases: true,
        warning: "The disks are erased for the next deploy, unless a node's automated cleaning is off.",
      },
      {
        label: "Clean",
        send: clean("erase_devices_metadata"),
        erases: true,
        warning: "The disks' partition tables and signatures are erased.",
      },
      {
        label: "Deploy",
        send: deploy,
        fields: deployFields,
        erases: true,
        warning: "The image is written over each node's disk.",
      },
      {
        label: "Undeploy",
        send: ask("provision", "deleted"),
        erases: true,
        warning: "Power is cut, and the disks are erased unless a node's automated cleaning is off.",
      },
    ],
  ],
};
