// The pack, and the bar of things to build.

import { isTyping } from "./controls.js";
import { $, icon, make } from "./dom.js";
import { line } from "./paint/brush.js";
import { FIGURES } from "./paint/figures.js";
import { ITEMS } from "./paint/items.js";

/** @import { Land, Plot } from "./types.js" */

const FOODS = ["berries", "bread"];
const USUAL_HINT = "Walk with WASD or a click. Hold E, or click a tree, rock or bush, to gather. Click a settler to trade.";
const SAMPLE = { kind: "", yaw: 0, is_working: false, taken: 0, builder: 8, ripe_at: 0, ware: "bread", price: 1, stock: 3 };

export class Kit {
  /** @type {string | null} A kind of building, or "remove". */
  tool = null;
  #land;
  #send;
  /** @type {Map<string, HTMLButtonElement>} */
  #slots = new Map();
  /** @type {Map<string, HTMLButtonElement>} */
  #tools = new Map();

  /**
   * @param {Land} land
   * @param {(command: unknown) => void} send
   */
  constructor(land, send) {
    this.#land = land;
    this.#send = send;
    for (const [item, paint] of Object.entries(ITEMS)) {
      const isFood = FOODS.includes(item);
      const properties = { id: `pack-${item}`, disabled: !isFood, title: isFood ? "Eat, to walk faster" : "", onclick: () => send({ eat: item }) };
      this.#slots.set(item, make("button", properties, icon(paint), item, make("b", {}, "0")));
    }
    $("pack").replaceChildren(...[...this.#slots.values()].map((slot) => make("li", {}, slot)));

    const kinds = [...land.plans.map(({ kind }) => kind), "remove"];
    kinds.forEach((kind, at) => {
      const paint = (/** @type {CanvasRenderingContext2D} */ pen) => {
        if (kind === "remove") [-1, 1].forEach((side) => line(pen, "#a3301e", 0.3, -0.6 * side, -1.3, 0.6 * side, -0.1));
        else FIGURES[kind](pen, { id: 0, fields: SAMPLE, time: 0, isWalking: false, ripeness: 1 });
      };
      const picture = kind === "cottage" ? icon(paint, 3.4, 0.74) : icon(paint, 2.5, kind === "field" ? 0.52 : 0.84);
      this.#tools.set(kind, make("button", { id: `tool-${kind}`, onclick: () => this.choose(kind) }, picture, `${at + 1} ${kind}`));
    });
    $("tools").replaceChildren(...this.#tools.values());
    onkeydown = (event) => {
      const kind = kinds[Number(event.key) - 1];
      if (event.key === "Escape" || (kind && !isTyping(event))) this.choose(kind ?? null);
    };
    this.choose(null);
  }

  /** Takes up a tool, or puts it down if it is in hand. */
  choose(/** @type {string | null} */ kind) {
    this.tool = kind === this.tool ? null : kind;
    for (const [name, button] of this.#tools) button.ariaPressed = String(name === this.tool);
    $("sale").hidden = this.tool !== "stall";
    const cost = this.#land.plans.find((plan) => plan.kind === this.tool)?.cost.map(([item, count]) => `${count} ${item}`);
    const hint = cost ? `A ${this.tool} takes ${cost.join(" and ")}. Click a plot outside the village.` : "Click something that you built.";
    $("hint").textContent = this.tool ? hint : USUAL_HINT;
  }

  /** Uses the tool in hand. */
  use(/** @type {Plot} */ plot) {
    const { stock, ware, price } = $("sale").elements;
    if (this.tool === "stall" && !$("sale").reportValidity()) return;
    if (this.tool === "remove") this.#send({ dismantle: { plot } });
    else if (this.tool === "stall") this.#send({ open_stall: { plot, goods: [ware.value, stock.valueAsNumber], price: price.valueAsNumber } });
    else this.#send({ build: { kind: this.tool, plot } });
    this.choose(null);
  }

  /** @param {Record<string, number>} items */
  show(items) {
    for (const [item, slot] of this.#slots) {
      /** @type {Node} */ (slot.lastChild).textContent = String(items[item] ?? 0);
      slot.classList.toggle("lacking", !items[item]);
    }
    for (const { kind, cost } of this.#land.plans) {
      this.#tools.get(kind)?.firstElementChild?.classList.toggle("lacking", cost.some(([item, count]) => (items[item] ?? 0) < count));
    }
  }
}
