// Line icons, each one path on a grid of 16.

import { svg } from "./dom.js";

const PATHS = {
  search: "M11 11l3.5 3.5M12.5 7a5.5 5.5 0 1 1-11 0a5.5 5.5 0 0 1 11 0",
  tiles: "M2 3h5v4H2zM9 3h5v4H9zM2 9h5v4H2zM9 9h5v4H9z",
  map: "M3 3h1v1H3zM7.5 3h1v1h-1zM12 3h1v1h-1zM3 7.5h1v1H3zM7.5 7.5h1v1h-1zM12 7.5h1v1h-1zM3 12h1v1H3zM7.5 12h1v1h-1zM12 12h1v1h-1z",
  table: "M2 4h12M2 8h12M2 12h12",
  power: "M8 2v6M4.6 4.4a5.2 5.2 0 1 0 6.8 0",
  theme: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M8 2v12M10 3v10M12 4v8",
  leave: "M6 2.5H3v11h3M10.5 5l3 3-3 3M13.5 8H6.5",
  down: "M4.5 6.5L8 10l3.5-3.5",
  lock: "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5",
  check: "M3.5 8.5l3 3 6-7",
  alert: "M8 3.5v5.5M8 12.2v.1",
  clock: "M8 4v4.3l2.8 1.7",
  upload: "M8 10.5V2.5M5 5.5l3-3 3 3M2.5 10v3.5h11V10",
};

/** @param {keyof typeof PATHS} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
