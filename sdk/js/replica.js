// A client's copy of one body, with enough of its past to draw it between ticks.

/** @import { Schema } from "./schema.js" */

/**
 * A path for dead reckoning, in millimetres and ticks.
 * @typedef {object} Motion
 * @property {number} tick
 * @property {number} x
 * @property {number} y
 * @property {number} z
 * @property {number} vx
 * @property {number} vy
 * @property {number} vz
 * @property {number} gravity
 */

/** @typedef {import("./types.js").Body} Body The same object is reused from frame to frame. */

/** A client draws at most two ticks behind its newest snapshot, and one more entry gives the state before that. */
const HISTORY = 4;
/** A body that turns up this far from where it was heading has jumped there. */
export const JUMP = 3000;

/**
 * Values, each with the tick from which it holds.
 * @template T
 */
class Timeline {
  /**
   * @param {number} tick
   * @param {T} value
   */
  constructor(tick, value) {
    this.ticks = [tick];
    this.values = [value];
  }

  get newestTick() {
    return this.ticks[this.ticks.length - 1];
  }

  get newest() {
    return this.values[this.values.length - 1];
  }

  /**
   * @param {number} tick
   * @param {T} value
   */
  push(tick, value) {
    let at = this.ticks.length;
    if (this.ticks[at - 1] >= tick) at--;
    else if (at === HISTORY) {
      for (at = 0; at < HISTORY - 1; at++) {
        this.ticks[at] = this.ticks[at + 1];
        this.values[at] = this.values[at + 1];
      }
    }
    this.ticks[at] = tick;
    this.values[at] = value;
  }

  /**
   * The value on `tick`, or the oldest.
   * @param {number} tick
   */
  at(tick) {
    let at = this.ticks.length - 1;
    while (at > 0 && this.ticks[at] > tick) at--;
    return this.values[at];
  }
}

/**
 * @param {Motion} motion
 * @param {number} tick
 */
function ticksAlong(motion, tick) {
  return Math.min(Math.max(tick - motion.tick, 0), 0xffff);
}

/**
 * @param {Motion} motion
 * @param {number} ticks
 */
function heightAfter(motion, ticks) {
  return motion.z + motion.vz * ticks - (motion.gravity * ticks * (ticks + 1)) / 2;
}

export class Replica {
  /** How many pages have it: two for a moment as it changes cell, and two for a member of the viewer's group. */
  pages = 0;
  groupedPages = 0;
  /** The tick on which the last page let it go. */
  leftAt = 0;
  /** @type {readonly number[] | null} The words that `body.fields` shows unblended, if any. */
  #shown = null;

  /**
   * @param {number} id
   * @param {Motion} motion
   * @param {number} tick
   * @param {readonly number[]} words
   */
  constructor(id, motion, tick, words) {
    this.motions = new Timeline(motion.tick, motion);
    this.states = new Timeline(tick, words);
    /** @type {Body} */
    this.body = { id, x: 0.5, y: 0.5, z: 0.5, name: "", details: null, fields: {} };
  }

  /**
   * Follows a path that came on `tick`. One that was lost and sent again holds from when it began.
   * @param {Motion} motion
   * @param {number} tick
   */
  steer(motion, tick) {
    this.motions.push(motion.tick > this.motions.newestTick ? motion.tick : tick, motion);
  }

  /**
   * Takes some of the fields from `words`, from `tick` on.
   * @param {number} tick
   * @param {readonly number[]} words
   * @param {number[]} indices
   */
  copy(tick, words, indices) {
    const merged = this.states.newest.slice();
    for (const index of indices) merged[index] = words[index];
    this.states.push(tick, merged);
  }

  /**
   * Where it is on a tick, in millimetres.
   * @param {number} tick
   */
  positionOn(tick) {
    const motion = this.motions.at(tick), ticks = ticksAlong(motion, tick);
    return [motion.x + motion.vx * ticks, motion.y + motion.vy * ticks, heightAfter(motion, ticks)];
  }

  /**
   * Brings `body` to a time in ticks.
   * @param {number} time
   * @param {Schema} schema
   */
  draw(time, schema) {
    const tick = Math.floor(time), fraction = time - tick, { body } = this;
    const from = this.motions.at(tick), to = this.motions.at(tick + 1);
    const before = ticksAlong(from, tick), after = ticksAlong(to, tick + 1);
    const x = from.x + from.vx * before, y = from.y + from.vy * before, z = heightAfter(from, before);
    const dx = to.x + to.vx * after - x, dy = to.y + to.vy * after - y, dz = heightAfter(to, after) - z;
    const hasJumped = Math.max(Math.abs(dx - to.vx), Math.abs(dy - to.vy), Math.abs(dz - to.vz)) > JUMP;
    const share = hasJumped ? 0 : fraction;
    body.x = (x + dx * share) / 1000;
    body.y = (y + dy * share) / 1000;
    body.z = (z + dz * share) / 1000;

    const words = this.states.at(tick), next = this.states.at(tick + 1);
    if (words !== this.#shown || next !== words) schema.values(words, body.fields, next, fraction);
    this.#shown = next === words ? words : null;
    return body;
  }
}
