// Sums up a node's many states and flags as one standing, which gives it its colour.

/** @import { Machine } from "./model.js" */

/** In the order in which they are shown. Each is also a tone in theme.css. */
export const STANDINGS = [
  "active",
  "working",
  "available",
  "manageable",
  "enroll",
  "rescue",
  "maintenance",
  "failed",
];

/** @param {Machine} node */
export function standing({ state, working, maintenance, error }) {
  if (working) return "working";
  // A node whose BMC could not be verified goes back to enroll.
  if (state.endsWith("failed") || state === "error" || (state === "enroll" && error)) return "failed";
  return maintenance ? "maintenance" : state;
}

/** What it is doing, or else its state. @param {Machine} node */
export function doing(node) {
  const { state, stage, percent } = node;
  if (stage) return percent === null ? stage : `${stage} ${percent}%`;
  return standing(node) === "maintenance" ? "in maintenance" : state;
}
