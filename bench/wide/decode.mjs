// Joins the server at a URL, records its view for some seconds, and times the JavaScript client on that.

import { setTimeout as sleep } from "node:timers/promises";
import { Reader } from "../../sdk/js/bits.js";
import { Client, Lobby } from "../../sdk/js/index.js";
import { Play } from "../../sdk/js/play.js";
import { Protocol } from "../../sdk/js/protocol.js";
import { View } from "../../sdk/js/view.js";

const [url, seconds = "5"] = process.argv.slice(2);
const ROUNDS = 5;

/** @type {Map<number, Uint8Array[]>} The blocks of each tick's packets. */
const ticks = new Map();
const { apply } = View.prototype, { handlePacket } = Protocol.prototype;
let welcome;
View.prototype.apply = function (reader, tick) {
  const bytes = [];
  while (reader.hasMore()) bytes.push(reader.fixed(8));
  ticks.set(tick, [...(ticks.get(tick) ?? []), Uint8Array.from(bytes)]);
};
Protocol.prototype.handlePacket = function (now, packet) {
  handlePacket.call(this, now, packet);
  welcome = this.play?.welcome;
};

const lobby = new Lobby(url);
await lobby.register(`timer ${process.pid}`, "only for timing");
const client = new Client(lobby);
await client.join();
await sleep(Number(seconds) * 1000);
client.leave();

/** The mean milliseconds to decode a tick and to place every body for a frame, and how many bodies there were. */
function replay() {
  const { view } = new Play(welcome);
  let decoding = 0, drawing = 0, bodies = 0;
  for (const [tick, packets] of ticks) {
    const began = performance.now();
    for (const packet of packets) apply.call(view, new Reader(packet), tick);
    const decoded = performance.now();
    bodies = view.bodies(tick - 1.5, 0).length;
    decoding += decoded - began;
    drawing += performance.now() - decoded;
  }
  return { bodies, decode_ms: decoding / ticks.size, draw_ms: drawing / ticks.size };
}

const rounds = Array.from({ length: ROUNDS }, replay).sort((a, b) => a.decode_ms - b.decode_ms);
console.log(JSON.stringify(rounds[ROUNDS >> 1]));
