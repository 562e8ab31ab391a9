// Signs the player in, and joins the keyboard and the screen to the game.

import { Client, Lobby } from "/throng/index.js";
import { draw, showEvent, showZone } from "./draw.js";

const find = (/** @type {string} */ selector) => /** @type {HTMLInputElement} */ (document.querySelector(selector));
const say = (/** @type {string} */ text) => (find("#status").textContent = text);

// Each tab is a player of its own. Leave the options out to stay signed in across tabs and visits.
const lobby = new Lobby(location.origin, { storage: sessionStorage });
export const client = new Client(lobby);

const keys = new Set();
addEventListener("keydown", ({ code }) => keys.add(code));
addEventListener("keyup", ({ code }) => keys.delete(code));
addEventListener("blur", () => keys.clear());
const held = (/** @type {string[]} */ ...codes) => Number(codes.some((code) => keys.has(code)));

client.input = () => {
  const east = held("KeyD", "ArrowRight") - held("KeyA", "ArrowLeft");
  const north = held("KeyW", "ArrowUp") - held("KeyS", "ArrowDown");
  return { forward: east || north ? 1 : 0, yaw: Math.atan2(north, east), shove: keys.has("Space") };
};

client.on("zone", showZone);
client.on("event", showEvent);
client.on("announcement", say);
client.on("status", ({ state, reason }) => {
  find("form").hidden = state !== "closed";
  say(reason ?? (state === "playing" || state === "closed" ? "" : `${state}…`));
});

/** @param {import("/throng/index.js").Body[]} bodies */
function showBoard(bodies) {
  const players = bodies.filter(({ fields }) => fields.kind === "player");
  const leaders = players.sort((a, b) => b.fields.score - a.fields.score).slice(0, 8);
  const lines = leaders.map(({ name, fields }) => `${name}: ${fields.score}`);
  find("#board").replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
}

requestAnimationFrame(function frame(now) {
  requestAnimationFrame(frame);
  const { me, bodies } = client.frame(now);
  if (!me) return;
  draw(me, bodies, now);
  showBoard([me, ...bodies]);
});

const complain = (/** @type {Error} */ error) => say(error.message);

find("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const [name, password] = [find("#name").value, find("#password").value];
  const signingIn = event.submitter?.id === "login" ? lobby.login(name, password) : lobby.register(name, password);
  client.consent = find("#consent").checked;
  signingIn.then(() => client.join()).catch(complain);
});
lobby.allowsHosts().then((allows) => (find("#relays").hidden = !allows), complain);
if (lobby.signedIn) client.join().catch(complain);
