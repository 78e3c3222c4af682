// One node: how it stands and why, its timeline, its console and its hardware.

import { call, find, isReader, path } from "../api.js";
import { h, region } from "../dom.js";
import { actionMenus } from "../fleet/perform.js";
import { doing, standing } from "../fleet/standing.js";
import { capitalised, date } from "../format.js";
import { icon } from "../icons.js";
import { poll } from "../poll.js";
import { badge, card, code, empty, facts, problemLine, prose } from "../widgets.js";
import { consoleCard } from "./console.js";
import { hardwareCard } from "./hardware.js";
import { timelineCard } from "./timeline.js";

/** @import { Machine } from "../fleet/model.js" */
/** @import { Visit } from "../main.js" */
/** @typedef {{verdict: "fine" | "working" | "stopped", summary: string, advice: string | null}} Why */
/**
 * What Ironic's view of a node adds to the fleet's.
 * @typedef {object} Details
 * @property {string | null} maintenance_reason
 * @property {string | null} protected_reason
 * @property {string | null} resource_class
 * @property {string[]} traits
 * @property {{capabilities?: string}} properties
 * @property {{image_source?: string}} instance_info
 */

const VERDICTS = /** @type {const} */ ({
  fine: ["active", "check"],
  working: ["working", "clock"],
  stopped: ["failed", "alert"],
});

/** @param {Visit} visit The id is a UUID or a name. */
export function nodePage({ fleet, id, signal }) {
  const current = () => fleet.byId.get(id) ?? fleet.nodes.find((node) => node.name === id);
  const [problem, title, diagnosis] = [
    problemLine(),
    region(drawTitle, { class: "title" }),
    region(drawDiagnosis),
  ];
  const [overview, hardware, log, timeline] = [
    region(drawOverview),
    region(hardwareCard),
    consoleCard(),
    timelineCard(id),
  ];
  const body = h(
    "div",
    { class: "columns", hidden: true },
    h("div", { class: "stacked" }, timeline.element, log.element),
    h("div", { class: "stacked" }, overview.element, hardware.element),
  );
  /** @type {Machine | undefined} */
  let described;

  /** These change only when the node does. @param {Machine} node */
  async function describe(node) {
    const [details, report, recording] = await Promise.all([
      call(path`v1/nodes/${id}`),
      find(path`api/v1/nodes/${id}/hardware`),
      isReader() ? null : find(path`api/v1/nodes/${id}/console/log`),
    ]);
    overview.show({ node, details });
    hardware.show(report);
    log.show(recording?.log);
    described = node;
  }

  async function read() {
    if (!fleet.loaded) return 0.1;
    const node = current();
    if (!node) {
      diagnosis.show(null);
      body.hidden = actions.hidden = true;
      return 1;
    }
    if (!signal.aborted) document.title = `${node.name} · Undercroft`;
    title.show(node);
    body.hidden = actions.hidden = false;
    const why = call(path`api/v1/nodes/${id}/why`).then(diagnosis.show);
    await Promise.all([why, timeline.read(), (node.working || node !== described) && describe(node)]);
    return node.working ? 1 : 2;
  }

  const actions = h(
    "div",
    { class: "end", hidden: true },
    actionMenus(() => [current() ?? []].flat()),
  );
  void poll(signal, read, problem.show);
  return h(
    "div",
    { class: "page" },
    h("div", { class: "title" }, title.element, actions),
    problem.element,
    diagnosis.element,
    body,
  );
}

/** @param {Machine} node */
function drawTitle(node) {
  const remark = node.stage ? doing(node) : node.description;
  return [
    h("h1", {}, node.name),
    badge(standing({ ...node, maintenance: false }), node.state),
    node.maintenance && badge("maintenance", "maintenance"),
    h("p", { class: "remark", title: remark }, remark),
  ];
}

/** @param {Why | null} why Nothing if there is no such node. */
function drawDiagnosis(why) {
  if (!why) return empty("There is no such node.");
  const [tone, sign] = VERDICTS[why.verdict];
  /** @param {string} clause */
  const sentence = (clause) => prose(`${capitalised(clause)}.`);
  return h(
    "section",
    { class: "notice", "data-tone": tone, "aria-label": "Diagnosis" },
    icon(sign),
    h("div", {}, h("b", {}, sentence(why.summary)), why.advice && h("p", {}, sentence(why.advice))),
  );
}

/** @param {{node: Machine, details: Details}} data */
function drawOverview({ node, details }) {
  return card(
    "Overview",
    facts([
      ["Power", node.power ?? "unknown"],
      ["State since", date(node.since)],
      ["Last error", node.error && !details.maintenance_reason?.includes(node.error) && prose(node.error)],
      ["Maintenance", node.maintenance && prose(details.maintenance_reason ?? "yes")],
      ["Protected", node.protected && (details.protected_reason ?? "yes")],
      ["Stack", node.stack && h("a", { href: `#/stacks/${node.stack}` }, node.stackName ?? node.stack)],
      ["Image", details.instance_info.image_source],
      ["Address", code(node.address)],
      ["MACs", code(node.macs.join("\n"))],
      ["BMC", code(node.bmc)],
      ["Rack", node.rack],
      ["Class", details.resource_class],
      ["Capabilities", details.properties.capabilities],
      ["Traits", details.traits.join(", ")],
      ["UUID", code(node.uuid)],
    ]),
  );
}
