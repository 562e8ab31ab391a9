// Every node, with its figures.

import { call, session } from "../api.js";
import { byId, h, render } from "../dom.js";
import { bandwidth, brief, count, counted, percent } from "../format.js";
import { ask, badge, bar, colourOf, nodeName, standing, table } from "../widgets.js";
import { killButton } from "./demo.js";

/** @import { Cluster, Member, Spread, View } from "../types.js" */

const HEADS = ["Node", "Standing", "Players", "Shards", "Tick ms", "Round trip ms", "Sending", "Headroom", "Replica", ""];

/** @type {(spread: Spread | null | undefined) => (string | HTMLElement)[]} */
const spread = (spread) => (spread ? [brief(spread.p50), h("small", {}, `p99 ${brief(spread.p99)}`)] : ["–"]);

/** @type {(node: Member, cluster: Cluster) => HTMLElement} */
function drainButton({ id, standing }, { nodes }) {
  const question = { title: `Drain node ${id}?`, text: "Its shards and players move to the other nodes, and then its process ends.", verb: "Drain" };
  const drain = () => call("POST", `nodes/${id}/drain`).then(() => `Node ${id} is draining`);
  const disabled = standing === "draining" || !nodes.some((other) => other.id !== id && other.standing === "active");
  return h("button.small", { onclick: () => ask(question, drain), disabled, "aria-label": `Drain node ${id}` }, "Drain");
}

/** @returns {View} */
export const nodes = () => ({
  show(cluster) {
    /** @type {Parameters<typeof table>[1]} */
    const rows = cluster.nodes.map((node) => {
      const { figures } = node;
      return [
        node.id,
        [nodeName(node.id), h("small", {}, node.url ? `${node.machine} · ${node.url.replace(/^.*\/\//, "")}` : "on its own")],
        [standing(node), node.is_controller && badge("controller")],
        figures ? [count(figures.players), h("small", {}, `${count(figures.relayed)} on relays`)] : "–",
        [count(node.shards), figures && h("small", {}, `${count(figures.entities)} entities`)],
        spread(figures?.tick_ms),
        spread(figures?.round_trip_ms),
        figures ? [bandwidth(figures.sent_bytes_per_s), h("small", {}, `${bandwidth(figures.received_bytes_per_s)} in`)] : "–",
        figures ? [percent(figures.headroom), bar(figures.headroom, colourOf(node.id))] : "–",
        node.replicas.length > 0 ? node.replicas.map(nodeName) : "none",
        [drainButton(node, cluster), session.isDemo && killButton(node)],
      ];
    });
    const wanted = cluster.nodes_wanted > 0 && h("p.hint", {}, `For this many players the controller asks an autoscaler for ${counted(cluster.nodes_wanted, "node")}.`);
    render(byId("nodes"), h("h2", {}, "Nodes"), table(HEADS, rows), wanted);
  },
});
