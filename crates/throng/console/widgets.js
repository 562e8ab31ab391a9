// The parts that several views use.

import { byId, h, render } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Member } from "./types.js" */
/** @typedef {Record<string, string>} Values */

const TOAST_MS = 6000;
const COLOURS = ["#5cc8ff", "#ffb347", "#ff7ac0", "#5ee6a8", "#b79bff", "#f4e35e", "#ff8a70", "#63e0e0", "#a5d66b", "#8fa4ff"];

/** @type {Map<number, number>} Each node's place among the colours. */
const seats = new Map();
let nextSeat = 0;

/** A node keeps its colour for life, and a newcomer takes the next that is free. */
export function shareColours(/** @type {Member[]} */ nodes) {
  for (const id of seats.keys()) if (!nodes.some((node) => node.id === id)) seats.delete(id);
  for (const { id } of nodes.filter((node) => !seats.has(node.id))) {
    const taken = new Set(seats.values());
    while (taken.size < COLOURS.length && taken.has(nextSeat % COLOURS.length)) nextSeat++;
    seats.set(id, nextSeat++ % COLOURS.length);
  }
}

export const colourOf = (/** @type {number} */ node) => COLOURS[seats.get(node) ?? -1] ?? "#8a90ad";

export const nodeName = (/** @type {number} */ id) => h("span.node", { style: `--colour: ${colourOf(id)}` }, `Node ${id}`);

/** @type {(text: string, tone?: "good" | "warn" | "bad" | "plain") => HTMLElement} */
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, {}, text);

export const standing = (/** @type {Member} */ node) =>
  node.figures ? badge(node.standing, node.standing === "active" ? "good" : "warn") : badge("silent", "bad");

/** @type {(share: number, colour: string) => HTMLElement} */
export const bar = (share, colour) =>
  h("span.bar", { style: `--colour: ${colour}; --share: ${Math.min(Math.max(share, 0), 1).toFixed(3)}` });

/** @type {(id: number, name: string) => HTMLElement} */
export const playerLink = (id, name) => h("a", { href: `#players/${id}` }, h("bdi", {}, name));

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => h("label", {}, h("span", {}, label), control);

/** @type {(name: string, options: (string | number)[][]) => HTMLElement} Each option is a value and its text. */
export const choice = (name, options) =>
  h("select", { name }, options.map(([value, text]) => h("option", { value, "data-key": value }, text)));

/** @type {(rows: Child[][]) => HTMLElement} */
export const facts = (rows) => h("dl", {}, rows.flatMap(([name, ...value]) => [h("dt", {}, name), h("dd", {}, value)]));

/**
 * On a narrow screen each row becomes a card, with the heads as its labels.
 * @param {string[]} heads
 * @param {[key: number, ...cells: (Child | Child[])[]][]} rows
 */
export function table(heads, rows) {
  const body = rows.map(([key, ...cells]) =>
    h("tr", { "data-key": key }, cells.map((cell, column) => h("td", { "data-head": heads[column] }, h("div", {}, cell)))),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, heads.map((head) => h("th", { scope: "col" }, head)))), h("tbody", {}, body));
}

/** @type {(text: string, tone?: "good" | "bad") => void} */
export function toast(text, tone = "good") {
  const line = h(`li.${tone}`, {}, text);
  byId("toasts").append(line);
  if (byId("toasts").children.length > 3) byId("toasts").firstElementChild?.remove();
  setTimeout(() => line.remove(), TOAST_MS);
}

export const causeOf = (/** @type {unknown} */ error) => {
  const { message } = /** @type {Error} */ (error);
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}`;
};

/**
 * Does something, and tells what it says of itself or why it failed.
 * @param {() => Promise<string | void>} deed
 */
export const attempt = (deed) =>
  deed().then(
    (text) => text && toast(text),
    (error) => toast(causeOf(error), "bad"),
  );

/**
 * A form that takes no second submission while the first is under way.
 * @param {string} className
 * @param {(values: Values, form: HTMLFormElement) => Promise<string | void>} deed
 * @param {...(Child | Child[])} children
 */
export function form(className, deed, ...children) {
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const element = /** @type {HTMLFormElement} */ (event.currentTarget);
    if (busyForms.has(element)) return;
    busyForms.add(element);
    await attempt(() => deed(/** @type {Values} */ (Object.fromEntries(new FormData(element))), element));
    busyForms.delete(element);
  };
  return h(`form.${className}`, { onsubmit }, ...children);
}

const busyForms = new WeakSet();

/**
 * Asks before doing something grave. If that fails, the dialog stays and says why.
 * @param {{ title: string, text: string, verb: string, fields?: HTMLElement[] }} question
 * @param {(values: Values) => Promise<string>} deed
 */
export function ask({ title, text, verb, fields = [] }, deed) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog")), problem = h("p.problem", { role: "alert" });
  const close = () => dialog.close();
  const confirmed = (/** @type {Values} */ values) =>
    deed(values).then(
      (outcome) => (close(), outcome),
      (error) => render(problem, causeOf(error)),
    );
  const buttons = h("div.row.end", {}, h("button", { type: "button", onclick: close }, "Cancel"), h("button.danger", {}, verb));
  dialog.replaceChildren(form("stack", confirmed, h("h2", { id: "dialog-title" }, title), h("p", {}, text), fields, problem, buttons));
  dialog.showModal();
}
