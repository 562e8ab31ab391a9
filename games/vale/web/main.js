// Signs the player in, and joins the parts of the page to the client.

import { Client, Lobby } from "/throng/index.js";
import { Controls, isTyping } from "./controls.js";
import { Dealings } from "./dealings.js";
import { $, make, onSubmit, report } from "./dom.js";
import { Kit } from "./kit.js";
import { canGather, distance, nearest, plotAt } from "./land.js";
import { ITEMS } from "./paint/items.js";
import { Scene } from "./paint/scene.js";

/** @import { Land, Thing, View } from "./types.js" */

const RANKING_MS = 5000;

const lobby = new Lobby();
const client = new Client(lobby);
const controls = new Controls();
/** @type {{ land: Land, scene: Scene, kit: Kit, dealings: Dealings } | null} */
let parts = null;
/** @type {View | null} What was last drawn. */
export let view = null;
/** @type {Record<string, number> | null} */
let items = null;
/** How far the server's clock is ahead of this machine's, in seconds. */
let skew = 0;
let pointer = { clientX: 0, clientY: 0 };

client.input = () => controls.input(view?.me ?? null);

client.on("zone", ({ details, size }) => {
  const land = { ...details, size }, send = (/** @type {unknown} */ command) => client.send(command);
  parts = { land, scene: new Scene($("world"), land), kit: new Kit(land, send), dealings: new Dealings(land, send) };
  parts.kit.show(items ?? {});
  send("clock");
  showRanks();
});

client.on("status", ({ state, reason, place }) => {
  [$("gate").hidden, $("hud").hidden] = [state !== "closed", state === "closed"];
  $("trouble").textContent = reason ?? "";
  $("status").textContent = state === "playing" ? "" : state === "queued" ? `You are number ${place} in the queue` : "Finding the way to the vale…";
});

client.on("inventory", (now) => {
  for (const item of items ? Object.keys(ITEMS) : []) {
    const gained = (now[item] ?? 0) - (items?.[item] ?? 0);
    if (gained > 0) parts?.scene.gain(`+${gained} ${item}`);
  }
  items = now;
  parts?.kit.show(items);
});

client.on("notice", (notice) => {
  if (notice.clock) skew = notice.clock - Date.now() / 1000;
  else if (notice.news) report(notice.news);
  else if (notice.refused) report(notice.refused, "refused");
  else parts?.dealings.showOffer(notice.offered ?? null);
});

client.on("refused", (cause) => report(cause, "refused"));
client.on("announcement", (text) => report(text, "announcement"));
client.on("chat", ({ name, text }) => {
  report(`${name}: ${text}`);
  parts?.scene.speak(name, text);
});
onSubmit("chat", () => {
  if ($("line").value) client.social.say($("line").value, "near");
  $("chat").reset();
  $("line").blur();
});
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || isTyping(event) || event.target instanceof HTMLButtonElement) return;
  event.preventDefault();
  $("line").focus();
});

async function showRanks() {
  const { rows } = await client.social.ranking("renown", { limit: 5 }).catch(() => ({ rows: null }));
  const row = (/** @type {{ rank: number, name: string, score: number }} */ it) => make("li", {}, `${it.rank}. ${it.name}`, make("b", {}, String(it.score)));
  if (rows) $("ranks").replaceChildren(...(rows.length ? rows.map(row) : [make("li", {}, "Build, to be the first.")]));
}
setInterval(() => client.status.state === "playing" && !document.hidden && showRanks(), RANKING_MS);

$("world").onpointermove = (/** @type {PointerEvent} */ event) => (pointer = event);
$("world").oncontextmenu = () => false;
$("world").onpointerdown = (/** @type {PointerEvent} */ event) => {
  if (!parts || !view) return;
  const seen = view, place = parts.scene.placeAt(event);
  if (event.button === 2) return void (controls.goal = { ...place, works: false });
  if (parts.kit.tool) return parts.kit.use(plotAt(parts.land, place));
  // Things are drawn upwards from where they stand.
  const target = nearest(seen.bodies, { ...place, y: place.y - 0.7 }, 1.5, (it) => it.fields.kind === "settler" || canGather(seen, it));
  if (target?.fields.kind === "settler" && distance(target, seen.me) <= parts.land.earshot) parts.dealings.barterWith(target);
  else controls.goal = { ...(target ?? place), works: Boolean(target && canGather(seen, target)) };
};

requestAnimationFrame(function frame(now) {
  requestAnimationFrame(frame);
  const { me, bodies } = /** @type {{ me: Thing | null, bodies: Thing[] }} */ (/** @type {unknown} */ (client.frame(now)));
  if (!me || !parts) return;
  const { land, scene, kit, dealings } = parts;
  const fields = me.fields.is_working ? me.fields : { ...me.fields, yaw: controls.yaw };
  view = { me: { ...me, fields }, bodies, clock: Date.now() / 1000 + skew };
  scene.draw(view, kit.tool ? { kind: kit.tool, plot: plotAt(land, scene.placeAt(pointer)) } : null);
  dealings.update(view);
});

/** @param {() => Promise<void>} signIn */
async function enter(signIn) {
  try {
    await signIn();
    await client.join();
  } catch (error) {
    [$("gate").hidden, $("trouble").textContent] = [false, /** @type {Error} */ (error).message];
  }
}

onSubmit("gate", ({ submitter }) => enter(() => lobby[submitter?.id === "register" ? "register" : "login"]($("name").value, $("password").value)));
if (lobby.signedIn) enter(async () => {});
else $("gate").hidden = false;
