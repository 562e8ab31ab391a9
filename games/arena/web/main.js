// Starts the page. Its parts are exported for the browser's console and for tests.

import { Client, Lobby } from "/throng/index.js";
import { drawBackdrop } from "./backdrop.js";
import { Controls } from "./controls.js";
import { byId, element, log, write } from "./dom.js";
import { Chat } from "./hud/chat.js";
import { Menu } from "./menu.js";
import { People } from "./people.js";
import { Play } from "./play.js";
import { Renderer } from "./render/renderer.js";

addEventListener("error", ({ error }) => write("problem", error?.message ?? ""));

const canvas = /** @type {HTMLCanvasElement} */ (byId("world"));
const detail = /** @type {HTMLInputElement} */ (byId("detail"));
const sensitivity = /** @type {HTMLInputElement} */ (byId("sensitivity"));
const transport = /** @type {"webtransport" | "websocket" | null} */ (
  new URLSearchParams(location.search).get("transport")
);
detail.checked = localStorage.getItem("arena.detail") !== "low";
sensitivity.value = localStorage.getItem("arena.sensitivity") ?? "1";

const renderer = new Renderer(canvas, detail.checked);
const lobby = new Lobby();
export const client = new Client(lobby, { transport: transport ?? undefined });
export const controls = Object.assign(new Controls(canvas), { sensitivity: sensitivity.valueAsNumber });
export const play = new Play(client, controls, renderer);
const menu = new Menu(lobby, client);
client.on("announcement", (text) => log("announcements", element("li", "", text), 2));
const chat = new Chat(client, () => play.me?.id);
const people = new People(client, menu, chat);
controls.onKey = (/** @type {string} */ code) => {
  if (code === "Enter" || code === "NumpadEnter") chat.open();
  else if (code === "KeyP") people.open();
  else play.key(code);
};

// The seat survives a reload, which is the simplest way to a new WebGL context.
detail.addEventListener("change", () => {
  localStorage.setItem("arena.detail", detail.checked ? "high" : "low");
  location.reload();
});
canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
canvas.addEventListener("webglcontextrestored", () => location.reload());
sensitivity.addEventListener("change", () => {
  localStorage.setItem("arena.sensitivity", sensitivity.value);
  controls.sensitivity = sensitivity.valueAsNumber;
  sensitivity.blur();
});
// The box is on two screens, so that a player can change their mind without leaving.
const consents = ["consent", "consent-paused"].map((id) => /** @type {HTMLInputElement} */ (byId(id)));
lobby.allowsHosts().then((allowsHosts) => {
  if (!allowsHosts) return;
  const agree = (/** @type {boolean} */ agrees) => {
    localStorage.setItem("arena.consent", String((client.consent = agrees)));
    for (const box of consents) box.checked = agrees;
  };
  agree(localStorage.getItem("arena.consent") === "true");
  for (const box of consents) {
    box.addEventListener("change", () => (agree(box.checked), box.blur()));
    box.closest("label")?.removeAttribute("hidden");
  }
}, console.warn);
for (const target of [canvas, byId("resume")]) {
  target.addEventListener("click", () => menu.screen === "playing" && controls.lock());
}
document.addEventListener("pointerlockchange", () => document.body.classList.toggle("locked", controls.locked));

let drawnAt = performance.now();
function frame() {
  requestAnimationFrame(frame);
  const now = performance.now();
  const seconds = Math.max(now - drawnAt, 1) / 1000;
  drawnAt = now;
  controls.enabled = menu.screen === "playing";
  if (controls.enabled) play.draw(now, seconds);
  else drawBackdrop(renderer, now / 1000);
}
requestAnimationFrame(frame);
menu.start();
