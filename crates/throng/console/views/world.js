// The map, with who owns what, and the chosen shard.

import { call, get, session } from "../api.js";
import { byId, h, render } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { LiveMap } from "../map.js";
import { attempt, bar, choice, colourOf, facts, field, form, nodeName, playerLink, standing } from "../widgets.js";
import { DemoPanel, killButton } from "./demo.js";

/** @import { Chart, Cluster, Game, Shard, Sketch, View } from "../types.js" */

const HOLDS = [[300, "5 minutes"], [3600, "an hour"], [86_400, "a day"]];
const FOLLOWING_ZOOM = 3;

const cellsOf = (/** @type {Shard} */ { start, end }) => (end - start === 1 ? `cell ${start}` : `cells ${start} to ${end - 1}`);

/** @type {(cluster: Cluster, sketch: Sketch) => void} */
function showOwners({ nodes }, { shards }) {
  const everyone = shards.reduce((sum, shard) => sum + shard.players, 0);
  const rows = nodes.map((node) => {
    const own = shards.filter((shard) => shard.owner === node.id), players = own.reduce((sum, shard) => sum + shard.players, 0);
    const isWell = node.figures && node.standing === "active";
    return h(
      "li",
      { "data-key": node.id },
      nodeName(node.id),
      isWell ? h("small", {}, counted(players, "player")) : standing(node),
      bar(players / (everyone || 1), colourOf(node.id)),
      session.isDemo && killButton(node),
    );
  });
  render(byId("owners"), h("h2", {}, "Who steps this instance"), h("ul", {}, rows));
}

/** @type {(cluster: Cluster, sketch: Sketch, map: LiveMap) => void} */
function showShard({ nodes }, { instance }, { shard, cell, chosenPlayer }) {
  if (!shard) return render(byId("shard"), h("h2", {}, "Shard"), h("p.hint", {}, "Choose a place on the map, by pointer or arrow keys. Brighter shards are busier."));
  const takers = nodes.filter((node) => node.standing === "active" && node.id !== shard.owner);
  const move = async (/** @type {Record<string, string>} */ { to, hold }) => {
    await call("POST", "shards/move", { instance, cell, to: Number(to), hold_s: Number(hold) });
    return `Node ${to} has the shard`;
  };
  const release = () => attempt(() => call("POST", "shards/release", { instance, cell }).then(() => "The balancer has the shard again"));
  render(
    byId("shard"),
    h("h2", {}, `Shard of ${cellsOf(shard)}`),
    facts([
      ["Owner", nodeName(shard.owner)],
      ["Players", count(shard.players)],
      ["Other bodies", count(shard.others)],
      ...(shard.pinned_s === null ? [] : [["Pinned", `${duration(shard.pinned_s)} `, h("button.small", { onclick: release }, "Release")]]),
      ...(chosenPlayer ? [["Player", playerLink(chosenPlayer[0], chosenPlayer[3])]] : []),
    ]),
    takers.length > 0 &&
      form(
        "move",
        move,
        field("Move to", choice("to", takers.map(({ id }) => [id, `Node ${id}`]))),
        field("Keep there for", choice("hold", HOLDS)),
        h("button", {}, "Move shard"),
      ),
  );
}

/**
 * @param {Game} game
 * @param {() => void} lookNow
 * @returns {View}
 */
export function world(game, lookNow) {
  /** @type {Map<string, Chart | null>} Null while one is being fetched. */
  const charts = new Map();
  /** @type {Cluster | undefined} */
  let latest;
  let instance = `${game.zones[0].name}/0`, isSeeking = false;
  const picker = /** @type {HTMLSelectElement} */ (byId("instance"));
  const map = new LiveMap(byId("map"), () => {
    if (!latest?.map || !map.shard) return;
    const { shard } = map;
    showShard(latest, latest.map, map);
    render(byId("map-voice"), `Shard of ${cellsOf(shard)}, on node ${shard.owner}, with ${counted(shard.players, "player")}`);
  });
  const demo = session.isDemo ? new DemoPanel(map) : null;
  byId("zoom-in").addEventListener("click", () => map.zoomBy(1.5));
  byId("zoom-out").addEventListener("click", () => map.zoomBy(1 / 1.5));
  picker.addEventListener("change", () => ((instance = picker.value), lookNow()));

  const label = (/** @type {string} */ name) => {
    const [zone, number] = name.split("/");
    return `${game.zones.find((it) => it.name === zone)?.title ?? zone}${number === "0" ? "" : ` #${number}`}`;
  };
  const fetchChart = (/** @type {string} */ zone) => {
    charts.set(zone, null);
    get(`zones/${zone}`).then((chart) => (charts.set(zone, chart), lookNow()), () => charts.delete(zone));
  };

  return {
    open(player) {
      map.followed = /^\d{1,15}$/.test(player) ? Number(player) : undefined;
      isSeeking = map.followed !== undefined;
    },
    scope: () => ({
      instance,
      ...(map.camera.zoom > 1 && latest?.map?.instance === instance && { area: map.camera.area.map(Math.round).join() }),
      ...(map.followed !== undefined && { player: String(map.followed) }),
    }),
    show(cluster) {
      const { map: sketch, found } = cluster;
      if (isSeeking && found) instance = found.instance;
      else if (!sketch) instance = `${game.zones[0].name}/0`;
      const names = [...new Set([...cluster.instances.map(({ name }) => name), instance])];
      render(picker, names.map((name) => h("option", { value: name, "data-key": name }, label(name))));
      if (picker.value !== instance) picker.value = instance;
      if (sketch?.instance !== instance) return;
      if (!charts.has(sketch.zone)) fetchChart(sketch.zone);
      const chart = charts.get(sketch.zone);
      if (!chart) return;
      latest = cluster;
      demo?.show(sketch.zone);
      map.show(chart, sketch);
      if (isSeeking && found) {
        map.zoomBy(FOLLOWING_ZOOM / map.camera.zoom);
        map.camera.lookAt(found.at);
      }
      isSeeking = false;
      const players = counted(sketch.shards.reduce((sum, shard) => sum + shard.players, 0), "player");
      render(byId("map-note"), sketch.one_in > 1 ? `${players}, 1 in ${sketch.one_in} drawn` : `${players}, ${counted(sketch.shards.length, "shard")}`);
      showOwners(cluster, sketch);
      showShard(cluster, sketch, map);
    },
  };
}
