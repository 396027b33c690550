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
 * Makes the children of `shown` like those of `wanted`, changing only what differs.
 * @param {Element} shown
 * @param {Element} wanted
 */
export function update(shown, wanted) {
  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  before.slice(after.length).forEach((extra) => extra.remove());
  after.forEach((next, index) => {
    const old = before[index];
    if (!old) shown.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old instanceof Element && next instanceof Element && old.tagName === next.tagName) {
      copyAttributes(/** @type {HTMLElement} */ (old), next);
      update(old, next);
    } else old.replaceWith(next);
  });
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
