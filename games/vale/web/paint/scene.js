// Draws a frame: the ground, everything on it from north to south, the evening's light, and then words.

import { centreOf, distance } from "../land.js";
import { box, penOf } from "./brush.js";
import { FIGURES, house } from "./figures.js";
import { Ground, TILE } from "./ground.js";

/** @import { Land, Place, Plot, Thing, View } from "../types.js" */

const DAY_SECONDS = 600;
const ROOFS = ["#b5533c", "#5d7391", "#c79a4b", "#8c5a45"];
const WORDS_MS = 5000;
const GAIN_MS = 1200;

export class Scene {
  #canvas;
  #pen;
  #ground;
  /** Device pixels to the metre, and to the CSS pixel. */
  #scale = 1;
  #ratio = 1;
  /** @type {Place} */
  #centre = { x: 0, y: 0 };
  /** @type {Map<number, Place>} Where each thing was on the last frame. */
  #places = new Map();
  /** @type {Map<string, { text: string, at: number }>} By name. */
  #speech = new Map();
  /** @type {{ text: string, at: number }[]} */
  #gains = [];

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Land} land
   */
  constructor(canvas, land) {
    this.#canvas = canvas;
    this.#pen = penOf(canvas);
    this.#ground = new Ground(land);
  }

  /** @type {(name: string, text: string) => void} */
  speak(name, text) {
    this.#speech.set(name, { text: text.length > 48 ? `${text.slice(0, 47)}…` : text, at: performance.now() });
  }

  /** Floats some words up from the player. */
  gain(/** @type {string} */ text) {
    this.#gains.push({ text, at: Math.max(performance.now(), (this.#gains.at(-1)?.at ?? 0) + GAIN_MS / 3) });
  }

  /** The place under a point of the window. */
  placeAt(/** @type {{ clientX: number, clientY: number }} */ { clientX, clientY }) {
    const metres = this.#ratio / this.#scale;
    return { x: this.#centre.x + (clientX - innerWidth / 2) * metres, y: this.#centre.y - (clientY - innerHeight / 2) * metres };
  }

  /** @param {Place} place */
  #pixel({ x, y }) {
    const { width, height } = this.#canvas;
    return [width / 2 + (x - this.#centre.x) * this.#scale, height / 2 - (y - this.#centre.y) * this.#scale];
  }

  /** Puts the origin at a place, with metres for units. */
  #standAt(/** @type {Place} */ place) {
    const [x, y] = this.#pixel(place);
    this.#pen.setTransform(this.#scale, 0, 0, this.#scale, x, y);
  }

  /**
   * @param {View} view
   * @param {{ plot: Plot, kind: string } | null} plan What the player is about to build, and where.
   */
  draw(view, plan) {
    const [canvas, pen, { land }] = [this.#canvas, this.#pen, this.#ground], now = performance.now();
    this.#ratio = Math.min(devicePixelRatio, 2);
    const [width, height] = [innerWidth, innerHeight].map((side) => Math.round(side * this.#ratio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    // So that the corners stay within what the server sends.
    this.#scale = Math.round(Math.max(26, Math.hypot(innerWidth, innerHeight) / 46) * this.#ratio);
    this.#centre = view.me;
    const [across, up] = [width, height].map((side) => side / 2 / this.#scale);
    this.#lay(across, up);

    const isShown = (/** @type {Place} */ { x, y }) => Math.abs(x - view.me.x) < across + 2 && Math.abs(y - view.me.y + 1) < up + 3;
    const things = [view.me, ...view.bodies].filter(isShown);
    const figures = things.map((thing) => ({ depth: thing.fields.kind === "field" ? 1e6 : thing.y, paint: () => this.#figure(thing, view) }));
    const houses = land.houses.map(([west, south, east, north], number) => ({
      depth: south,
      paint: () => (this.#standAt({ x: (west + east) / 2, y: south }), house(pen, east - west, north - south + 0.6, ROOFS[number % ROOFS.length])),
    }));
    for (const { paint } of [...figures, ...houses].sort((a, b) => b.depth - a.depth)) paint();
    this.#places = new Map(things.map(({ id, x, y }) => [id, { x, y }]));

    if (plan) this.#plan(view, centreOf(land, plan.plot), plan.kind);
    this.#light(things, view.clock);
    this.#words(things, view.me, now);
  }

  /** @type {(across: number, up: number) => void} */
  #lay(across, up) {
    const { x, y } = this.#centre, first = (/** @type {number} */ edge) => Math.floor(edge / TILE) * TILE;
    this.#pen.resetTransform();
    for (let west = first(x - across); west < x + across; west += TILE) {
      for (let south = first(y - up); south < y + up; south += TILE) {
        const [left, top] = this.#pixel({ x: west, y: south + TILE }).map((at) => Math.floor(at + 1e-3));
        this.#pen.drawImage(this.#ground.tile(west, south, this.#scale), left, top);
      }
    }
  }

  /** @type {(thing: Thing, view: View) => void} */
  #figure(thing, { me, clock }) {
    const { id, fields } = thing, isWalking = distance(this.#places.get(id) ?? thing, thing) > 0.005;
    const ripeness = Math.min(Math.max(1 - (fields.ripe_at - clock) / this.#ground.land.ripening, 0), 1);
    const hidesMe = fields.kind === "tree" && distance(me, { x: thing.x, y: thing.y + 1.3 }) < 1.3;
    this.#standAt(thing);
    this.#pen.globalAlpha = hidesMe ? 0.55 : 1;
    FIGURES[fields.kind](this.#pen, { id, fields, time: performance.now() / 1000, isWalking, ripeness });
    this.#pen.globalAlpha = 1;
  }

  /** @type {(view: View, place: Place, kind: string) => void} */
  #plan({ me }, place, kind) {
    const { plot, earshot } = this.#ground.land;
    this.#standAt(place);
    box(this.#pen, distance(me, place) <= earshot ? "#ffffff66" : "#d0402866", -plot / 2, -plot / 2, plot, plot, 0.25);
    this.#pen.globalAlpha = 0.6;
    FIGURES[kind]?.(this.#pen, { id: 0, fields: { ...me.fields, builder: me.id }, time: 0, isWalking: false, ripeness: 0 });
    this.#pen.globalAlpha = 1;
  }

  /** @type {(things: Thing[], clock: number) => void} */
  #light(things, clock) {
    const pen = this.#pen, dusk = Math.max(Math.cos((clock / DAY_SECONDS) * 2 * Math.PI) * 3 - 2, 0);
    if (dusk === 0) return;
    pen.resetTransform();
    box(pen, `rgb(14 30 96 / ${dusk * 0.3})`, 0, 0, this.#canvas.width, this.#canvas.height);
    const glow = pen.createRadialGradient(0, 0, 0, 0, 0, 4.5);
    glow.addColorStop(0, `rgb(255 190 90 / ${dusk * 0.5})`);
    glow.addColorStop(1, "rgb(255 190 90 / 0)");
    pen.fillStyle = glow;
    for (const thing of things.filter(({ fields }) => fields.kind === "campfire" || fields.kind === "cottage")) {
      this.#standAt(thing);
      pen.fillRect(-4.5, -4.5, 9, 9);
    }
  }

  /** @type {(things: Thing[], me: Thing, now: number) => void} */
  #words(things, me, now) {
    const pen = this.#pen;
    /** @type {(text: string, place: Place, height: number, ink: string, edge?: string) => void} */
    const write = (text, { x, y }, height, ink, edge = "#23301ecc") => {
      const [left, top] = this.#pixel({ x, y: y + height });
      pen.setTransform(this.#ratio, 0, 0, this.#ratio, left, top);
      Object.assign(pen, { font: "600 12px system-ui, sans-serif", textAlign: "center", lineJoin: "round", lineWidth: 3.5, strokeStyle: edge, fillStyle: ink });
      pen.strokeText(text, 0, 0);
      pen.fillText(text, 0, 0);
    };
    for (const [name, { at }] of this.#speech) if (now > at + WORDS_MS) this.#speech.delete(name);
    for (const thing of things) {
      const { kind, stock, ware, price } = thing.fields, said = kind === "settler" && this.#speech.get(thing.name);
      if (thing.name) write(thing.name, thing, 1.85, kind === "settler" ? "#fff" : "#ffe79a");
      if (kind === "stall") write(stock ? `${ware}: ${price}` : "sold out", thing, 2.25, "#ffe79a");
      if (said) write(said.text, thing, 2.45, "#3d2f22", "#fffdf6");
    }
    this.#gains = this.#gains.filter(({ at }) => now < at + GAIN_MS);
    for (const { text, at } of this.#gains) if (now >= at) write(text, me, 2.4 + (1.5 * (now - at)) / GAIN_MS, "#d9ffb0");
  }
}
