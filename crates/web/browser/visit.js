// An admin's visit, step by step, to the lab that tests/tests/interop/dashboard.rs sets up.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { openDashboard, variable } from "./browser.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const { browser, page, complaints } = await openDashboard();

/** @param {string[]} args */
const undercroft = (...args) =>
  execFileSync(variable("UNDERCROFT_BINARY"), args, { encoding: "utf8", stdio: "pipe" });
/** @param {string} path From this file. */
const file = (path) => fileURLToPath(new URL(path, import.meta.url));
/** @param {string | RegExp} name */
const button = (name) => page.getByRole("button", { name, exact: true });
/** @param {string} name */
const section = (name) => page.getByRole("region", { name });
/** @param {string} name @param {string} [tone] */
const cell = (name, tone) => page.locator(`.cell[title^="${name}:"]${tone ? `[data-tone=${tone}]` : ""}`);
/** @param {string} address */
const go = (address) => page.goto(`${variable("UNDERCROFT_URL")}/ui/#${address}`);
/** @param {string[]} keys */
async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}
/** @param {string} menu @param {string} item */
async function act(menu, item) {
  await button(menu).click();
  await button(item).click();
}
/** @param {string} name @param {string[]} lines */
async function upload(name, ...lines) {
  await page
    .getByLabel("Node list")
    .setInputFiles({ name, mimeType: "text/csv", buffer: Buffer.from(lines.join("\r\n")) });
}
const shownNames = () => page.locator(".cell a").allTextContents();
const focusedName = () => page.locator(".cell:focus a").textContent();
const dialog = page.getByRole("dialog");

