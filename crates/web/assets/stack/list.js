// Every stack, with how its nodes stand.

import { call } from "../api.js";
import { h, region } from "../dom.js";
import { byStanding } from "../fleet/query.js";
import { STANDINGS } from "../fleet/standing.js";
import { date, number } from "../format.js";
import { poll } from "../poll.js";
import { code, empty, problemLine, shareBar, table } from "../widgets.js";
import { statusBadge } from "./status.js";

/** @import { Visit } from "../main.js" */
/** @import { Stack } from "./page.js" */

/** @param {Visit} visit */
export function stacksPage({ fleet, signal }) {
  const [problem, list] = [problemLine(), region(draw, { class: "card" })];
  async function read() {
    /** @type {{stacks: Stack[]}} */
    const { stacks } = await call("orchestration/v1/admin/stacks");
    const members = Map.groupBy(fleet.nodes, (node) => node.stack);
    list.show(
      stacks.map((stack) => {
        const nodes = members.get(stack.id) ?? [];
        const standings = byStanding(nodes);
        return {
          stack,
          count: nodes.length,
          shares: STANDINGS.map((name) => [name, standings.get(name)?.length ?? 0]),
        };
      }),
    );
    return fleet.loaded ? 2 : 0.2;
  }
  void poll(signal, read, problem.show);
  return h("div", { class: "page" }, h("h1", {}, "Stacks"), problem.element, list.element);
}

/** @param {{stack: Stack, count: number, shares: [string, number][]}[]} rows */
function draw(rows) {
  if (!rows.length)
    return empty("There is no stack yet. Make one with ", code("undercroft stack create"), ".");
  return table(
    ["Name", "Status", "Nodes", "Description", "Changed"],
    rows.map(({ stack, count, shares }) => [
      h("a", { href: `#/stacks/${stack.id}`, "data-key": stack.id }, stack.stack_name),
      statusBadge(stack.stack_status),
      h("div", { class: "gauge" }, h("span", {}, number(count)), shareBar(shares)),
      h("span", { class: "muted" }, stack.description),
      date(stack.updated_time ?? stack.creation_time),
    ]),
  );
}
