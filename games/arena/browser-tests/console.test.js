import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Player, demo, serve, until } from "./stage.js";

const TRICK = "<img src=x>";
const VIEWS = ["World", "Nodes", "Hosts", "Players", "Broadcast", "Audit"];

/** Tabs to the control with this text or label. */
async function tabTo(page, name) {
  const focused = () => page.evaluate(() => {
    const { ariaLabel, labels, innerText } = document.activeElement;
    return document.activeElement === document.body ? "" : (ariaLabel ?? labels?.[0]?.innerText ?? innerText);
  });
  for (let presses = 0; !(await focused()).startsWith(name); presses++) {
    assert.ok(presses < 80, `the keyboard never reaches ${name}`);
    await page.keyboard.press("Tab");
  }
}

async function press(page, name) {
  await tabTo(page, name);
  await page.keyboard.press("Enter");
}

async function fill(page, name, text) {
  await page.getByLabel(name).waitFor();
  await tabTo(page, name);
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.type(text);
  await page.keyboard.press("Enter");
}

test("an operator with only a keyboard and a phone's width announces, finds, edits and bans", async (t) => {
  const url = await serve(t, "--workload", "crowd", "--players", "20");
  const [player, operator] = await Promise.all([Player.open(t, url), Player.open(t, `${url}/console`, { width: 360, height: 740 })]);
  const { page } = operator;
  await player.signIn(TRICK);
  await player.enter();

  await fill(page, "Admin token", "a guess");
  await operator.reads("#sign-in-problem", "not the admin token");
  await fill(page, "Admin token", "admin-token");
  await operator.reads("#map-note", "1 player");
  await tabTo(page, "Map");
  await page.keyboard.press("ArrowUp");
  await operator.reads("#shard h2", "Shard of cell");

  await press(page, "Broadcast");
  await fill(page, "Text", `Beware of ${TRICK}`);
  await player.reads("#announcements", `Beware of ${TRICK}`);

  await press(page, "Players");
  await fill(page, "Find a player", "img");
  await operator.reads("#found", TRICK);
  await press(page, TRICK);
  await operator.reads("#record h2.name", TRICK);
  await fill(page, "score", "many");
  await operator.reads("#toasts", "Score takes values such as 0");
  await fill(page, "score", "4321");
  await until("the avatar has the score", async () => (await player.view()).me?.fields.score === 4321);
  await operator.reads("#toasts", "The fields are saved");
  await press(page, "Mute");
  await page.locator("dialog[open]").waitFor();
  await press(page, "Mute");
  await operator.reads("#record", "Unmute");
  await press(page, "Ban");
  await fill(page, "Reason", "Naming");
  await player.reads("#problem", "Naming");
  await operator.reads("#record", "Lift ban");

  for (const view of VIEWS) {
    await press(page, view);
    await page.locator(`#${view.toLowerCase()} :is(h2, label)`).first().waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, `${view} is too wide`);
  }
  assert.deepEqual(await page.locator("#audit .badge").allInnerTexts(), ["ban", "mute", "edit", "announce"]);
  await operator.reads("#audit a >> nth=0", TRICK);
  assert.deepEqual([await page.locator("img[src=x]").count(), await player.page.locator("img").count()], [0, 0]);
  assert.deepEqual([operator.errors, player.errors], [[], []]);
});

test("in the demo, play and the console go on while every first node is killed", async (t) => {
  const { url, child } = await demo(t, "--nodes", "2", "--bots", "6");
  const visitor = await Player.open(t, url, { width: 500, height: 500 });
  const [game, desk] = await until("both frames are there", () => {
    const frames = visitor.page.mainFrame().childFrames();
    return frames[1]?.url().includes("/console/") && frames;
  });
  const admin = (route) => desk.evaluate(async (route) => (await import("/console/api.js")).get(route), route).catch(() => null);
  const inGame = Object.assign(new Player(), { page: game });
  await inGame.signIn("Ada");
  await game.locator("#zone-sprawl").click();
  const tick = () => game.evaluate(async () => (await import("/main.js")).client.frame(performance.now()).tick);
  const settled = async (count) => {
    let nodes = [];
    const isSafe = (node) => node.standing === "active" && node.replicas.length === 1;
    const isSettled = async () => {
      const cluster = await admin("cluster");
      nodes = cluster?.nodes ?? [];
      return cluster?.totals.players === 7 && nodes.length === count && nodes.every(isSafe);
    };
    await until(`${count} nodes carry everyone`, isSettled).catch((error) => assert.fail(`${error.message}: ${JSON.stringify(nodes)}`));
    return nodes;
  };

  const first = await settled(2);
  const spread = async () => {
    const bots = (await admin("cluster?instance=sprawl"))?.map.players.filter((dot) => dot[3] !== "Ada");
    return bots?.length === 6 ? bots.reduce((sum, [, x, y]) => sum + Math.hypot(x - 200, y - 200), 0) / 6 : NaN;
  };
  const before = await until("all bots are on the map", spread);
  await desk.getByRole("button", { name: "Send the crowd" }).click();

  // A node that a busy machine stalls starts again under a new id, so only its machine names it for long.
  for (const { machine } of first) {
    await desk.getByRole("button", { name: "Add a node" }).click();
    await settled(3);
    await desk.getByRole("link", { name: "Nodes" }).click();
    const row = desk.locator("#nodes tr", { hasText: machine });
    await row.getByRole("button", { name: "Kill node" }).click();
    await row.waitFor({ state: "detached" });
    await desk.getByRole("link", { name: "World" }).click();
    await settled(2);
    const since = await tick();
    await until("snapshots come", async () => (await tick()) > since + 10);
  }

  await desk.getByRole("button", { name: "Add volunteers" }).click();
  await until("hosts have come", async () => (await admin("cluster"))?.totals.hosts === 3);
  await until("the bots close in", async () => (await spread()) < Math.max(before - 20, 50));

  // With no front before it, the page must find the other node by itself.
  const { page } = visitor, [doomed, heir] = await settled(2), { tile, columns, cells } = await admin("zones/sprawl");
  await page.goto(`${doomed.url}/console#token=admin-token`);
  await page.locator("#map-note", { hasText: "players" }).waitFor();
  await page.locator("#map").press("ArrowUp");
  const [move] = await Promise.all([page.waitForRequest("**/shards/move"), page.getByRole("button", { name: "Move shard" }).click()]);
  // The borders follow the crowd, so the shard's first cell may by now be another shard's.
  assert.equal(move.postDataJSON().cell, cells[Math.floor(200 / tile) * (columns + 1)]);
  await page.getByRole("button", { name: "Release" }).waitFor();
  await page.getByRole("link", { name: "Nodes" }).click();
  await page.locator("#nodes tr", { hasText: doomed.machine }).getByRole("button", { name: "Drain node" }).click();
  await page.getByRole("button", { name: "Drain", exact: true }).click();
  await page.locator("#nodes tr", { hasText: doomed.machine }).waitFor({ state: "detached" });
  await page.waitForResponse((response) => response.url().startsWith(`${heir.url}/api/admin/cluster`) && response.ok());
  assert.deepEqual(visitor.errors, []);
  child.kill("SIGINT");
  assert.deepEqual(await once(child, "exit"), [0, null]);
});
