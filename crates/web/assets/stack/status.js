// Heat's statuses, such as CREATE_IN_PROGRESS, as words and colours.

import { badge } from "../widgets.js";

const TONES = ["active", "working", "failed", "waiting"];

/** @param {string} status */
export function toneOf(status) {
  if (status.endsWith("FAILED")) return "failed";
  if (status.endsWith("IN_PROGRESS")) return "working";
  return status === "INIT_COMPLETE" ? "waiting" : "active";
}

/** @param {string} status */
export const statusWords = (status) =>
  status === "INIT_COMPLETE" ? "waiting" : status.toLowerCase().replaceAll("_", " ");

/** @param {string} status */
export const statusBadge = (status) => badge(toneOf(status), statusWords(status));

/** How many of these statuses have each tone. @param {string[]} statuses @returns {[string, number][]} */
export const tally = (statuses) =>
  TONES.map((tone) => [tone, statuses.filter((status) => toneOf(status) === tone).length]);

/** Lower for what needs attention more. @param {string} status */
export const calmness = (status) => ["failed", "working", "waiting", "active"].indexOf(toneOf(status));
