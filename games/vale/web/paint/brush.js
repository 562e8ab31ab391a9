// Shapes, in metres with y down the screen.

/** @typedef {CanvasRenderingContext2D} Pen */

/** A number from 0 to 1 that is always the same for the same arguments. */
export function chance(/** @type {number} */ a, b = 0) {
  const wave = Math.sin((a % 9973) * 127.1 + b * 311.7) * 43758.5453;
  return wave - Math.floor(wave);
}

/** @type {(pen: Pen, colour: string, x: number, y: number, width: number, height?: number) => void} */
export function oval(pen, colour, x, y, width, height = width) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.ellipse(x, y, width, height, 0, 0, 2 * Math.PI);
  pen.fill();
}

/** @type {(pen: Pen, colour: string, x: number, y: number, width: number, height: number, radius?: number) => void} */
export function box(pen, colour, x, y, width, height, radius = 0.04) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.roundRect(x, y, width, height, radius);
  pen.fill();
}

/** @type {(pen: Pen, points: number[]) => void} */
function trace(pen, points) {
  pen.beginPath();
  for (let at = 0; at < points.length; at += 2) pen.lineTo(points[at], points[at + 1]);
}

/** @type {(pen: Pen, colour: string, ...points: number[]) => void} */
export function polygon(pen, colour, ...points) {
  trace(pen, points);
  pen.fillStyle = colour;
  pen.fill();
}

/** @type {(pen: Pen, colour: string, width: number, ...points: number[]) => void} */
export function line(pen, colour, width, ...points) {
  trace(pen, points);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: "round", lineJoin: "round" });
  pen.stroke();
}

export const shadow = (/** @type {Pen} */ pen, /** @type {number} */ width) => oval(pen, "#1c351a38", width * 0.15, 0.03, width, width * 0.4);

export const penOf = (/** @type {HTMLCanvasElement} */ canvas) => /** @type {Pen} */ (canvas.getContext("2d"));
