import assert from "node:assert/strict";
import { test } from "node:test";
import { Player, distance, run, serve, until } from "./stage.js";

test("a player who agrees plays through a relay, and plays on when it is killed", async (t) => {
  const url = await serve(t, "--allow-hosts", "--workload", "crowd", "--players", "20");
  // One rider alone would save the server nothing.
  run(t, "bots", url, "--count", "20", "--consent");
  const host = run(t, "host", url);
  const ada = await Player.open(t, url);
  await ada.signIn("Ada");
  assert.equal(await ada.page.isChecked("#consent"), false);
  await ada.page.check("#consent");
  await ada.enter();
  await ada.page.evaluate(async () => {
    const { client } = await import("/main.js");
    globalThis.states = [];
    client.on("status", ({ state }) => globalThis.states.push(state));
  });
  const stats = () => ada.page.evaluate(async () => ({ ...(await import("/main.js")).client.stats }));

  await until("a second's snapshots have come by the relay", async () => (await stats()).relayedFraction > 0.9);
  await ada.reads("#network", "relayed");
  assert.ok((await ada.view()).bodies.some((body) => body.name.startsWith("Bot")));
  const start = (await ada.view()).me;
  await ada.hold("w", "Ada has walked 3 m", ({ me }) => distance(me, start) > 3);

  await until("she is on the relay", async () => (await stats()).relayedFraction > 0.9);
  host.kill("SIGKILL");
  await until("her snapshots come directly", async () => {
    const { relayedFraction, snapshotsPerSecond } = await stats();
    return relayedFraction === 0 && snapshotsPerSecond > 10;
  });
  const before = (await ada.view()).me;
  await ada.hold("s", "Ada has walked back", ({ me }) => distance(me, before) > 2);
  assert.deepEqual(await ada.page.evaluate(() => globalThis.states), [], "she never lost her connection");
  assert.deepEqual(ada.errors, []);
});
