// The tree from nodes through hosts to players, and what the hosts save.

import { byId, h, render } from "../dom.js";
import { bandwidth, brief, count, counted, money, percent } from "../format.js";
import { badge, bar, colourOf, facts, nodeName, playerLink } from "../widgets.js";

/** @import { Game, Host, Member, View } from "../types.js" */

/** @type {(host: Host, colour: string) => HTMLElement} */
function branch(host, colour) {
  const { upload_bytes_per_s: upload, round_trip_ms: trip, rider_count: riders } = host;
  const work = [
    riders > 0 && badge(`relays for ${count(riders)}`, "good"),
    host.thinking_shards > 0 && badge(`thinks for ${counted(host.thinking_shards, "shard")}`, "good"),
    ...host.instances.map((instance) => badge(`runs ${instance}`, "good")),
  ].filter(Boolean);
  const load = upload === null ? "not measured yet" : `${percent(host.upload_share)} of ${bandwidth(upload)}`;
  const named = host.riders.map(([id, name]) => playerLink(id, name));
  return h(
    "li.host",
    { "data-key": host.id },
    h("div.row", {}, h("b", {}, host.address), host.account === null ? h("small", {}, "the operator's") : playerLink(host.account, `player ${host.account}'s`), work.length > 0 ? work : badge("idle")),
    h("div.row", {}, bar(host.upload_share, colour), h("small", {}, trip === null ? load : `${load} · ${brief(trip)} ms away`)),
    riders > 0 && h("div.riders", {}, named, riders > named.length && h("small", {}, `and ${count(riders - named.length)} more`)),
  );
}

/** @param {Member} node */
function trunk({ id, figures, hosts }) {
  const unlisted = (figures?.hosts ?? 0) - hosts.length;
  const branches = [
    h("li", { "data-key": "direct" }, figures ? `${counted(figures.players - figures.relayed, "player")} served directly` : "It does not answer"),
    ...hosts.toSorted((a, b) => a.id - b.id).map((host) => branch(host, colourOf(id))),
    unlisted > 0 && h("li", {}, `and ${counted(unlisted, "less busy host")}`),
  ];
  return h("li", { "data-key": id, style: `--colour: ${colourOf(id)}` }, nodeName(id), h("ul", {}, branches));
}

/** @type {(game: Game) => View} */
export const hosts = ({ prices }) => ({
  show({ nodes, totals }) {
    const advice = h("p.hint", {}, "No machine is volunteering. Start the nodes with ", h("code", {}, "--allow-hosts"), ", and a host with the ", h("code", {}, "host"), " command.");
    render(byId("tree"), h("h2", {}, "Relay tree"), h("ul", {}, nodes.map(trunk)), totals.hosts === 0 && advice);
    const without = totals.sent_bytes_per_s + totals.saved_bytes_per_s;
    render(
      byId("savings"),
      h("h2", {}, "Savings"),
      h("p.headline", {}, h("b", {}, money(totals.saved_money_per_month)), " a month, at this rate"),
      facts([
        ["Hosts", count(totals.hosts)],
        ["Players on relays", `${count(totals.relayed)} of ${count(totals.players)}`],
        ["Nodes send", bandwidth(totals.sent_bytes_per_s)],
        ["Without hosts", bandwidth(without)],
        ["Thinking spared", `${totals.saved_cores.toFixed(2)} cores`],
        ["Saved by these nodes so far", money(totals.saved_money)],
      ]),
      h(
        "p.hint",
        {},
        `Counted from what the nodes send, at $${prices.gigabyte} a gigabyte and $${prices.core_hour} a core-hour. Set yours as `,
        h("code", {}, "gigabyte_price"),
        " and ",
        h("code", {}, "core_hour_price"),
        " under ",
        h("code", {}, "[thinking]"),
        ".",
      ),
    );
  },
});
