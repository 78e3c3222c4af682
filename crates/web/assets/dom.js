// Builds elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/**
 * Attributes, but a function under `onEVENT` is a listener and `--name` is a custom CSS property.
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>} Props
 */

/** @param {Content[]} content */
function nodesOf(content) {
  const leaves = content.flat(2).filter((leaf) => leaf || leaf === 0);
  return leaves.map((leaf) => (leaf instanceof Node ? leaf : String(leaf)));
}

/** @template {HTMLElement | SVGElement} E @param {E} element @param {Props} props @param {Content[]} content */
function build(element, props, content) {
  for (const [name, value] of Object.entries(props)) {
    if (value === false || value === null || value === undefined) continue;
    if (typeof value === "function")
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(content));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Props} props @param {Content[]} content */
export function h(tag, props = {}, ...content) {
  return build(document.createElement(tag), props, content);
}

/** @template {keyof SVGElementTagNameMap} T @param {T} tag @param {Props} props @param {Content[]} content */
export function svg(tag, props = {}, ...content) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), props, content);
}

/**
 * Replaces an element's content. The focus passes to the new element that has the same `data-key`.
 * @param {Element} parent @param {Content[]} content
 */
export function fill(parent, ...content) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  parent.replaceChildren(...nodesOf(content));
  const heir = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * A part of a live page. It is drawn again only when its data differs, so that selected text and scrolling last.
 * @template T @param {(data: T) => Content} draw @param {Props} props
 */
export function region(draw, props = {}) {
  const element = h("div", props);
  /** @type {string | null} */
  let drawn = null;
  /** @param {T} data */
  function show(data) {
    const text = JSON.stringify(data);
    if (text !== drawn) fill(element, draw(data));
    drawn = text;
  }
  return { element, show };
}

/**
 * Gives `parent` these children, and leaves alone those that it has already.
 * @param {Element} parent @param {Element[]} children
 */
export function reconcile(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
