// Joins the server at a URL twice, and times lines to the whole zone from one player to the other.

import { setTimeout as sleep } from "node:timers/promises";
import { Client, Lobby } from "../../sdk/js/index.js";

const LINES = 5;

/** @param {string} name */
async function join(name) {
  const lobby = new Lobby(process.argv[2]);
  await lobby.register(`${name} ${process.pid}`, "only for timing");
  const client = new Client(lobby);
  await client.join();
  return client;
}

const speaker = await join("speaker"), listener = await join("listener"), times = [];
for (let line = 0; line < LINES; line++) {
  await sleep(400 + Math.random() * 100);
  const began = performance.now();
  speaker.social.say(`line ${line}`, "zone");
  await new Promise((heard) => listener.on("chat", heard));
  times.push(performance.now() - began);
}
speaker.leave();
listener.leave();
console.log(JSON.stringify({ heard_ms: times.sort((a, b) => a - b)[LINES >> 1] }));
