// Paints what lies under the players: each shard in its owner's colour and as bright as its load, the solids, and borders.

import { colourOf } from "./widgets.js";

/** @import { Camera } from "./camera.js" */
/** @import { Chart, Shard } from "./types.js" */

/** Which of the shards has a cell. */
export function shardAt(/** @type {Shard[]} */ shards, /** @type {number} */ cell) {
  let [low, high] = [0, shards.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (shards[middle].start <= cell) low = middle;
    else high = middle;
  }
  return shards[low];
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Camera} camera
 * @param {Chart} chart
 * @param {Shard[]} shards
 * @param {Shard | undefined} chosen
 */
export function paintGround(pen, camera, { size, tile, columns, cells, solids }, shards, chosen) {
  const tiles = cells.map((cell) => shardAt(shards, cell));
  /** @type {(west: number, south: number, east: number, north: number) => number[]} Left, top, right and bottom. */
  const box = (west, south, east, north) => [...camera.toScreen(west, north), ...camera.toScreen(east, south)];
  const boxes = tiles.map((_, index) => {
    const [west, south] = [(index % columns) * tile, Math.floor(index / columns) * tile];
    return box(west, south, Math.min(west + tile, size[0]), Math.min(south + tile, size[1])).map(Math.round);
  });
  /** @type {(colour: string, alpha: number, box: number[]) => void} */
  const fill = (colour, alpha, [left, top, right, bottom]) => {
    Object.assign(pen, { fillStyle: colour, globalAlpha: alpha }).fillRect(left, top, right - left, bottom - top);
  };

  const density = (/** @type {Shard} */ shard) => shard.players / (shard.end - shard.start);
  const densest = Math.max(...shards.map(density), Number.MIN_VALUE);
  tiles.forEach((shard, index) => fill(colourOf(shard.owner), 0.1 + 0.3 * (density(shard) / densest), boxes[index]));
  for (const [west, south, east, north, top] of solids) fill("#dfe4ff", top > 4 ? 0.13 : 0.08, box(west, south, east, north));

  /**
   * Draws just inside each side of a tile at which `colourAt` gives a colour, so that both sides of a border show.
   * @param {number} width
   * @param {number} alpha
   * @param {(shard: Shard, beyond: Shard | undefined) => string | false} colourAt
   */
  const outline = (width, alpha, colourAt) =>
    tiles.forEach((shard, index) => {
      const [left, top, right, bottom] = boxes[index], column = index % columns;
      /** @type {[number, number[]][]} */
      const sides = [
        [column > 0 ? index - 1 : -1, [left, top, left + width, bottom]],
        [column < columns - 1 ? index + 1 : -1, [right - width, top, right, bottom]],
        [index - columns, [left, bottom - width, right, bottom]],
        [index + columns, [left, top, right, top + width]],
      ];
      for (const [beyond, side] of sides) {
        const colour = colourAt(shard, tiles[beyond]);
        if (colour) fill(colour, alpha, side);
      }
    });
  outline(0.5, 0.4, (shard, beyond) => shard !== beyond && colourOf(shard.owner));
  outline(2, 1, (shard, beyond) => shard.owner !== beyond?.owner && colourOf(shard.owner));
  outline(4, 0.9, (shard, beyond) => shard.pinned_s !== null && shard !== beyond && colourOf(shard.owner));
  outline(2, 1, (shard, beyond) => shard === chosen && shard !== beyond && "#fff");
  pen.globalAlpha = 1;

  /** @type {Map<number, number[][]>} */
  const lands = new Map();
  tiles.forEach(({ owner }, index) => {
    const [left, top, right, bottom] = boxes[index];
    lands.set(owner, lands.get(owner) ?? []).get(owner)?.push([(left + right) / 2, (top + bottom) / 2]);
  });
  return [...lands].map(([owner, centres]) => ({ owner, at: heartOf(centres) }));
}

/** The point nearest to the mean of them all, which may itself be in another node's land. */
function heartOf(/** @type {number[][]} */ points) {
  const [x, y] = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
  const distance = (/** @type {number[]} */ point) => Math.hypot(point[0] - x, point[1] - y);
  return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
}
