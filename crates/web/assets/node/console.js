// What the serial console showed during the last deploy.

import { isReader } from "../api.js";
import { h } from "../dom.js";
import { card, empty } from "../widgets.js";

/** A terminal's escape sequences, and every control character but the line feed and the tab. */
// eslint-disable-next-line no-control-regex
const CONTROLS = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]|[^\P{Cc}\n\t]/gu;

export function consoleCard() {
  const screen = h("pre", { class: "console", tabindex: 0, hidden: true });
  const absent = empty(
    isReader()
      ? "The console needs the role operator."
      : "Nothing is recorded. A deploy records the console of a node that has IPMI.",
  );
  /** @param {string | undefined} log */
  function show(log = "") {
    const text = log.replace(CONTROLS, "");
    if (text === screen.textContent) return;
    const following = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 8;
    screen.textContent = text;
    [screen.hidden, absent.hidden] = [!text, Boolean(text)];
    if (following) screen.scrollTop = screen.scrollHeight;
  }
  return { element: card("Console", [screen, absent]), show };
}
