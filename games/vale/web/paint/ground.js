// The ground, which never changes, and so is painted once in tiles.

import { box, chance, line, oval, penOf } from "./brush.js";

/** @import { Pen } from "./brush.js" */
/** @import { Land } from "../types.js" */

export const TILE = 16;
const TILES_KEPT = 48;

export class Ground {
  /** @type {Map<string, HTMLCanvasElement>} */
  #tiles = new Map();

  /** @param {Land} land */
  constructor(land) {
    this.land = land;
  }

  /**
   * The tile whose south-west corner is here.
   * @param {number} west
   * @param {number} south
   * @param {number} scale Pixels to the metre.
   */
  tile(west, south, scale) {
    const key = `${west} ${south} ${scale}`;
    let tile = this.#tiles.get(key);
    if (!tile) {
      tile = Object.assign(document.createElement("canvas"), { width: TILE * scale, height: TILE * scale });
      const pen = penOf(tile);
      pen.setTransform(scale, 0, 0, scale, -west * scale, (south + TILE) * scale);
      this.#meadow(pen, west, south);
      this.#village(pen);
      this.#water(pen);
    }
    // The one that was used longest ago comes first.
    this.#tiles.delete(key);
    this.#tiles.set(key, tile);
    if (this.#tiles.size > TILES_KEPT) this.#tiles.delete([...this.#tiles.keys()][0]);
    return tile;
  }

  /** @type {(pen: Pen, west: number, south: number) => void} */
  #meadow(pen, west, south) {
    box(pen, "#8fbd63", west - 1, -south - TILE - 1, TILE + 2, TILE + 2);
    /** @type {(step: number, paint: (x: number, y: number, roll: number) => void) => void} */
    const scatter = (step, paint) => {
      for (let x = west - 2 * step; x < west + TILE + step; x += step) {
        for (let y = south - 2 * step; y < south + TILE + step; y += step) {
          paint(x + chance(x, y) * step, -y - chance(y, x + 1) * step, chance(x + 3, y + step));
        }
      }
    };
    scatter(4, (x, y, roll) => oval(pen, roll < 0.5 ? "#a9cf6e30" : "#5f9c5226", x, y, 2 + roll * 2, 1.4 + roll));
    scatter(1, (x, y, roll) => {
      if (roll < 0.25) line(pen, "#6ea24f", 0.05, x - 0.12, y - 0.17, x - 0.03, y, x, y - 0.24, x + 0.03, y, x + 0.14, y - 0.15);
      else if (roll > 0.94) {
        oval(pen, ["#fffaf0", "#f6d757", "#e9a3c4"][Math.floor(roll * 1000) % 3], x, y, 0.09);
        oval(pen, "#e09a2c", x, y, 0.035);
      }
    });
  }

  /** @param {Pen} pen */
  #village(pen) {
    const { x, y, radius } = this.land.green;
    for (const [colour, margin] of /** @type {const} */ ([["#b4bd74", 0.25], ["#d9c592", 0]])) {
      oval(pen, colour, x, -y, radius - 2.5 + margin, radius - 3 + margin);
      for (const [east, north] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
        for (let far = 4; far < 30; far += 0.4) {
          const bend = Math.sin(far / 4) * Math.min(far / 14, 1.4);
          oval(pen, colour, x + east * far + north * bend, -y - north * far - east * bend, 1.15 - far / 32 + margin);
        }
      }
    }
    for (let ring = 0.7; ring < 4; ring += 0.62) {
      for (let stones = Math.floor(ring * 9), at = 0; at < stones; at++) {
        const turn = (at / stones) * 2 * Math.PI + ring;
        oval(pen, chance(at, ring) < 0.5 ? "#c7b78f" : "#e4d5ab", x + Math.cos(turn) * ring, -y + Math.sin(turn) * ring * 0.9, 0.28, 0.22);
      }
    }
  }

  /** @param {Pen} pen */
  #water(pen) {
    const shores = /** @type {const} */ ([["#dccb98", 1], ["#8fd0d2", 0.3], ["#62b3c8", -0.4], ["#52a2c0", -2]]);
    for (const [west, south, east, north] of this.land.ponds) {
      const [width, height] = [east - west, north - south];
      for (const [colour, out] of shores) box(pen, colour, west - out, -north - out, width + 2 * out, height + 2 * out, 2.2 + out / 3);
      for (let at = 0; at < 22; at++) {
        const [x, y] = [west + 1 + chance(at, west) * (width - 2), 1 - north + chance(at, south) * (height - 2)];
        if (at % 3) line(pen, "#ffffff55", 0.06, x - 0.3, y, x + 0.3, y);
        else oval(pen, "#4f9e5c", x, y, 0.34, 0.24);
      }
    }
    const [width, height] = this.land.size;
    Object.assign(pen, { strokeStyle: "#2f6040", lineWidth: 200, lineJoin: "miter" });
    pen.strokeRect(-100, -height - 100, width + 200, height + 200);
  }
}
