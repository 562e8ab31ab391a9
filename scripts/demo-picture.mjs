#!/usr/bin/env node
// Retakes docs/img/demo.png, or the file that it is given: it runs the demo, uses its page, and keeps one screenshot.
// It needs a release build or THRONG_BIN, `npm ci`, and `chromium` and `pngquant` on PATH. BOTS sizes the crowd.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Player, demo, until } from "../games/arena/browser-tests/stage.js";

const PICTURE = process.argv[2] ?? new URL("../docs/img/demo.png", import.meta.url);
const BYTES_MAX = 400_000;
const BOTS = Number(process.env.BOTS ?? 250);
const GATHERING_MS = 30_000;

/** Runs in each frame. With no graphics card, drawing takes the CPU that the nodes need, so the game draws only when told. */
function drawOnRequest() {
  localStorage.setItem("arena.detail", "high");
  localStorage.setItem("arena.consent", "true");
  if (location.pathname === "/") globalThis.requestAnimationFrame = (draw) => (globalThis.drawFrame = draw);
}

/** Runs in the game. It enters the city until it has a long view from off the rim, leaves, and names a place in that view. */
async function findViewpoint() {
  const { client, play } = await import("/main.js"), { cast, direction } = await import("/geometry.js");
  for (;;) {
    await client.join({ zone: "sprawl" });
    const { x, y } = client.frame(performance.now()).me, inward = Math.atan2(200 - y, 200 - x);
    const isOpen = (yaw) => [-0.15, 0, 0.15].every((aside) => cast([x, y, 1.5], direction(yaw + aside, 0), 30, play.zone.blocks) >= 30);
    const yaw = Array.from({ length: 21 }, (_, step) => inward + (step - 10) * 0.15).find(isOpen);
    if (yaw !== undefined && Math.hypot(x - 200, y - 200) < 190) {
      client.leave();
      return { yaw, place: [x + 22 * Math.cos(yaw), y + 22 * Math.sin(yaw)] };
    }
    await client.join({ zone: "pit" });
  }
}

/** Runs in the console. */
async function pointOnMap([x, y]) {
  const { Camera } = await import("/console/camera.js"), { clientWidth: width, clientHeight: height } = document.getElementById("map");
  const camera = Object.assign(new Camera(), { width, height });
  camera.fit([400, 400]);
  const [left, top] = camera.toScreen(x, y);
  return { x: left, y: top };
}

/** Runs in the game. */
async function drawTowards(yaw) {
  const { controls } = await import("/main.js");
  Object.assign(controls, { yaw, pitch: 0.1 });
  globalThis.drawFrame();
}

/** With as many colours as fit. */
function squeezed(png) {
  for (const colours of [256, 192, 128]) {
    const small = execFileSync("pngquant", ["--speed=1", "--floyd=0.4", "--strip", String(colours), "-"], { input: png });
    if (small.length <= BYTES_MAX) return small;
  }
  throw new Error(`the picture does not fit in ${BYTES_MAX} bytes`);
}

const cleanUps = [], run = { after: (cleanUp) => cleanUps.push(cleanUp) };
try {
  const { url } = await demo(run, "--bots", String(BOTS), "--volunteers", "3");
  const { page } = await Player.open(run, new URL("/healthz", url).href, { width: 1920, height: 820 });
  await page.emulateMedia({ reducedMotion: "reduce" });
  await page.addInitScript(drawOnRequest);
  await page.goto(url);
  const [game, desk] = page.mainFrame().childFrames();
  await until("the bots are in", async () => (await desk.locator("#figure-players b").innerText()) === String(BOTS));

  await Object.assign(new Player(), { page: game }).signIn("Ada");
  await game.locator("#zone-sprawl").waitFor();
  const { yaw, place } = await game.evaluate(findViewpoint);
  await desk.locator("#map").click({ position: await desk.evaluate(pointOnMap, place) });
  await desk.getByRole("button", { name: "Send the crowd" }).click();
  await sleep(GATHERING_MS);

  // She comes back where she left, and is shielded for a while.
  await game.locator("#zone-sprawl").click();
  await game.locator("#resume").click();
  await game.locator("#pause").waitFor({ state: "hidden" });
  for (let frame = 0; frame < 4; frame++) {
    await game.evaluate(drawTowards, yaw);
    await sleep(300);
  }
  writeFileSync(PICTURE, squeezed(await page.screenshot()));
} finally {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
}
