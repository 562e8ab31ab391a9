// Distances and plots.

/** @import { Land, Place, Plot, Thing, View } from "./types.js" */

export const distance = (/** @type {Place} */ a, /** @type {Place} */ b) => Math.hypot(a.x - b.x, a.y - b.y);

/** @type {(land: Land, place: Place) => Plot} */
export const plotAt = (land, { x, y }) => [Math.floor(x / land.plot), Math.floor(y / land.plot)];

/** @type {(land: Land, plot: Plot) => Place} */
export const centreOf = (land, [x, y]) => ({ x: (x + 0.5) * land.plot, y: (y + 0.5) * land.plot });

/**
 * @param {Thing[]} things
 * @param {Place} place
 * @param {number} radius
 * @param {(thing: Thing) => boolean} suits
 * @returns {Thing | undefined}
 */
export function nearest(things, place, radius, suits) {
  const near = things.filter((thing) => distance(thing, place) <= radius && suits(thing));
  return near.sort((a, b) => distance(a, place) - distance(b, place))[0];
}

/** @type {(view: View, thing: Thing) => boolean} */
export function canGather({ me, clock }, { fields }) {
  if (fields.kind === "field") return fields.builder === me.id && clock >= fields.ripe_at;
  return ["tree", "rock", "bush"].includes(fields.kind) && fields.taken < 3;
}
