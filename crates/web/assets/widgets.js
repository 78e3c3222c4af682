// The small parts that several pages are made of.

import { h } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";

/** @import { Content } from "./dom.js" */

const MOST_ROWS = 500;

/** @param {string} tone One of the colours in theme.css. @param {string} text */
export const badge = (tone, text) => h("span", { class: "badge", "data-tone": tone }, text);

/** @param {string} title @param {Content} content @param {Content} [aside] Stands beside the title. */
export const card = (title, content, aside) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), aside), content);

/** @param {Content[]} content */
export const empty = (...content) => h("p", { class: "empty" }, ...content);

/** @param {string | null | undefined} text */
export const code = (text) => text && h("code", {}, text);

/** A message of the server's, in which backticks mark a command. @param {string} text */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? code(part) : part));

/** Leaves out what has no value. @param {[string, Content][]} pairs */
export function facts(pairs) {
  const rows = pairs
    .filter(([, value]) => value)
    .map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", { class: "facts" }, rows);
}

/** Shows the first rows of a long one, and counts the rest. @param {string[]} heads @param {Content[][]} rows */
export function table(heads, rows) {
  const head = h(
    "tr",
    {},
    heads.map((text) => h("th", { scope: "col" }, text)),
  );
  const rest = rows.length > MOST_ROWS && empty(`and ${number(rows.length - MOST_ROWS)} more`);
  const body = rows.slice(0, MOST_ROWS).map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)), rest);
}

/** A bar of shares. @param {[tone: string, count: number][]} shares */
export function shareBar(shares) {
  const parts = shares
    .filter(([, count]) => count)
    .map(([tone, count]) => h("i", { "data-tone": tone, "--share": count }));
  return h("div", { class: "shares", "aria-hidden": "true" }, parts);
}

/** A line that says why a page could not be read, while that lasts. */
export function problemLine() {
  const element = h("p", { class: "problem", role: "alert", hidden: true });
  /** @param {string | null} problem */
  function show(problem) {
    element.hidden = !problem;
    element.textContent = problem;
  }
  return { element, show };
}

/** A button that drops a list of buttons. @param {string} label @param {Content} items */
export function menu(label, items) {
  const list = h("div", { class: "menu", popover: "auto" }, items);
  // Before the item acts, so that a dialog which it opens gives the focus back to the button.
  list.addEventListener("click", () => list.hidePopover(), { capture: true });
  const button = h("button", { "aria-haspopup": "true" }, label, icon("down"));
  button.popoverTargetElement = list;
  list.addEventListener("beforetoggle", () => {
    const { left, top, bottom } = button.getBoundingClientRect();
    const upwards = top > innerHeight / 2;
    list.style.inset = upwards ? `auto auto ${innerHeight - top + 6}px` : `${bottom + 6}px auto auto`;
    list.style.left = `min(${left}px, 100% - 15rem)`;
  });
  /** @param {KeyboardEvent} event */
  function step(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    list.showPopover();
    const buttons = [...list.querySelectorAll("button")];
    const at = buttons.findIndex((item) => item === document.activeElement);
    buttons.at((at < 0 ? Math.min(by, 0) : at + by) % buttons.length)?.focus();
  }
  return h("span", { onkeydown: step }, button, list);
}

/** Opens a modal dialog, which is gone once it is closed. @param {string} title @param {Content[]} content */
export function openDialog(title, ...content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), ...content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Says in passing that something went well. @param {string} text */
export function toast(text) {
  const line = h("p", {}, icon("check"), text);
  document.querySelector(".toasts")?.append(line);
  setTimeout(() => line.remove(), 5000);
}
