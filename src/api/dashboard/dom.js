// Building elements, and bringing the page up to date without disturbing focus or selection.
// Strings only ever become text nodes or attribute values, so no name can become markup.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */
/** @typedef {Record<string, string | number | null | undefined | false>} Attributes */

const SVG_TAGS = ["svg", "path"];

/**
 * An element. Attributes that start with `--` are CSS properties.
 * @param {string} tag with any classes, as in `div.card`
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {HTMLElement | SVGElement}
 */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG_TAGS.includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [key, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (key.startsWith("--")) element.style.setProperty(key, String(value));
    else element.setAttribute(key, String(value));
  }
  for (const child of children.flat(2)) {
    if (isPresent(child)) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/** @param {unknown} value */
function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

/**
 * Makes the children of `shown` like those of `wanted`, changing only what differs. A child with a
 * `data-key` stays the same element while others come and go, and so keeps the focus.
 * @param {Element} shown
 * @param {Element} wanted
 */
export function update(shown, wanted) {
  const [before, after] = [byKey(shown), byKey(wanted)];
  before.forEach((old, key) => after.has(key) || old.remove());
  const focused = document.activeElement;
  let next = shown.firstChild;
  for (const [key, fresh] of after) {
    const child = merge(before.get(key), fresh);
    if (next && next === before.get(key)) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
  // An element that is moved loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * Children with no key, or with the same one, are told apart by their order.
 * @param {Element} parent
 * @returns {Map<string, ChildNode>}
 */
function byKey(parent) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map([...parent.childNodes].map((child) => {
    const key = (child instanceof Element && child.getAttribute("data-key")) || "";
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return [`${seen.get(key)} ${key}`, child];
  }));
}

/**
 * The node that then stands in the place of `old`.
 * @param {ChildNode | undefined} old
 * @param {ChildNode} fresh
 */
function merge(old, fresh) {
  if (old?.isEqualNode(fresh)) return old;
  if (old instanceof Element && fresh instanceof Element && old.tagName === fresh.tagName) {
    copyAttributes(/** @type {HTMLElement} */ (old), fresh);
    update(old, fresh);
    return old;
  }
  old?.replaceWith(fresh);
  return fresh;
}

/**
 * @param {HTMLElement} old
 * @param {Element} next
 */
function copyAttributes(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, and allows the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}
