// Finding a player.

import { get } from "../api.js";
import { byId, h, render } from "../dom.js";
import { attempt } from "../widgets.js";
import { marks, showRecord } from "./record.js";

/** @import { Player, View } from "../types.js" */

const TYPING_MS = 200;

/** @returns {View} */
export function players() {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  let chosen = "", searches = 0, timer = 0;

  const row = (/** @type {Player} */ player) => {
    const link = { href: `#players/${player.id}`, "aria-current": String(player.id) === chosen && "true" };
    return h("li", { "data-key": player.id }, h("a", link, h("bdi", {}, player.name), marks(player)));
  };
  const find = () =>
    attempt(async () => {
      const turn = ++searches, { players } = await get("players", { search: search.value.trim() });
      if (turn === searches) render(byId("found"), players.length > 0 ? players.map(row) : h("li.hint", {}, "Nobody matches."));
    });
  search.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(find, TYPING_MS);
  });

  return {
    open(id) {
      chosen = /^\d+$/.test(id) ? id : "";
      byId("record").replaceChildren(h("p.hint", {}, chosen ? "Loading…" : "Choose a player to see and change their record."));
      find();
      if (!chosen) return;
      attempt(async () => {
        const record = await get(`players/${id}`);
        if (chosen !== id) return;
        showRecord(record, find);
        byId("record").focus();
      });
    },
  };
}
