// The live map: it draws an instance, and is panned, zoomed and chosen from by pointer or keyboard.

import { Camera } from "./camera.js";
import { paintGround, shardAt } from "./ground.js";
import { colourOf } from "./widgets.js";

/** @import { Chart, Dot, Sketch } from "./types.js" */

const GLIDE_MS = 500;
/** A player who has gone further than this between two looks has leapt. */
const GLIDE_METRES_MAX = 30;
/** Everyone is named while each has this much of the screen. */
const NAME_SQUARE_PX = 220;
const GRASP_PX = 8;
const DRAG_PX = 5;
/** @type {Record<string, number[]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
/** @type {Record<string, number>} */
const ZOOMS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 };

const penOf = (/** @type {HTMLCanvasElement} */ canvas) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

export class LiveMap {
  camera = new Camera();
  /** @type {number[] | undefined} The place that was chosen, in metres. */
  place;
  /** @type {Dot | undefined} The player who was there. */
  chosenPlayer;
  /** @type {number | undefined} The player to mark. */
  followed;
  /** @type {number[] | undefined} Where the demo's crowd was sent. */
  rally;
  #canvas;
  #onChoice;
  #ground = document.createElement("canvas");
  /** @type {{ chart: Chart, sketch: Sketch } | undefined} */
  #shown;
  /** @type {Map<number, Dot>} Where each player was at the look before. */
  #before = new Map();
  #shownAt = 0;
  /** @type {ReturnType<typeof paintGround> | null} Null while the ground needs painting. */
  #labels = null;
  /** @type {number | undefined} */
  #hovered;
  #isDue = false;
  #isStill = matchMedia("(prefers-reduced-motion: reduce)");

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => void} onChoice
   */
  constructor(canvas, onChoice) {
    this.#canvas = canvas;
    this.#onChoice = onChoice;
    new ResizeObserver(() => this.#repaint()).observe(canvas);
    canvas.addEventListener("keydown", (event) => this.#press(event));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 300, 0.3)), this.camera.toZone(event.offsetX, event.offsetY));
    });
    this.#followPointer();
  }

  /** The cell at the chosen place. It names the shard that is there, even once the borders have moved. */
  get cell() {
    if (!this.#shown || !this.place) return undefined;
    const { tile, columns, cells } = this.#shown.chart, [column, row] = this.place.map((along) => Math.floor(along / tile));
    return cells[row * columns + column];
  }

  get shard() {
    const { cell } = this;
    return this.#shown && cell !== undefined ? shardAt(this.#shown.sketch.shards, cell) : undefined;
  }

  /**
   * @param {Chart} chart
   * @param {Sketch} sketch
   */
  show(chart, sketch) {
    if (sketch.instance !== this.#shown?.sketch.instance) {
      this.camera.fit(chart.size);
      this.#shown = this.place = this.chosenPlayer = undefined;
    }
    this.#before = new Map(this.#shown?.sketch.players.map((dot) => [dot[0], dot]));
    this.#shown = { chart, sketch };
    this.#shownAt = performance.now();
    this.#repaint();
  }

  /** @type {(factor: number, about?: number[]) => void} */
  zoomBy(factor, about = this.place) {
    this.camera.zoomBy(factor, about);
    // A finger scrolls the page until there is something to pan.
    this.#canvas.style.touchAction = this.camera.zoom > 1 ? "none" : "";
    this.#repaint();
  }

  /** @type {(place: number[], player?: Dot) => void} */
  #choose(place, player) {
    this.place = place.map((along, axis) => Math.min(Math.max(along, 0), this.camera.size[axis] - 0.01));
    this.chosenPlayer = player;
    this.#repaint();
    this.#onChoice();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key } = event, tile = this.#shown?.chart.tile ?? 0;
    if (event.ctrlKey || event.metaKey || event.altKey || !(key in ARROWS || key in ZOOMS)) return;
    event.preventDefault();
    if (key in ZOOMS) return this.zoomBy(ZOOMS[key]);
    const place = this.place?.map((along, axis) => along + ARROWS[key][axis] * tile) ?? this.camera.centre;
    this.camera.lookAt(place);
    this.#choose(place);
  }

  #followPointer() {
    const canvas = this.#canvas, { camera } = this;
    /** @type {{ left: number, top: number, place: number[], isDrag: boolean } | null} */
    let grip = null;
    canvas.addEventListener("pointerdown", ({ offsetX, offsetY, pointerId }) => {
      canvas.setPointerCapture(pointerId);
      grip = { left: offsetX, top: offsetY, place: camera.toZone(offsetX, offsetY), isDrag: false };
    });
    canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
      this.#hovered = this.#playerAt(offsetX, offsetY)?.[0];
      if (!grip || !(grip.isDrag ||= Math.hypot(offsetX - grip.left, offsetY - grip.top) > DRAG_PX)) return this.#redraw();
      const held = grip.place, under = camera.toZone(offsetX, offsetY);
      camera.lookAt(camera.centre.map((along, axis) => along + held[axis] - under[axis]));
      this.#repaint();
    });
    canvas.addEventListener("pointerup", ({ offsetX, offsetY }) => {
      if (grip && !grip.isDrag) this.#choose(grip.place, this.#playerAt(offsetX, offsetY));
      grip = null;
    });
    canvas.addEventListener("pointercancel", () => (grip = null));
  }

  /** @type {(left: number, top: number) => Dot | undefined} */
  #playerAt(left, top) {
    let [nearest, least] = [/** @type {Dot | undefined} */ (undefined), GRASP_PX];
    for (const dot of this.#shown?.sketch.players ?? []) {
      const [x, y] = this.#onScreen(dot), distance = Math.hypot(x - left, y - top);
      if (distance < least) [nearest, least] = [dot, distance];
    }
    return nearest;
  }

  get #progress() {
    return this.#isStill.matches ? 1 : Math.min((performance.now() - this.#shownAt) / GLIDE_MS, 1);
  }

  #onScreen(/** @type {Dot} */ [id, x, y], progress = this.#progress) {
    const [, fromX = x, fromY = y] = this.#before.get(id) ?? [];
    const left = Math.hypot(x - fromX, y - fromY) > GLIDE_METRES_MAX ? 0 : 1 - progress;
    return this.camera.toScreen(x + (fromX - x) * left, y + (fromY - y) * left);
  }

  #repaint() {
    this.#labels = null;
    this.#redraw();
  }

  #redraw() {
    if (!this.#isDue) requestAnimationFrame(() => this.#draw());
    this.#isDue = true;
  }

  #draw() {
    this.#isDue = false;
    const { clientWidth: width, clientHeight: height } = this.#canvas, { camera } = this, pen = penOf(this.#canvas);
    if (!this.#shown || width === 0) return;
    const { chart, sketch } = this.#shown, progress = this.#progress;
    if (!this.#labels) {
      Object.assign(camera, { width, height });
      for (const canvas of [this.#canvas, this.#ground]) {
        Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
        penOf(canvas).scale(devicePixelRatio, devicePixelRatio);
      }
      this.#labels = paintGround(penOf(this.#ground), camera, chart, sketch.shards, this.shard);
    }
    pen.clearRect(0, 0, width, height);
    pen.drawImage(this.#ground, 0, 0, width, height);
    pen.fillStyle = "rgb(200 206 235 / 0.4)";
    for (const [left, top] of sketch.others.map(([x, y]) => camera.toScreen(x, y))) pen.fillRect(left - 1, top - 1, 2, 2);

    const dots = sketch.players.map((dot) => ({ dot, at: this.#onScreen(dot, progress) }));
    const radius = dots.length > 600 ? 1.8 : 2.8;
    for (const [size, alpha] of [[radius * 2.4, 0.16], [radius, 1]]) {
      pen.globalAlpha = alpha;
      for (const { dot, at } of dots) circle(Object.assign(pen, { fillStyle: colourOf(dot[4]) }), at, size).fill();
    }
    if (this.rally) for (const size of [9, 20]) ring(pen, camera.toScreen(this.rally[0], this.rally[1]), size);
    if (this.#labels.length > 1) for (const { owner, at } of this.#labels) tag(pen, at, `Node ${owner}`, colourOf(owner));
    for (const { dot, at } of dots) {
      const isMarked = [this.followed, this.#hovered, this.chosenPlayer?.[0]].includes(dot[0]);
      if (isMarked) ring(pen, at, 7);
      if (isMarked || dots.length * NAME_SQUARE_PX ** 2 <= width * height) tag(pen, [at[0], at[1] - 18], dot[3], "#e9ebf7");
    }
    if (progress < 1) this.#redraw();
  }
}

/** @type {(pen: CanvasRenderingContext2D, at: number[], radius: number) => CanvasRenderingContext2D} */
function circle(pen, [left, top], radius) {
  pen.beginPath();
  pen.arc(left, top, radius, 0, 2 * Math.PI);
  return pen;
}

/** @type {(pen: CanvasRenderingContext2D, at: number[], radius: number) => void} */
const ring = (pen, at, radius) => circle(Object.assign(pen, { strokeStyle: "#fff", lineWidth: 1.5 }), at, radius).stroke();

/** @type {(pen: CanvasRenderingContext2D, at: number[], text: string, colour: string) => void} */
function tag(pen, [left, top], text, colour) {
  Object.assign(pen, { font: `600 11px ${getComputedStyle(document.body).fontFamily}`, textAlign: "center", textBaseline: "middle" });
  const width = pen.measureText(text).width + 12;
  pen.beginPath();
  pen.roundRect(left - width / 2, top - 9, width, 18, 9);
  Object.assign(pen, { fillStyle: "rgb(9 11 20 / 0.85)" }).fill();
  Object.assign(pen, { fillStyle: colour }).fillText(text, left, top + 0.5);
}
