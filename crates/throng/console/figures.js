// The row of headline figures, each with its course since the page was opened.

import { byId, h, render } from "./dom.js";
import { bandwidth, bits, brief, count, money } from "./format.js";

/** @import { Cluster, Figures } from "./types.js" */

const HISTORY_MS = 120_000;

/** @type {{ at: number, totals: Figures }[]} */
let history = [];

/** @param {(totals: Figures) => number} read */
function sparkline(read) {
  const values = history.map(({ totals }) => Math.max(read(totals), 0)), top = Math.max(...values) * 1.15 || 1;
  const now = history[history.length - 1].at, span = Math.max(now - history[0].at, 1);
  const xs = history.map(({ at }) => (100 - (100 * (now - at)) / span).toFixed(1));
  const line = `M${values.map((value, index) => `${xs[index]},${(29 - (28 * value) / top).toFixed(1)}`).join("L")}`;
  const frame = { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" };
  return h("svg", frame, h("path.area", { d: `${line}V30H${xs[0]}Z` }), h("path.line", { d: line }));
}

/** @type {(id: string, name: string, value: string[], note: string, read: (totals: Figures) => number, tone?: string) => HTMLElement} */
const figure = (id, name, [number, unit], note, read, tone = "plain") =>
  h(
    `div.card.figure.${tone}`,
    { id: `figure-${id}` },
    h("h2", {}, name),
    h("p", {}, h("b", {}, number), unit && ` ${unit}`),
    h("small", {}, note),
    sparkline(read),
  );

/** @param {Cluster} cluster */
export function showFigures({ totals, nodes, tick_period_ms: period }) {
  const at = performance.now(), { tick_ms: tick, round_trip_ms: trip, headroom } = totals;
  // Totals that lack a silent node would draw a fall that did not happen.
  const isWhole = nodes.every((node) => node.figures);
  if (isWhole || history.length === 0) history = [...history.filter((past) => past.at > at - HISTORY_MS), { at, totals }];
  const strain = headroom < 0.1 ? "bad" : headroom < 0.3 ? "warn" : "plain";
  render(
    byId("figures"),
    figure("players", "Players", [count(totals.players)], `${count(totals.relayed)} on relays`, (it) => it.players),
    figure("tick", "Tick time", [brief(tick.p50), `of ${period.toFixed(0)} ms`], `p99 ${brief(tick.p99)} ms`, (it) => it.tick_ms.p50, tick.p99 > period ? "warn" : "plain"),
    figure("trip", "Round trip", trip ? [brief(trip.p50), "ms"] : ["–"], trip ? `p99 ${brief(trip.p99)} ms` : "nobody is playing", (it) => it.round_trip_ms?.p50 ?? 0),
    figure("sent", "Sending", bits(totals.sent_bytes_per_s), `${bandwidth(totals.received_bytes_per_s)} in`, (it) => it.sent_bytes_per_s),
    figure("headroom", "Headroom", [(headroom * 100).toFixed(0), "%"], "on the busiest node", (it) => it.headroom, strain),
    figure("saved", "Hosts save", [money(totals.saved_money_per_month), "/mo"], bandwidth(totals.saved_bytes_per_s), (it) => it.saved_money_per_month, "good"),
  );
}
