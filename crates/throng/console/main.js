// Signs in, follows the address to a view, and looks at the cluster for as long as the page is visible.

import { Refusal, get, knowNodes, session } from "./api.js";
import { byId, render } from "./dom.js";
import { showFigures } from "./figures.js";
import { counted } from "./format.js";
import { audit } from "./views/audit.js";
import { broadcast } from "./views/broadcast.js";
import { hosts } from "./views/hosts.js";
import { nodes } from "./views/nodes.js";
import { players } from "./views/players.js";
import { world } from "./views/world.js";
import { badge, causeOf, shareColours } from "./widgets.js";

/** @import { Cluster, Game, View } from "./types.js" */

const MAP_INTERVAL_MS = 500;
const INTERVAL_MS = 1500;

/** @type {Record<string, View>} */
let views = {};
let current = "world";
let lookNow = () => {};

function route() {
  const [name, argument = ""] = location.hash.slice(1).split("/");
  current = Object.hasOwn(views, name) ? name : "world";
  document.body.dataset.view = current;
  for (const name of Object.keys(views)) byId(name).hidden = name !== current;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === `#${current}` ? "page" : null;
  views[current].open?.(argument);
  lookNow();
}

/** @param {Cluster} cluster */
function show(cluster) {
  const unwell = cluster.nodes.filter((node) => !node.figures).length;
  shareColours(cluster.nodes);
  knowNodes(cluster.nodes.map((node) => node.url));
  render(byId("health"), unwell > 0 ? badge(`${counted(unwell, "node")} silent`, "bad") : badge(`${counted(cluster.nodes.length, "node")} live`, "good"));
  showFigures(cluster);
  views[current].show?.(cluster);
}

/** @param {unknown} error */
function showOutage(error) {
  render(byId("health"), badge("out of touch", "bad"));
  render(byId("outage"), `${causeOf(error)}, so these figures are old. Trying again…`);
}

async function watch() {
  for (;;) {
    const next = new Promise((resolve) => {
      lookNow = () => resolve(null);
      setTimeout(resolve, current === "world" ? MAP_INTERVAL_MS : INTERVAL_MS);
    });
    const asked = current, cluster = document.hidden ? null : await get("cluster", views[current].scope?.()).catch((error) => error);
    if (cluster instanceof Refusal && cluster.status === 401) return signOut();
    if (cluster instanceof Error) showOutage(cluster);
    else if (cluster && asked === current) {
      render(byId("outage"));
      show(cluster);
    }
    await next;
  }
}

function signOut() {
  session.token = null;
  location.reload();
}

/** @param {Game} game */
function enter(game) {
  document.title = `${game.name} · console`;
  render(byId("game"), game.name);
  byId("sign-in").hidden = true;
  byId("console").hidden = false;
  byId("sign-out").hidden = session.isDemo;
  views = { world: world(game, () => lookNow()), nodes: nodes(), hosts: hosts(game), players: players(), broadcast: broadcast(game), audit: audit() };
  addEventListener("hashchange", route);
  route();
  watch();
}

/** @param {unknown} [error] */
function askForToken(error) {
  if (error instanceof Refusal && error.status === 401) session.token = null;
  byId("sign-in").hidden = false;
  render(byId("sign-in-problem"), error ? causeOf(error) : "");
  byId("token").focus();
}

/** @type {Promise<void> | undefined} */
let signingIn;
const signIn = () => (signingIn ??= get("game").then(enter, (error) => ((signingIn = undefined), askForToken(error))));

byId("sign-out").addEventListener("click", signOut);
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  session.token = /** @type {HTMLInputElement} */ (byId("token")).value.trim();
  signIn();
});

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  session.token = given;
  history.replaceState(null, "", location.pathname);
}
if (session.token) signIn();
else askForToken();
