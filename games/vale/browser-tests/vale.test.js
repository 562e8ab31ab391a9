import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { promisify } from "node:util";
import { ENV, Player, beside, distance, metric, serveGame, until } from "../../arena/browser-tests/stage.js";

const VALE = beside("vale");
const WINDOW = { width: 900, height: 600 };
/** Open ground just south of the village. */
const PLOT = { x: 81, y: 69 };

const look = (player) => player.page.evaluate(async () => (await import("/main.js")).view);
const has = (player, item, count) => player.reads(`#pack-${item} b`, new RegExp(`^${count}$`));

async function arrive(t, url, name) {
  const player = await Player.open(t, url, WINDOW);
  await player.signIn(name);
  await has(player, "coin", 10);
  await until("the avatar is drawn", () => look(player));
  return player;
}

/** Clicks a place, or as far towards it as is clear of the cards. */
async function click(player, place, button = "left") {
  const { me } = await look(player), pixels = 26 * Math.min(1, 6 / distance(me, place));
  await player.page.mouse.click(WINDOW.width / 2 + (place.x - me.x) * pixels, WINDOW.height / 2 - (place.y - me.y) * pixels, { button });
}

async function walk(player, place) {
  await until("the settler is there", async () => distance((await look(player)).me, place) < 2 || void (await click(player, place, "right")));
  await until("the settler stands still", async () => {
    const { me } = await look(player);
    await player.page.waitForTimeout(400);
    return distance(me, (await look(player)).me) < 0.01;
  });
}

/** A service for gift codes, on loopback. */
async function giftService(t) {
  const calls = [];
  const server = createServer(async (request, response) => {
    calls.push({ path: request.url, key: request.headers["idempotency-key"], ...(await json(request)) });
    response.end(JSON.stringify({ coins: 30 }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => (server.closeAllConnections(), server.close()));
  return { calls, url: `http://127.0.0.1:${server.address().port}` };
}

test("with lag, two settlers redeem, buy, gather, build, trade and talk, and it all replays", async (t) => {
  const [gifts, folder] = [await giftService(t), await mkdtemp(join(tmpdir(), "throng-vale-"))];
  const recording = join(folder, "vale.rec");
  const url = await serveGame(t, VALE, "--service", `gifts=${gifts.url}`, "--record", recording, "--delay-ms", "80", "--loss", "0.02");
  t.after(() => rm(folder, { recursive: true }));
  const [ada, bea] = [await arrive(t, url, "Ada"), await arrive(t, url, "Bea")];

  await walk(ada, { x: 80, y: 82 });
  await ada.page.fill("#code", "HARVEST");
  await ada.page.press("#code", "Enter");
  await has(ada, "coin", 40);
  assert.match(gifts.calls[0].key, /^[0-9a-f]{32}$/);
  assert.deepEqual(gifts.calls, [{ path: "/redeem", key: gifts.calls[0].key, account: (await look(ada)).me.id, code: "HARVEST" }]);
  assert.equal(await metric(url, "calls_answered_total"), 1);
  for (const count of [1, 2, 3]) {
    await ada.page.getByLabel("Buy wood").click();
    await has(ada, "wood", count);
  }

  await walk(ada, PLOT);
  const { bodies } = await look(ada);
  const [tree] = bodies.filter(({ fields }) => fields.kind === "tree").sort((a, b) => distance(a, PLOT) - distance(b, PLOT));
  await walk(ada, tree);
  await click(ada, { x: tree.x, y: tree.y + 0.7 });
  await until("Ada has felled the tree", async () => (await look(ada)).bodies.find(({ id }) => id === tree.id).fields.taken === 3);
  await until("she has its wood", async () => Number(await ada.page.textContent("#pack-wood b")) >= 6);

  await Promise.all([walk(ada, { x: 83, y: 72 }), walk(bea, { x: 80, y: 71 })]);
  await ada.page.click("#tool-stall");
  await ada.page.selectOption("[name=ware]", "seed");
  await click(ada, PLOT);
  await bea.reads("#wares", "1 seed, at 2 coins each");
  await bea.page.click("#shop");
  await has(bea, "seed", 5);
  await ada.reads("#feed", "Bea bought 1 seed at your stall");

  const seen = (await look(bea)).bodies.find(({ name }) => name === "Ada");
  await click(bea, { x: seen.x, y: seen.y + 0.7 });
  await bea.page.selectOption("[name=give]", "seed");
  await bea.page.click("#propose");
  await ada.reads("#terms", "Bea offers 1 seed for 1 coin");
  await ada.page.click("#accept");
  await has(bea, "coin", 9);

  await bea.page.fill("#line", "<img src=x>");
  await bea.page.press("#line", "Enter");
  await ada.reads("#feed", "Bea: <img src=x>");
  await promisify(execFile)(VALE, ["admin", "--url", url, "announce", "<b>Fair</b> at noon"], { env: ENV });
  await ada.reads("#feed .announcement", "<b>Fair</b> at noon");
  await bea.page.reload();
  await has(bea, "seed", 4);
  await bea.reads("#ranks", /1\. Ada\s*3/);
  assert.deepEqual([...ada.errors, ...bea.errors], []);

  const { ticks, faults } = JSON.parse((await promisify(execFile)(VALE, ["replay", recording, "--json"])).stdout);
  assert.ok(ticks > 100 && faults === 0);
  await assert.rejects(promisify(execFile)(beside("throng"), ["replay", recording]), /it is a recording of "Vale"/);
});
