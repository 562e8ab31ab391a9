// Small helpers for the page's elements.

import { penOf } from "./paint/brush.js";

/** @returns {any} */
export const $ = (/** @type {string} */ id) => document.getElementById(id);

/**
 * Strings among the children stay text.
 * @param {string} tag
 * @param {object} properties
 * @param {(Node | string)[]} children
 * @returns {any}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * A small picture.
 * @param {(pen: CanvasRenderingContext2D) => void} paint
 * @param {number} metres How much it shows across.
 * @param {number} foot How far down it the origin is.
 */
export function icon(paint, metres = 1, foot = 0.5) {
  const side = 96, canvas = make("canvas", { className: "icon", width: side, height: side }), pen = penOf(canvas);
  pen.setTransform(side / metres, 0, 0, side / metres, side / 2, side * foot);
  paint(pen);
  return canvas;
}

/** Has a form do this in place of loading a page. */
export function onSubmit(/** @type {string} */ id, /** @type {(event: SubmitEvent) => void} */ act) {
  $(id).onsubmit = (/** @type {SubmitEvent} */ event) => (event.preventDefault(), act(event));
}

const LINES_MAX = 6;
const LINE_MS = 12_000;

/** Adds a line to the news. */
export function report(/** @type {string} */ text, className = "") {
  const line = make("li", { className }, text);
  $("feed").append(line);
  if ($("feed").children.length > LINES_MAX) $("feed").firstChild.remove();
  setTimeout(() => line.remove(), LINE_MS);
}
