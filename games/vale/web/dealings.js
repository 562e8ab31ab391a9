// The cards for whatever is within earshot: the merchant, a stall, a campfire, or another settler.

import { $, icon, make, onSubmit } from "./dom.js";
import { nearest, plotAt } from "./land.js";
import { ITEMS } from "./paint/items.js";

/** @import { Goods, Land, Thing, View } from "./types.js" */

/** Nearer than the server demands, so that a card is not shown where its buttons would be refused. */
const MARGIN = 2.5;

export class Dealings {
  #land;
  #send;

  /**
   * @param {Land} land
   * @param {(command: unknown) => void} send
   */
  constructor(land, send) {
    this.#land = land;
    this.#send = send;
    for (const select of document.querySelectorAll("select")) {
      const items = land.worth.filter(([, worth]) => worth !== null || select.name !== "ware");
      select.replaceChildren(...items.map(([item]) => new Option(item, item, false, select.name === "want" && item === "coin")));
    }
    const rows = land.worth.flatMap(([item, worth]) => {
      if (worth === null) return [];
      const deal = (/** @type {string} */ verb, /** @type {number} */ coins) =>
        make("button", { ariaLabel: `${verb} ${item} for ${coins}`, onclick: () => send({ [verb.toLowerCase()]: [item, 1] }) }, `${verb} for ${coins}`);
      return make("li", { title: item }, icon(ITEMS[item]), deal("Sell", worth), deal("Buy", 2 * worth));
    });
    $("prices").replaceChildren(...rows);
    onSubmit("gift", () => (send({ redeem: $("code").value }), $("gift").reset()));
    onSubmit("sale", () => {});
    $("bake").onclick = () => send("bake");
    $("decline").onclick = () => send("decline");
    $("barter").onreset = (/** @type {Event} */ event) => (event.preventDefault(), ($("barter").hidden = true));
  }

  /** @param {View} view */
  update({ me, bodies }) {
    /** @type {(kind: string, suits?: (thing: Thing) => boolean) => Thing | undefined} */
    const near = (kind, suits = () => true) => nearest(bodies, me, this.#land.earshot - MARGIN, (it) => it.fields.kind === kind && suits(it));
    const stall = near("stall", ({ fields }) => fields.stock > 0 && fields.builder !== me.id);
    [$("merchant").hidden, $("fire").hidden, $("stall").hidden] = [!near("merchant"), !near("campfire"), !stall];
    if (!stall) return;
    const { ware, price, stock } = stall.fields;
    $("wares").textContent = `This stall has ${stock} ${ware}, at ${price} coins each.`;
    $("shop").onclick = () => this.#send({ shop: { plot: plotAt(this.#land, stall), ware, price } });
  }

  /** @param {Thing} settler */
  barterWith({ id, name }) {
    [$("barter").hidden, $("partner").textContent] = [false, `Trade with ${name}`];
    onSubmit("barter", () => {
      const { give, gives, want, wants } = $("barter").elements;
      this.#send({ offer: { to: id, give: [give.value, gives.valueAsNumber], want: [want.value, wants.valueAsNumber] } });
      $("barter").hidden = true;
    });
  }

  /** @param {[{ give: Goods, want: Goods }, string] | null} offered The offer and who makes it, or null once it is closed. */
  showOffer(offered) {
    $("offer").hidden = !offered;
    if (!offered) return;
    const [offer, name] = offered, said = (/** @type {Goods} */ [item, count]) => `${count} ${item}`;
    $("terms").textContent = `${name} offers ${said(offer.give)} for ${said(offer.want)}.`;
    $("accept").onclick = () => this.#send({ accept: offer });
  }
}
