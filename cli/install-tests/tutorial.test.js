// Plays the tutorial's finished game.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Player, cluster, distance, freePort, run, serve, until } from "../../games/arena/browser-tests/stage.js";

/** Runs in the page: holds the keys that lead to coins until the load is three, and then to the well. */
async function gather() {
  const { client } = await import("/main.js");
  const press = (code, isDown) => dispatchEvent(new globalThis.KeyboardEvent(isDown ? "keydown" : "keyup", { code }));
  const timer = setInterval(() => {
    const { me, bodies } = client.frame(performance.now()), isDone = me.fields.best >= 3;
    const away = ({ x, y }) => Math.hypot(x - me.x, y - me.y);
    const wanted = bodies.filter(({ fields }) => fields.kind === (me.fields.load < 3 ? "coin" : "well"));
    const [{ x, y } = me] = isDone ? [] : wanted.sort((a, b) => away(a) - away(b));
    Object.entries({ KeyD: x - me.x, KeyA: me.x - x, KeyW: y - me.y, KeyS: me.y - y }).forEach(([code, gap]) => press(code, gap > 0.5));
    if (isDone) clearInterval(timer);
  }, 30);
  client.on("event", ({ banked }, source) => source.name === "Ada" && (globalThis.banked = banked));
}

async function arrive(t, url, name, consents = false) {
  const player = await Player.open(t, url, { width: 640, height: 480 });
  if (consents) await player.page.check("#consent");
  await player.signIn(name);
  await player.reads("#board", name);
  player.view = () =>
    player.page.evaluate(async () => {
      const { client } = await import("/main.js");
      return { ...client.frame(performance.now()), ...client.stats, ...client.status };
    });
  return player;
}

/** One walks, and the other must see it: prediction alone would prove nothing. */
async function walksInSightOf(ada, bea) {
  const seen = async () => (await bea.view()).bodies.find(({ name }) => name === "Ada");
  const start = await until("Bea sees Ada", seen), key = start.x < 40 ? "d" : "a";
  await ada.page.keyboard.down(key);
  await until("Bea sees Ada walk", async () => distance((await seen()) ?? start, start) > 2);
  await ada.page.keyboard.up(key);
}

test("two browsers see the new rule and field, and the gem outlasts a kill", async (t) => {
  const data = await mkdtemp(join(tmpdir(), "throng-tutorial-")), address = `127.0.0.1:${await freePort()}`;
  const url = `http://${address}`, start = () => run(t, "serve", "--listen", address, "--data", data);
  const isUp = () => fetch(`${url}/healthz`).then(({ ok }) => ok, () => false);
  const server = start();
  await until("the server is up", isUp);
  const [ada, bea] = await Promise.all(["Ada", "Bea"].map((name) => arrive(t, url, name)));

  await ada.page.evaluate(gather);
  await ada.reads("#gems", "Gems: 1");
  const { best, score } = await until("her haul shows", async () => {
    const { fields } = (await ada.view()).me;
    return fields.best >= 3 && fields;
  });
  await until("it paid ten more", async () => (await ada.page.evaluate(() => globalThis.banked)) === 10 + best ** 2);
  await bea.reads("#board", `Ada: ${score}, best haul ${best}`);

  server.kill("SIGKILL");
  await once(server, "exit");
  start();
  t.after(() => rm(data, { recursive: true, maxRetries: 5 }));
  await until("the server is up again", isUp);
  await ada.page.reload();
  await ada.reads("#gems", "Gems: 1");
  await walksInSightOf(ada, bea);
  assert.deepEqual([...ada.errors, ...bea.errors], []);
});

test("on three nodes two players meet, and play on when one's node is killed", async (t) => {
  const nodes = await cluster(t);
  const [ada, bea] = await Promise.all(["Ada", "Bea"].map((name, index) => arrive(t, nodes[index].url, name)));
  await walksInSightOf(ada, bea);
  const players = await Promise.all(nodes.map((node) => node.metric("players")));
  process.kill(nodes[players.findIndex((count) => count > 0)].pid, "SIGKILL");
  await walksInSightOf(ada, bea);
  assert.deepEqual([...ada.errors, ...bea.errors], []);
});

test("a player who agrees plays through a relay", async (t) => {
  const url = await serve(t, "--allow-hosts");
  run(t, "host", url);
  run(t, "bots", url, "--count", "20", "--consent", "--seconds", "120");
  const ada = await arrive(t, url, "Ada", true);
  await until("a second's snapshots have come by the relay", async () => (await ada.view()).relayedFraction > 0.9);
  assert.ok((await ada.view()).bodies.some(({ name }) => name.startsWith("Bot")));
  assert.deepEqual(ada.errors, []);
});
