// One stack: its progress, its resources as a graph, its servers, events and outputs.

import { call, isReader, path } from "../api.js";
import { h, region } from "../dom.js";
import { clock, date, naturally, number, plural } from "../format.js";
import { icon } from "../icons.js";
import { poll } from "../poll.js";
import { badge, card, code, empty, problemLine, prose, shareBar, table } from "../widgets.js";
import { resourcesCard } from "./resources.js";
import { calmness, statusBadge, statusWords, tally, toneOf } from "./status.js";

/** @import { Visit } from "../main.js" */
/** @typedef {{output_key: string, output_value: unknown, output_error?: string | null, description: string}} Output */
/**
 * @typedef {object} Stack
 * @property {string} id
 * @property {string} stack_name
 * @property {string} description
 * @property {string} stack_status
 * @property {string} stack_status_reason
 * @property {string} creation_time
 * @property {string | null} updated_time
 * @property {Output[]} [outputs]
 */
/**
 * @typedef {object} Server
 * @property {string} server
 * @property {string} status
 * @property {string} node
 * @property {string} address
 * @property {string} image
 * @property {string} provision_state
 * @property {string} stage
 * @property {number | null} percent
 */
/** @typedef {{event_time: string, resource_path: string, resource_status: string, resource_status_reason: string}} Change */

const MOST_EVENTS = 200;

/** @param {Visit} visit The id is a UUID or a name. */
export function stackPage({ id, signal }) {
  /** @type {string | undefined} */
  let home;
  const [problem, head, outputs] = [
    problemLine(),
    region(drawHead, { class: "stacked" }),
    region(drawOutputs),
  ];
  const [resources, servers] = [resourcesCard(), region(drawServers, { class: "rows" })];
  const events = region(drawEvents, { class: "events changes", tabindex: 0 });

  async function read() {
    home ??= await homeOf(id);
    /** @type {{stack: Stack}} */
    const { stack } = await call(home);
    const answers = await Promise.all([
      call(`${home}/resources?nested_depth=MAX`),
      call(`${home}/events?nested_depth=MAX&sort_dir=desc&limit=${MOST_EVENTS}`),
      call(path`api/v1/stacks/${stack.id}/servers`),
    ]);
    if (!signal.aborted) document.title = `${stack.stack_name} · Undercroft`;
    /** @type {import("./fold.js").Resource[]} */
    const all = answers[0].resources;
    head.show({ stack, shares: tally(all.map((resource) => resource.resource_status)) });
    resources.show(all);
    events.show(answers[1].events);
    servers.show(answers[2].servers);
    outputs.show(stack.outputs ?? []);
    body.hidden = false;
    // A large stack is costly to read.
    return (toneOf(stack.stack_status) === "working" ? 1 : 5) * Math.max(1, all.length / 500);
  }

  const body = h(
    "div",
    { class: "stacked", hidden: true },
    resources.element,
    h(
      "div",
      { class: "columns even" },
      card("Servers", servers.element),
      h("div", { class: "stacked" }, card("Outputs", outputs.element), card("Events", events.element)),
    ),
  );
  void poll(signal, read, problem.show);
  return h("div", { class: "page" }, head.element, problem.element, body);
}

/** Heat's short paths redirect to an absolute address, which may be wrong behind a proxy. @param {string} id */
async function homeOf(id) {
  /** @type {{stacks: Stack[]}} */
  const { stacks } = await call("orchestration/v1/admin/stacks");
  const stack = stacks.find((each) => each.id === id || each.stack_name === id);
  if (!stack) throw new Error("There is no such stack.");
  return path`orchestration/v1/admin/stacks/${stack.stack_name}/${stack.id}`;
}

/** @param {{stack: Stack, shares: [string, number][]}} data */
function drawHead({ stack, shares }) {
  const [done, all] = [new Map(shares).get("active") ?? 0, shares.reduce((sum, [, count]) => sum + count, 0)];
  const failed = toneOf(stack.stack_status) === "failed";
  const progress = h("p", { class: "end muted" }, `${number(done)} of ${plural(all, "resource")} complete`);
  return [
    h(
      "div",
      { class: "title" },
      h("h1", {}, stack.stack_name),
      statusBadge(stack.stack_status),
      h("p", { class: "remark", title: stack.description }, stack.description),
      progress,
    ),
    shareBar(shares),
    failed &&
      h(
        "section",
        { class: "notice", "data-tone": "failed" },
        icon("alert"),
        h("b", {}, prose(stack.stack_status_reason)),
      ),
  ];
}

/** @param {Server} server */
function progressOf({ status, provision_state: state, stage, percent }) {
  // An active node keeps its last stage, which is news only if its system has been heard from.
  const text = state === "active" && !/^(signalled|fetched its metadata)/.test(stage) ? state : stage;
  return badge(
    text.endsWith("FAILURE") ? "failed" : toneOf(status),
    percent === null ? text : `${text} ${percent}%`,
  );
}

/** @param {Server[]} servers */
function drawServers(servers) {
  if (!servers.length) return empty("This stack has no server.");
  const urgentFirst = servers.toSorted(
    (a, b) => calmness(a.status) - calmness(b.status) || naturally(a.server, b.server),
  );
  const rows = urgentFirst.map((server) => [
    h("span", { title: server.image }, server.server),
    h("a", { href: path`#/nodes/${server.node}`, "data-key": server.node }, server.node),
    code(server.address),
    progressOf(server),
  ]);
  return table(["Server", "Node", "Address", "Progress"], rows);
}

/** @param {Output[]} outputs */
function drawOutputs(outputs) {
  if (isReader()) return empty("Outputs need the role operator.");
  if (!outputs.length) return empty("This stack has no output.");
  return h(
    "dl",
    { class: "outputs" },
    outputs.map(({ output_key: key, output_value: value, output_error: error, description }) => {
      const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
      const shown = value === null ? h("span", { class: "muted" }, error ?? "Not known yet") : code(text);
      return [h("dt", {}, h("b", {}, key), h("span", { class: "muted" }, description)), h("dd", {}, shown)];
    }),
  );
}

/** @param {Change[]} events Newest first. */
function drawEvents(events) {
  return events.map(
    ({ event_time: at, resource_path: name, resource_status: status, resource_status_reason: reason }) => {
      const failed = toneOf(status) === "failed";
      return h(
        "p",
        { "data-tone": failed && "failed", title: reason },
        h("time", { datetime: at, title: date(at) }, clock(at)),
        h("span", {}, name, failed && `: ${reason}`),
        h("span", { class: "muted" }, statusWords(status)),
      );
    },
  );
}
