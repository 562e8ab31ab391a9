// The only ways in which the page touches its document. Whatever a player typed goes in as text.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 */
export function byId(id) {
  return /** @type {T} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Sets an element's text, and spares the layout when it has not changed.
 * @param {string} id
 * @param {string | number} text
 */
export function write(id, text) {
  if (byId(id).textContent !== String(text)) byId(id).textContent = String(text);
}

/**
 * Adds a line to a list that keeps only its newest. The style sheet fades it out.
 * @param {string} id
 * @param {HTMLElement} line
 * @param {number} most
 */
export function log(id, line, most) {
  const list = byId(id);
  list.append(line);
  while (list.children.length > most) list.firstElementChild?.remove();
}

/**
 * Handles a form in the page, given its values by name and the button that was used.
 * @param {string} id
 * @param {(values: Record<string, string>, form: HTMLFormElement, button: HTMLElement | null) => void} handle
 */
export function onSubmit(id, handle) {
  const form = /** @type {HTMLFormElement} */ (byId(id));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form))), form, event.submitter);
  });
}
