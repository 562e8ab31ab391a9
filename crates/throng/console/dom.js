// The only ways in which the console touches its document. Whatever anyone typed goes in as text.

/** @typedef {Node | string | number | null | undefined | false} Child */

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = /** @type {const} */ (["onclick", "onsubmit"]);

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 */
export const byId = (id) => /** @type {T} */ (document.getElementById(id));

/** @param {(Child | Child[])[]} children */
const nodes = (children) =>
  children
    .flat()
    .filter((child) => child !== null && child !== undefined && child !== false)
    .map((child) => (child instanceof Node ? child : new Text(String(child))));

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {string} value
 */
function set(element, name, value) {
  // The page's policy forbids the attribute, but not the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Makes an element.
 * @param {string} selector A tag and its classes, as in `p.hint`.
 * @param {Record<string, unknown>} [attributes] Those that are functions are handlers, and false ones are left out.
 * @param {...(Child | Child[])} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const element = /** @type {HTMLElement} */ (made);
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value !== undefined) set(element, name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes an element's children like these, and keeps those that it can. So a refresh takes neither the focus, nor a
 * click, nor what was typed. One whose `data-key` differs is another thing, and is replaced.
 * @param {HTMLElement} parent
 * @param {...(Child | Child[])} children
 */
export function render(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old instanceof Text && fresh instanceof Text) old.data !== fresh.data && (old.data = fresh.data);
    else if (old.nodeName !== fresh.nodeName || element(old).dataset.key !== element(fresh).dataset.key) old.replaceWith(fresh);
    else update(element(old), element(fresh));
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

const element = (/** @type {Node} */ node) => /** @type {HTMLElement} */ (node);

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function update(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
  for (const name of HANDLERS) if (old[name] !== fresh[name]) Object.assign(old, { [name]: fresh[name] });
  render(old, [...fresh.childNodes]);
}
