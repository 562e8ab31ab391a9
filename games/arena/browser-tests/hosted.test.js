import assert from "node:assert/strict";
import { test } from "node:test";
import { Player, distance, metric, run, serve, until } from "./stage.js";

test("a player who agrees plays and talks in an instance on a host, and plays on when that is killed", async (t) => {
  const url = await serve(t, "--allow-hosts", "--workload", "yard");
  run(t, "bots", url, "--count", "4", "--behaviour", "idle", "--consent");
  const ada = await Player.open(t, url);
  await ada.signIn("Ada");
  await ada.page.check("#consent");
  await ada.enter();
  await ada.page.evaluate(async () => {
    const { client } = await import("/main.js");
    Object.assign(globalThis, { client, states: [], lines: [] });
    client.on("status", ({ state }) => globalThis.states.push(state));
    client.on("chat", ({ text }) => globalThis.lines.push(text));
  });
  const isHosted = () => ada.page.evaluate(() => globalThis.client.stats.isHosted);
  const host = run(t, "host", url);

  await until("she is on the host", isHosted);
  const start = (await ada.view()).me;
  await ada.page.evaluate(() => globalThis.client.social.say("hello", "near"));
  await until("she hears herself", () => ada.page.evaluate(() => globalThis.lines.includes("hello")));
  await ada.hold("w", "Ada has moved", ({ me }) => distance(me, start) > 0.2);
  const checked = await metric(url, "hosted_samples_checked_total");
  await until("her samples have been checked", async () => (await metric(url, "hosted_samples_checked_total")) > checked + 30);
  assert.ok((await ada.view()).bodies.some((body) => body.name.startsWith("Bot")));

  await until("she is on the host", isHosted);
  host.kill("SIGKILL");
  await until("she is back", () => ada.page.evaluate(() => !globalThis.client.stats.isHosted && globalThis.client.stats.snapshotsPerSecond > 10));
  // A signature or a sample that differed from the Rust client's would show as one of these.
  for (const reason of ["falsified", "disputed"]) assert.equal(await metric(url, `homecomings_total{reason="${reason}"}`), 0);
  assert.deepEqual(await ada.page.evaluate(() => globalThis.states), [], "she never lost her connection");
  assert.deepEqual(ada.errors, []);
});
