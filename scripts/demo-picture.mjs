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
  if (location.pathname !== "/") return;
  localStorage.setItem("arena.detail", "high");
  localStorage.setItem("arena.consent", "true");
  globalThis.requestAnimationFrame = (draw) => (globalThis.drawFrame = draw);
}

/** Runs in the game. It enters the city until it stands in a street near the middle, leaves, and names a place up that street. */
async function findViewpoint() {
  const { client } = await import("/main.js");
  for (;;) {
    await client.join({ zone: "pit" });
    await client.join({ zone: "sprawl" });
    const { x, y } = client.frame(performance.now()).me;
    if (Math.abs(((y + 20) % 40) - 20) > 3 || Math.hypot(x - 200, y - 200) > 120) continue;
    client.leave();
    return [x + 30, y];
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
async function drawUpStreet() {
  const { controls } = await import("/main.js");
  Object.assign(controls, { yaw: 0, pitch: 0.1 });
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
  const { url } = await demo(run, "--nodes", "4", "--bots", String(BOTS), "--volunteers", "4");
  const { page } = await Player.open(run, new URL("/healthz", url).href, { width: 1920, height: 800 });
  await page.emulateMedia({ reducedMotion: "reduce" });
  await page.addInitScript(drawOnRequest);
  await page.goto(url);
  const [game, desk] = page.mainFrame().childFrames();
  await until("the bots are in", async () => (await desk.locator("#figure-players b").innerText()) === String(BOTS));

  await Object.assign(new Player(), { page: game }).signIn("Ada");
  await game.locator("#zone-sprawl").waitFor();
  const place = await game.evaluate(findViewpoint);
  await desk.locator("#map").click({ position: await desk.evaluate(pointOnMap, place) });
  await desk.getByRole("button", { name: "Send the crowd" }).click();
  await sleep(GATHERING_MS);

  // She comes back where she left, and is shielded for a while.
  await game.locator("#zone-sprawl").click();
  await game.locator("#resume").click();
  await game.locator("#pause").waitFor({ state: "hidden" });
  for (let frame = 0; frame < 6; frame++) {
    await game.evaluate(drawUpStreet);
    await sleep(300);
  }
  writeFileSync(PICTURE, squeezed(await page.screenshot()));
} finally {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
}
