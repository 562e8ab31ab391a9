// The inventory and trading.

import { byId, write } from "../dom.js";
import { toast } from "./panels.js";

/** @import { Body, Command, Gem, Notice } from "../types.js" */

/** @type {Gem[]} */
const GEMS = ["ruby", "emerald", "sapphire"];

/** @param {Body} body */
const isLivePlayer = ({ fields }) => fields.kind === "player" && fields.health > 0;

export class Trading {
  #send;
  #onGain;
  /** @type {Record<string, number>} */
  #items = {};
  #hasItems = false;
  /** @type {Body | undefined} The nearest player within trading range. */
  #neighbour;
  /** @type {{ to: Body, give?: Gem } | undefined} The offer that we are putting together. */
  #draft;
  /** @type {{ from: number, give: Gem, want: Gem, until: number } | undefined} The offer made to us. */
  #offer;

  /**
   * @param {(command: Command) => void} send
   * @param {(kind: string) => void} onGain
   */
  constructor(send, onGain) {
    this.#onGain = onGain;
    this.#send = send;
  }

  /**
   * @param {string} code
   * @returns {boolean} Whether the key meant something here.
   */
  key(code) {
    const gem = GEMS[Number(code.replace("Digit", "")) - 1];
    if (this.#draft && gem) this.#choose(this.#draft, gem);
    else if (code === "KeyE") this.#toggleDraft();
    else if (code === "KeyF") this.#send({ type: "fuse" });
    else if (code === "KeyY" && this.#offer) {
      const { from, give, want } = this.#offer;
      this.#send({ type: "accept", from, give, want });
      this.#offer = undefined;
    } else return false;
    return true;
  }

  #toggleDraft() {
    if (!this.#draft && !this.#neighbour) toast("Stand close to a player to trade");
    this.#draft = !this.#draft && this.#neighbour ? { to: this.#neighbour } : undefined;
  }

  /**
   * @param {{ to: Body, give?: Gem }} draft
   * @param {Gem} gem
   */
  #choose(draft, gem) {
    if (draft.give) {
      this.#send({ type: "offer", to: draft.to.id, give: draft.give, want: gem });
      this.#draft = undefined;
    } else if (this.#items[gem]) draft.give = gem;
    else toast(`You have no ${gem}`);
  }

  /** @param {Record<string, number>} items */
  showInventory(items) {
    for (const kind of [...GEMS, "trophy"]) {
      write(kind, items[kind] ?? 0);
      if (this.#hasItems && items[kind] > (this.#items[kind] ?? 0)) this.#onGain(kind);
    }
    [this.#items, this.#hasItems] = [items, true];
    byId("fuse").hidden = !GEMS.every((gem) => items[gem]);
  }

  /** @param {Extract<Notice, { type: "offer" }>} notice */
  offered({ from, name, give, want, seconds }) {
    this.#offer = { from, give, want, until: performance.now() + seconds * 1000 };
    write("offer-text", `${name} offers their ${give} for your ${want}`);
  }

  /**
   * @param {Body} me
   * @param {Body[]} bodies
   * @param {number} tradeRange
   */
  update(me, bodies, tradeRange) {
    /** @param {Body} body */
    const distance = (body) => Math.hypot(body.x - me.x, body.y - me.y, body.z - me.z);
    const near = bodies.filter((body) => isLivePlayer(me) && isLivePlayer(body) && distance(body) < tradeRange);
    this.#neighbour = near.sort((a, b) => distance(a) - distance(b))[0];
    const draft = near.some(({ id }) => id === this.#draft?.to.id) ? this.#draft : undefined;
    this.#draft = draft;
    if (this.#offer && performance.now() > this.#offer.until) this.#offer = undefined;
    byId("offer").hidden = !this.#offer;
    byId("draft").hidden = !draft;
    byId("trade-hint").hidden = Boolean(draft) || !this.#neighbour || !GEMS.some((gem) => this.#items[gem]);
    if (this.#neighbour) write("neighbour", this.#neighbour.name);
    if (!draft) return;
    write("draft-text", draft.give ? `Your ${draft.give} for ${draft.to.name}'s…` : `Offer ${draft.to.name} your…`);
  }
}
