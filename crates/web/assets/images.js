// The images that nodes can be given.

import { call } from "./api.js";
import { h, region } from "./dom.js";
import { bytes, date } from "./format.js";
import { poll } from "./poll.js";
import { code, empty, problemLine, table } from "./widgets.js";

/** @import { Visit } from "./main.js" */
/**
 * @typedef {object} Image
 * @property {string} name
 * @property {string} digest
 * @property {string} format
 * @property {number} bytes
 * @property {number} stored_bytes
 * @property {{kind: string}} table
 * @property {string} created_at
 */

/** @param {Visit} visit */
export function imagesPage({ signal }) {
  const [problem, list] = [problemLine(), region(draw, { class: "card" })];
  async function read() {
    list.show(await call("api/v1/images"));
    return 5;
  }
  void poll(signal, read, problem.show);
  const hint = h("p", { class: "muted" }, "Add one with ", code("undercroft image import NAME FILE"), ".");
  return h(
    "div",
    { class: "page" },
    h("div", { class: "title" }, h("h1", {}, "Images"), hint),
    problem.element,
    list.element,
  );
}

/** @param {{images: Image[]}} answer */
function draw({ images }) {
  if (!images.length) return empty("There is no image yet.");
  return table(
    ["Name", "Imported from", "Partitions", "As a disk", "Stored", "Digest", "Added"],
    images.map((image) => [
      h("b", {}, image.name),
      image.format,
      image.table.kind === "none" ? "none" : image.table.kind.toUpperCase(),
      bytes(image.bytes),
      bytes(image.stored_bytes),
      h("code", { title: image.digest }, image.digest.slice(0, 12)),
      date(image.created_at),
    ]),
  );
}
