// The frame around the pages, and which page the address names.

import { caller, isSignedIn, session, signOut } from "./api.js";
import { fill, h } from "./dom.js";
import { enrolPage } from "./enrol.js";
import { Fleet } from "./fleet/model.js";
import { fleetPage } from "./fleet/page.js";
import { icon } from "./icons.js";
import { imagesPage } from "./images.js";
import { loginPage } from "./login.js";
import { nodePage } from "./node/page.js";
import { poll } from "./poll.js";
import { stacksPage } from "./stack/list.js";
import { stackPage } from "./stack/page.js";
import { applyTheme, switchTheme } from "./theme.js";
import { empty } from "./widgets.js";

/**
 * What a page is given. `#/nodes/n1?a=b` has the id `n1`. The signal tells when the page is left.
 * @typedef {{fleet: Fleet, id: string, query: URLSearchParams, signal: AbortSignal}} Visit
 */

/** @type {{tab: string, address: RegExp, page: (visit: Visit) => HTMLElement}[]} */
const ROUTES = [
  { tab: "Fleet", address: /^\/(?:fleet)?$/, page: fleetPage },
  { tab: "Fleet", address: /^\/nodes\/([^/]+)$/, page: nodePage },
  { tab: "Stacks", address: /^\/stacks$/, page: stacksPage },
  { tab: "Stacks", address: /^\/stacks\/([^/]+)$/, page: stackPage },
  { tab: "Images", address: /^\/images$/, page: imagesPage },
  { tab: "Enrol", address: /^\/enrol$/, page: enrolPage },
];
const TABS = [...new Set(ROUTES.map((route) => route.tab))];

/** @param {AbortSignal} signedIn */
function frame(signedIn) {
  const fleet = new Fleet();
  const tabs = TABS.map((tab) => h("a", { href: `#/${tab.toLowerCase()}` }, tab));
  const pulse = h("span", { class: "pulse", role: "status" });
  const main = h("main", { tabindex: -1 });
  let visit = new AbortController();

  function navigate() {
    visit.abort();
    visit = new AbortController();
    document.querySelector("dialog")?.close();
    const [, address = "", query] = /^#?([^?]*)(.*)$/s.exec(location.hash || "/") ?? [];
    const route = ROUTES.find((known) => known.address.test(address));
    const id = route?.address.exec(address)?.[1] ?? "";
    const signal = AbortSignal.any([signedIn, visit.signal]);
    document.title = `${route?.tab ?? "Not found"} · Undercroft`;
    for (const tab of tabs) tab.ariaCurrent = tab.text === route?.tab ? "page" : null;
    fill(
      main,
      route?.page({ fleet, id, query: new URLSearchParams(query), signal }) ??
        empty("There is no such page."),
    );
    main.scrollTop = 0;
    main.focus();
  }

  /** @param {string | null} problem */
  function showPulse(problem) {
    const text = problem ? "Not live: reconnecting" : "Live";
    if (pulse.textContent !== text) pulse.textContent = text;
    pulse.dataset.tone = problem ? "failed" : "active";
    pulse.title = problem ?? "";
  }

  const bar = h(
    "header",
    { class: "bar" },
    h(
      "a",
      { class: "brand", href: "#/fleet", "aria-label": "Undercroft" },
      h("img", { src: "logo.svg", alt: "" }),
      h("span", {}, "Undercroft"),
    ),
    h("nav", {}, tabs),
    pulse,
    h("span", { class: "caller muted", title: `The token ${caller().name}` }, caller().role),
    h("button", { class: "quiet", title: "Switch theme", onclick: switchTheme }, icon("theme")),
    h("button", { class: "quiet", title: "Sign out", onclick: signOut }, icon("leave")),
  );
  fill(document.body, bar, main, h("div", { class: "toasts", role: "status" }));
  addEventListener("hashchange", navigate, { signal: signedIn });
  addEventListener("keydown", jumpToSearch, { signal: signedIn });
  navigate();
  void poll(signedIn, () => fleet.refresh().then(() => 1), showPulse);
}

/** @param {KeyboardEvent} event */
function jumpToSearch(event) {
  const typing = event.target instanceof Element && event.target.closest("input, select, dialog");
  if (event.key !== "/" || typing || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const focus = () =>
    /** @type {HTMLInputElement | null} */ (document.querySelector("[type=search]"))?.select();
  if (document.querySelector("[type=search]")) return focus();
  addEventListener("hashchange", focus, { once: true });
  location.hash = "#/fleet";
}

let signedIn = new AbortController();

function start() {
  signedIn.abort();
  document.querySelector("dialog")?.close();
  signedIn = new AbortController();
  if (isSignedIn()) return frame(signedIn.signal);
  fill(document.body, loginPage());
  document.getElementById("token")?.focus();
}

applyTheme();
session.addEventListener("change", start);
start();
