// Where an operation's time went, as a bar for each phase on one time axis.

import { h } from "../dom.js";
import { capitalised, duration } from "../format.js";

/** @typedef {{name: string, started_at: string, seconds: number}} Phase */
/**
 * @typedef {object} Operation
 * @property {string} name
 * @property {string} started_at
 * @property {string | null} ended_at
 * @property {"done" | "failed" | "running"} outcome
 * @property {Phase[]} phases
 */

export const OUTCOME_TONES = { done: "active", failed: "failed", running: "working" };

/** Seconds between the marks of the axis. */
const STEPS = [
  0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200,
];
const MOST_MARKS = 6;

/** In seconds. @param {Operation} operation @param {Phase} phase */
const offset = (operation, phase) => (Date.parse(phase.started_at) - Date.parse(operation.started_at)) / 1000;

/** @param {Operation} operation */
export const length = (operation) =>
  Math.max(0, ...operation.phases.map((phase) => offset(operation, phase) + phase.seconds));

/** The place of the phase that has the operation's outcome. @param {Operation} operation */
function decisive({ outcome, phases }) {
  // Powering off after a failure is not where it failed.
  const tidied = outcome === "failed" && phases.length > 1 && phases.at(-1)?.name === "power off";
  return phases.length - (tidied ? 2 : 1);
}

/** @param {number} seconds */
const mark = (seconds) => (seconds ? duration(seconds).replace(/ 0 \w+$/, "") : "0");

/** @param {Operation} operation */
export function waterfall(operation) {
  const whole = length(operation) || 1;
  const step = STEPS.find((seconds) => whole / seconds <= MOST_MARKS) ?? whole / MOST_MARKS;
  const marks = Array.from({ length: Math.ceil(whole / step - 0.3) }, (_, at) =>
    h("span", { "--from": (at * step) / whole }, mark(at * step)),
  );
  const rows = operation.phases.map((phase, at) => {
    const tone = OUTCOME_TONES[at === decisive(operation) ? operation.outcome : "done"];
    const bar = h("i", {
      "data-tone": tone,
      "--from": offset(operation, phase) / whole,
      "--length": phase.seconds / whole,
    });
    return h(
      "li",
      {},
      h("span", {}, capitalised(phase.name)),
      h("div", { class: "track" }, bar),
      h("span", {}, duration(phase.seconds)),
    );
  });
  const axis = h("li", { class: "axis", "aria-hidden": "true" }, h("span"), h("div", {}, marks));
  return h("ol", { class: "waterfall", "--step": step / whole }, rows, axis);
}
