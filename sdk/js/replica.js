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
 * @property {number} curve In 65,536ths of a turn a tick.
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
   * Which entry holds on `tick`, or the oldest.
   * @param {number} tick
   */
  find(tick) {
    let at = this.ticks.length - 1;
    while (at > 0 && this.ticks[at] > tick) at--;
    return at;
  }

  /** @param {number} tick */
  at(tick) {
    return this.values[this.find(tick)];
  }
}

/**
 * Fills `place` with where a path is on a tick.
 * @param {Motion} motion
 * @param {number} tick
 * @param {number[]} place
 */
function follow({ tick: start, x, y, z, vx, vy, vz, gravity, curve }, tick, place) {
  const ticks = Math.min(Math.max(tick - start, 0), 0xffff), halfTurn = curve * (Math.PI / 65536);
  if (curve === 0) {
    place[0] = x + vx * ticks;
    place[1] = y + vy * ticks;
  } else {
    const length = Math.sin(ticks * halfTurn) / halfTurn, heading = (ticks + 1) * halfTurn;
    const sin = Math.sin(heading) * length, cos = Math.cos(heading) * length;
    place[0] = x + Math.round(vx * cos - vy * sin);
    place[1] = y + Math.round(vx * sin + vy * cos);
  }
  place[2] = gravity === 0 ? z + vz * ticks : Math.max(z + vz * ticks - (gravity * ticks * (ticks + 1)) / 2, 0);
  return place;
}

/** Reused, so that drawing a place allocates nothing. */
const before = [0.5, 0.5, 0.5], after = [0.5, 0.5, 0.5];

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
   * @param {Schema} schema
   */
  copy(tick, words, indices, schema) {
    const merged = this.wordsOn(tick, schema).slice();
    for (const index of indices) merged[index] = words[index];
    this.states.push(tick, merged);
  }

  /**
   * Where it is on a tick, in millimetres.
   * @param {number} tick
   */
  positionOn(tick) {
    return follow(this.motions.at(tick), tick, [0, 0, 0]);
  }

  /**
   * @param {number} tick
   * @param {Schema} schema
   */
  wordsOn(tick, schema) {
    const at = this.states.find(tick);
    return schema.turned(this.states.values[at], tick - this.states.ticks[at]);
  }

  /**
   * Brings `body` to a time in ticks.
   * @param {number} time
   * @param {Schema} schema
   */
  draw(time, schema) {
    const tick = Math.floor(time), fraction = time - tick, { body } = this;
    const to = this.motions.at(tick + 1);
    follow(this.motions.at(tick), tick, before);
    follow(to, tick + 1, after);
    const x = before[0], y = before[1], z = before[2], dx = after[0] - x, dy = after[1] - y, dz = after[2] - z;
    const hasJumped = Math.max(Math.abs(dx - to.vx), Math.abs(dy - to.vy), Math.abs(dz - to.vz)) > JUMP;
    const share = hasJumped ? 0 : fraction;
    body.x = (x + dx * share) / 1000;
    body.y = (y + dy * share) / 1000;
    body.z = (z + dz * share) / 1000;

    const words = this.wordsOn(tick, schema), next = this.wordsOn(tick + 1, schema);
    if (words !== this.#shown || next !== words) schema.values(words, body.fields, next, fraction);
    this.#shown = next === words ? words : null;
    return body;
  }
}
