// Uploads a node list: first to see what it would change, then to import it.

import { call, messageOf } from "./api.js";
import { fill, h } from "./dom.js";
import { number, plural } from "./format.js";
import { icon } from "./icons.js";
import { badge, card, code, problemLine, table, toast } from "./widgets.js";

/** @typedef {{line: number, message: string}} Remark */
/** @typedef {{field: string, from: string | null, to: string | null}} Change */
/** @typedef {{line: number, action: "add" | "change" | "keep", name: string | null, macs: string[], bmc: {url: string} | null, changes: Change[]}} Entry */
/** @typedef {{nodes: Entry[], skipped: Remark[], warnings: Remark[], problems: Remark[]}} Report */

const ACTION_TONES = { add: "active", change: "warning", keep: "plain" };

export function enrolPage() {
  const [problem, preview] = [problemLine(), h("div", { class: "stacked" })];
  const input = h("input", { type: "file", "aria-label": "Node list" });
  let uploads = 0;

  async function tryFile() {
    const [file, upload] = [input.files?.[0], ++uploads];
    if (!file) return;
    problem.show(null);
    fill(preview, h("progress"));
    // A copy, so that what is imported is what was shown.
    const body = new Blob([await file.arrayBuffer()]);
    // So that the same file can be chosen again once it is mended.
    input.value = "";
    const report = await call("api/v1/node-list?dry_run=true", { method: "POST", body });
    if (upload === uploads)
      fill(
        preview,
        drawReport(file.name, report, () => apply(body).catch(fail)),
      );
  }

  /** @param {Blob} body */
  async function apply(body) {
    fill(preview, h("progress"));
    /** @type {Report} */
    const report = await call("api/v1/node-list", { method: "POST", body });
    toast(`Added ${plural(countOf(report, "add"), "node")} and changed ${number(countOf(report, "change"))}`);
    if (preview.isConnected) location.hash = "#/fleet";
  }

  /** @param {unknown} error */
  function fail(error) {
    fill(preview);
    problem.show(messageOf(error));
  }

  input.addEventListener("change", () => tryFile().catch(fail));
  const drop = h(
    "div",
    { class: "drop" },
    icon("upload"),
    h("b", {}, "Drop a node list here, or choose a file"),
    h(
      "p",
      { class: "muted" },
      "TripleO, Bifrost or Ironic JSON and YAML, or a spreadsheet's CSV. Nothing changes until you have seen the preview.",
    ),
    input,
  );
  return h("div", { class: "page" }, h("h1", {}, "Enrol nodes"), drop, problem.element, preview);
}

/** @param {Report} report @param {Entry["action"]} action */
const countOf = (report, action) => report.nodes.filter((entry) => entry.action === action).length;

/** @param {string} name @param {Report} report @param {() => void} apply */
function drawReport(name, report, apply) {
  const { nodes, problems, skipped, warnings } = report;
  const [added, changed, kept] = [countOf(report, "add"), countOf(report, "change"), countOf(report, "keep")];
  const verdict = problems.length
    ? `${plural(problems.length, "problem")}. Mend the file and choose it again.`
    : `${number(added)} to add, ${number(changed)} to change, ${number(kept)} unchanged.`;
  const button = h(
    "button",
    { class: "primary", disabled: problems.length > 0 || !(added + changed), onclick: apply },
    "Import",
  );
  const notice = h(
    "section",
    { class: "notice", role: "status", "data-tone": problems.length ? "failed" : "active" },
    icon(problems.length ? "alert" : "check"),
    h("div", {}, h("b", {}, name), h("p", {}, verdict)),
    button,
  );
  const changedFirst = nodes.toSorted((a, b) => Number(a.action === "keep") - Number(b.action === "keep"));
  return [
    notice,
    remarks("Problems", "failed", problems),
    remarks("Skipped", "warning", skipped),
    remarks("Warnings", "warning", warnings),
    nodes.length > 0 &&
      card("Nodes", table(["Line", "Action", "Name", "BMC", "MACs", "Changes"], changedFirst.map(drawEntry))),
  ];
}

/** @param {string} title @param {string} tone @param {Remark[]} list */
function remarks(title, tone, list) {
  const lines = list.map(({ line, message }) =>
    h("p", {}, badge(tone, `line ${line}`), h("span", {}, message)),
  );
  return list.length > 0 && card(title, h("div", { class: "remarks" }, lines));
}

/** @param {Entry} entry */
function drawEntry({ line, action, name, bmc, macs, changes }) {
  const differences = changes.map(({ field, from, to }) =>
    h("div", {}, code(field), ` ${from ?? "unset"} → ${to ?? "unset"}`),
  );
  return [
    line,
    badge(ACTION_TONES[action], action),
    h("b", {}, name),
    code(bmc?.url),
    code(macs.join(" ")),
    differences,
  ];
}
