// Draws the world from above, in metres, with north up.

/** @import { Body, Zone } from "/throng/index.js" */

const GOLD = "#ffd34d";
const EFFECT_MS = 600;
/** How many metres fit along the screen's shorter side. */
const METRES_SHOWN = 36;

const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
let size = [0, 0];
/** @type {{ x: number, y: number, event: any, since: number }[]} */
let effects = [];

/** @param {Zone} zone */
export function showZone(zone) {
  size = zone.size;
}

/** @type {(event: any, source: Body) => void} */
export function showEvent(event, { x, y }) {
  effects.push({ x, y, event, since: performance.now() });
}

/** @type {(x: number, y: number, radius: number, colour: string) => void} */
function disc(x, y, radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(x, -y, radius, 0, 2 * Math.PI);
  pen.fill();
}

/** @type {(x: number, y: number, text: string, colour: string) => void} */
function label(x, y, text, colour) {
  pen.save();
  pen.translate(x, -y);
  pen.scale(0.05, 0.05);
  Object.assign(pen, { fillStyle: colour, font: "bold 16px system-ui", textAlign: "center", textBaseline: "middle" });
  pen.fillText(text, 0, 0);
  pen.restore();
}

/** @type {(me: Body, others: Body[], now: number) => void} */
export function draw(me, others, now) {
  const [width, height] = [innerWidth, innerHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const scale = Math.min(width, height) / METRES_SHOWN;
  pen.reset();
  pen.setTransform(scale, 0, 0, scale, width / 2 - me.x * scale, height / 2 + me.y * scale);

  for (let x = 0; x < size[0]; x += 5) {
    for (let y = 0; y < size[1]; y += 5) {
      pen.fillStyle = (x + y) % 10 ? "#2c5a3c" : "#306242";
      pen.fillRect(x, -y - 5, 5, 5);
    }
  }
  const all = (/** @type {string} */ kind) => [...others, me].filter(({ fields }) => fields.kind === kind);
  for (const { x, y } of all("well")) {
    disc(x, y, 3, "#9aa7ad");
    disc(x, y, 2.4, "#3f8fd4");
    // A dot beside the player points the way.
    const way = Math.atan2(y - me.y, x - me.x);
    if (me.fields.load > 0) disc(me.x + 2.5 * Math.cos(way), me.y + 2.5 * Math.sin(way), 0.25, "#8fd0ff");
  }
  for (const { x, y } of all("coin")) disc(x, y, 0.35, GOLD);
  for (const { id, x, y, name, fields } of all("player")) {
    const radius = 0.7 + fields.load * 0.05;
    if (fields.load > 0) disc(x, y, radius + 0.15, GOLD);
    disc(x, y, radius, id === me.id ? "white" : `hsl(${(id * 137) % 360} 75% 70%)`);
    label(x, y, fields.load || "", "black");
    label(x, y + radius + 0.7, name, "white");
  }
  effects = effects.filter(({ since }) => now < since + EFFECT_MS);
  for (const { x, y, event, since } of effects) {
    const age = Math.max(now - since, 0) / EFFECT_MS;
    pen.globalAlpha = 1 - age;
    if (event.shoved) disc(x, y, 3 * Math.sqrt(age), "#ff8a65");
    else label(x, y + 2 + 2 * age, `+${event.banked}`, GOLD);
  }
}