/** @type {Record<string, () => Promise<void>>} */
const STEPS = {
  async "a wrong token is refused, and the right one leaves no cookie"() {
    await page.getByLabel("Token").fill("wrong");
    await press("Enter");
    await page.getByRole("alert").getByText("not this server's token").waitFor();
    await page.getByLabel("Token").fill(variable("UNDERCROFT_TOKEN"));
    await press("Enter");
    await button("6 Available").waitFor();
    assert.deepEqual(await page.context().cookies(), []);
  },

  async "the grid follows a deploy, in which one node fails and a spare takes over"() {
    undercroft(
      "stack",
      "create",
      "overcloud",
      "-t",
      file("../../../config/overcloud/overcloud.yaml"),
      "--scale",
      "NovaCompute=2",
    );
    await Promise.all(
      [cell("node0", "failed"), cell("node3", "active"), button("3 Active")].map((each) => each.waitFor()),
    );
  },

  async "counts filter, the search narrows, and columns sort"() {
    await button("2 Available").click();
    assert.deepEqual(await shownNames(), ["node4", "node5"]);
    await button("2 Available").click();
    await press("/");
    await page.keyboard.type("OVERCLOUD power:on");
    await button("Table").click();
    await button("Name").click();
    assert.deepEqual(await shownNames(), ["node3", "node2", "node1"]);
    await page.reload();
    await cell("node1").waitFor();
    assert.deepEqual(await shownNames(), ["node3", "node2", "node1"]);
  },

  async "keys move, select and open"() {
    await press("/", "Enter", "ArrowDown");
    assert.equal(await focusedName(), "node2");
    await press("Shift+ArrowDown");
    await page.getByText("2 selected").waitFor();
    assert.equal(await page.locator(".cell[tabindex='0']").count(), 1);
    await press("Escape", "Home", "Enter");
    await page.getByRole("heading", { name: "node3" }).waitFor();
  },

  async "a node shows its hardware, its console and its deploy as a waterfall"() {
    await section("Hardware").getByText("lab-switch").waitFor();
    await section("Console").getByText("undercroft").waitFor();
    await section("Timeline").getByText("→ active").waitFor();
    const edges = await page
      .locator(".track i")
      .evaluateAll((bars) => bars.map((bar) => bar.getBoundingClientRect().left));
    assert.ok(new Set(edges).size > 3, `the bars begin at ${edges}`);
    assert.deepEqual(
      edges,
      [...edges].sort((a, b) => a - b),
    );
  },

  async "a failed node says why"() {
    await go("/nodes/node0");
    await page.getByRole("heading", { name: "node0" }).waitFor();
    await section("Diagnosis").getByText(/disk/).first().waitFor();
    assert.equal(await section("Diagnosis").getAttribute("data-tone"), "failed");
    await page.locator(".waterfall li", { hasText: "Agent's work" }).locator("[data-tone=failed]").waitFor();
  },

  async "a stack's graph shows what it waits for, until a reboot mends that"() {
    await page.getByRole("link", { name: "Stacks" }).click();
    await page.getByRole("link", { name: "overcloud" }).click();
    await button(/^NovaCompute\* Server.*×2/).waitFor();
    const [handles, signals] = [button(/^NovaCompute\*Handle/), button(/^NovaCompute\*Ready/)];
    await signals.and(page.locator("[data-tone=working]")).click();
    await section("Resources")
      .getByRole("row", { name: /Ready create in progress.*Handle/ })
      .first()
      .waitFor();
    const [left, right] = await Promise.all([handles.boundingBox(), signals.boundingBox()]);
    assert.ok(left && right && left.x + left.width < right.x);
    assert.ok((await page.locator(".graph .lit").count()) > 0);

    undercroft("lab", "fault", "node1", "guest-no-signal", "--clear", "--dir", "lab");
    await section("Servers").getByRole("link", { name: "node1" }).click();
    await act("Power", "Reboot…");
    await dialog.getByRole("button", { name: "Reboot" }).click();
    await section("Overview").getByRole("link", { name: "overcloud" }).click();
    await page.getByText("21 of 21 resources complete").waitFor();
    await section("Outputs")
      .getByText(/^http:\/\/198\.18\..*:5000\/v3$/)
      .waitFor();
    await section("Events")
      .locator("p", { hasText: /overcloud\s*create complete/ })
      .waitFor();
  },

  async "a group is entered from the graph"() {
    undercroft("stack", "create", "group", "-t", file("group.yaml"), "--wait");
    await go("/stacks/group");
    await button(/^copies.*3 inside/).click();
    await button(/×3/).click();
    await section("Resources").getByRole("cell", { name: "copies/2" }).waitFor();
    await button("Top").click();
    await button(/^seed/).waitFor();
    assert.equal(await page.getByText(MARKUP).count(), 2);
  },

  async "images are listed, and one is deployed"() {
    await page.getByRole("link", { name: "Images" }).click();
    await page.getByRole("row", { name: /overcloud-compute.*GPT/ }).waitFor();
    await go("/fleet");
    await cell("node4").locator("small").click();
    await act("Lifecycle", "Deploy…");
    await dialog.getByLabel("Image").selectOption("overcloud-compute");
    await button("Erase 1 node").click();
    await cell("node4", "active").waitFor();
  },

  async "an erase sends nothing until it is confirmed, and each refusal is shown"() {
    /** @type {string[]} */
    const sent = [];
    page.on("request", (request) => request.method() === "GET" || sent.push(request.url()));
    await cell("node2").locator("small").click();
    // Enter is safe too, since Cancel has the focus.
    for (const key of ["Escape", "Enter"]) {
      await act("Lifecycle", "Undeploy…");
      await button("Erase 2 nodes").waitFor();
      assert.deepEqual(await dialog.locator("li b").allTextContents(), ["node2", "node4"]);
      await press(key);
      await page.locator("dialog").waitFor({ state: "detached" });
    }
    assert.deepEqual(sent, []);

    await press("ArrowUp", "Enter");
    await button("Erase 2 nodes").click();
    await dialog.getByText("1 of 2 nodes accepted").waitFor();
    assert.match((await dialog.getByRole("listitem").textContent()) ?? "", /node2 belongs to a stack/);
    await button("Close").click();
    await cell("node4", "available").waitFor();
  },

  async "a node list is previewed, with the lines of its problems, and then imported"() {
    const head = "name,pm_type,pm_addr,pm_user,pm_password,mac,description";
    const good = `new1,ipmi,127.0.0.2,admin,secret,02:00:00:00:00:01,${MARKUP}`;
    await page.getByRole("link", { name: "Enrol" }).click();
    await upload("bad.csv", head, good, `new2,ipmi,127.0.0.3,admin,secret,${MARKUP},`);
    await section("Problems").getByText("line 3").first().waitFor();
    assert.ok(await button("Import").isDisabled());

    await upload("good.csv", head, good);
    await page.getByText("1 to add, 0 to change").waitFor();
    assert.doesNotMatch(undercroft("node", "list"), /new1/);
    await button("Import").click();
    await cell("new1", "enroll").waitFor();
  },

  async "markup in users' text is text"() {
    await button("Table").click();
    await cell("new1").getByText(MARKUP).dblclick();
    await act("Lifecycle", "Start maintenance…");
    await dialog.getByLabel("Reason").fill(`why ${MARKUP}`);
    await press("Enter");
    await section("Overview").getByText(`why ${MARKUP}`).waitFor();
    assert.equal(await page.locator("main img").count(), 0);
  },

  async "the theme follows the system until it is switched, and the switch is remembered"() {
    async function isDark() {
      const colour = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      return Number(/\d+/.exec(colour)) < 128;
    }
    assert.equal(await isDark(), false);
    await page.emulateMedia({ colorScheme: "dark" });
    assert.equal(await isDark(), true);
    await button("Switch theme").click();
    await page.reload();
    assert.equal(await isDark(), false);
  },

  async "of 10,000 nodes only those in sight have elements, and all can be reached"() {
    await page.route("**/fleet?cursor=", async (route) => {
      const answer = await (await route.fetch()).json();
      const nodes = Array.from({ length: 10_000 }, (_, at) => ({
        ...answer.nodes[0],
        uuid: `u${at}`,
        name: `n${at}`,
      }));
      await route.fulfill({ json: { ...answer, nodes } });
    });
    await go("/fleet?view=table");
    await page.reload();
    await cell("n0").waitFor();
    await press("/", "Enter", "End");
    assert.equal(await focusedName(), "n9999");
    assert.ok((await page.locator(".cell").count()) < 100);
  },

  async "signing out forgets the token"() {
    await button("Sign out").click();
    await page.reload();
    await page.getByLabel("Token").waitFor();
  },

  async "a reader sees nodes and stacks, and is told what needs another role"() {
    await page.unrouteAll();
    await page.getByLabel("Token").fill(undercroft("token", "create", "wall", "--role", "reader").trim());
    await press("Enter");
    await page.getByTitle("The token wall").getByText("reader").waitFor();
    await go("/stacks/overcloud");
    await section("Outputs").getByText("need the role operator").waitFor();
    await go("/nodes/node2");
    await section("Console").getByText("needs the role operator").waitFor();
    await section("Overview").getByText("UUID").waitFor();
    await act("Power", "Power on");
    await dialog.getByText("the token wall has the role reader").waitFor();
  },
};

try {
  for (const [name, step] of Object.entries(STEPS)) {
    console.log(name);
    await step();
    assert.deepEqual(complaints, []);
  }
} catch (error) {
  console.log(complaints, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
