// Starts the system's Chromium on the dashboard of the server that the environment names.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** These keep Chromium from calling anyone else. */
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
/** Only keeps a failure from hanging. */
const PATIENCE_MS = 120_000;

/** @param {string} name */
export function variable(name) {
  return process.env[name] ?? assert.fail(`${name} is not set; run this through \`cargo xtask interop\``);
}

export async function openDashboard() {
  const executablePath = variable("PATH")
    .split(delimiter)
    .map((dir) => join(dir, "chromium"))
    .find(existsSync);
  assert.ok(executablePath, "chromium is not on the path; install the package chromium");
  const browser = await chromium.launch({ executablePath, args: FLAGS });
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, colorScheme: "light" });
  page.setDefaultTimeout(PATIENCE_MS);

  /** Errors in the console, policy violations among them, and requests to any other server. @type {string[]} */
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(String(error.stack)));
  page.on("console", (message) => {
    // Chromium logs each refusal by the API, and the tests provoke some.
    const refusal = /status of 40[01349]/.test(message.text()) && message.location().url.includes("/v1/");
    if (message.type() === "error" && !refusal)
      complaints.push(`${message.text()} at ${message.location().url}`);
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(`${variable("UNDERCROFT_URL")}/`)) complaints.push(request.url());
  });
  await page.goto(variable("UNDERCROFT_URL"));
  return { browser, page, complaints };
}
