// The keys, and walking to wherever was clicked.

import { distance } from "./land.js";

/** @import { Place } from "./types.js" */

/** @type {Record<string, [number, number]>} */
const WAYS = { KeyW: [0, 1], KeyA: [-1, 0], KeyS: [0, -1], KeyD: [1, 0], ArrowUp: [0, 1], ArrowLeft: [-1, 0], ArrowDown: [0, -1], ArrowRight: [1, 0] };

export const isTyping = (/** @type {Event} */ { target }) => target instanceof HTMLInputElement || target instanceof HTMLSelectElement;

export class Controls {
  /** @type {Set<string>} */
  #held = new Set();
  /** @type {(Place & { works: boolean }) | null} Where to walk, and whether to gather there. */
  goal = null;
  yaw = -Math.PI / 2;

  constructor() {
    addEventListener("keydown", (event) => {
      if (isTyping(event) || !(event.code in WAYS || event.code === "KeyE")) return;
      this.#held.add(event.code);
      this.goal = null;
    });
    addEventListener("keyup", ({ code }) => this.#held.delete(code));
    addEventListener("blur", () => this.#held.clear());
  }

  /** @param {Place | null} me */
  input(me) {
    let [x, y] = [...this.#held].map((code) => WAYS[code] ?? [0, 0]).reduce((sum, way) => [sum[0] + way[0], sum[1] + way[1]], [0, 0]);
    let work = this.#held.has("KeyE");
    if (this.goal && me) {
      if (distance(me, this.goal) > (this.goal.works ? 1.1 : 0.5)) [x, y] = [this.goal.x - me.x, this.goal.y - me.y];
      else if (this.goal.works) work = true;
      else this.goal = null;
    }
    if (x || y) this.yaw = Math.atan2(y, x);
    return { forward: x || y ? 1 : 0, yaw: this.yaw, work };
  }
}
