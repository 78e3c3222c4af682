// A node's operations, one at a time: its waterfall, and under that its events.

import { call, path } from "../api.js";
import { h, region } from "../dom.js";
import { capitalised, clock, date, duration, plural } from "../format.js";
import { badge, card, empty } from "../widgets.js";
import { length, OUTCOME_TONES, waterfall } from "./waterfall.js";

/** @import { Operation } from "./waterfall.js" */
/** @typedef {{id: number, at: string, kind: string, severity: "info" | "warning" | "error", message: string}} Entry */

const SEVERITY_TONES = { info: null, warning: "warning", error: "failed" };
/** The most events that the server gives at once, and that are shown. */
const PAGE = 1000;
const EVERYTHING = "all";

/** @param {string} node */
export function timelineCard(node) {
  /** @type {Entry[]} */
  const entries = [];
  /** @type {Operation[]} */
  let operations = [];
  /** An operation's start, or `EVERYTHING`. Until one is chosen, the latest operation is shown. */
  let choice = "";
  const [picker, chart] = [region(drawPicker), region(drawChart)];
  const events = region(drawEvents, { class: "events", tabindex: 0, role: "group", "aria-label": "Events" });

  events.element.append(empty("Reading…"));

  /** @param {{chosen: string, options: [string, string][]}} data */
  function drawPicker({ chosen, options }) {
    const box = h(
      "select",
      { "aria-label": "Operation", "data-key": "operation" },
      options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
    );
    box.addEventListener("change", () => {
      choice = box.value;
      draw();
    });
    return box;
  }

  function draw() {
    const at = choice ? operations.findIndex((each) => each.started_at === choice) : operations.length - 1;
    const operation = operations[at];
    /** @type {[string, string][]} */
    const options = operations.map((each) => [
      each.started_at,
      `${capitalised(each.name)}, ${date(each.started_at)}`,
    ]);
    picker.show({
      chosen: operation?.started_at ?? EVERYTHING,
      options: [...options.toReversed(), [EVERYTHING, "All events"]],
    });
    chart.show(operation ?? null);

    const next = operations[at + 1];
    const [from, to] = operation
      ? [Date.parse(operation.started_at), next ? Date.parse(next.started_at) : Infinity]
      : [0, Infinity];
    const during = entries.filter((entry) => Date.parse(entry.at) >= from && Date.parse(entry.at) < to);
    const list = events.element;
    const following = list.scrollTop + list.clientHeight >= list.scrollHeight - 8;
    events.show({ shown: during.slice(-PAGE), earlier: Math.max(0, during.length - PAGE) });
    if (following) list.scrollTop = list.scrollHeight;
  }

  async function read() {
    for (let more = true; more;) {
      /** @type {{events: Entry[]}} */
      const page = await call(path`api/v1/nodes/${node}/timeline?after=${String(entries.at(-1)?.id ?? 0)}`);
      entries.push(...page.events);
      more = page.events.length === PAGE;
    }
    ({ operations } = await call(path`api/v1/nodes/${node}/phases`));
    draw();
  }
  return { element: card("Timeline", [chart.element, events.element], picker.element), read };
}

/** @param {Operation | null} operation */
function drawChart(operation) {
  if (!operation) return null;
  const { name, outcome } = operation;
  const total = h("span", { class: "muted" }, duration(length(operation)));
  return h(
    "div",
    { class: "operation" },
    h("p", {}, h("b", {}, capitalised(name)), badge(OUTCOME_TONES[outcome], outcome), total),
    waterfall(operation),
  );
}

/** @param {{shown: Entry[], earlier: number}} data */
function drawEvents({ shown, earlier }) {
  if (!shown.length) return empty("Nothing has happened yet.");
  const lines = shown.map(({ at, kind, severity, message }) =>
    h(
      "p",
      { "data-tone": SEVERITY_TONES[severity] },
      h("time", { datetime: at, title: date(at) }, clock(at)),
      h("span", { class: "muted" }, kind.replaceAll("_", " ")),
      h("span", {}, message),
    ),
  );
  return [earlier > 0 && empty(`${plural(earlier, "earlier event")} left out`), ...lines];
}
