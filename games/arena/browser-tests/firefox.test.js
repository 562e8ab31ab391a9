import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import puppeteer from "puppeteer-core";
import { FRAME_MS, Player, distance, drawLess, onPath, serve, until } from "./stage.js";

/** Playwright drives only a Firefox of its own making. Puppeteer drives the stock one, by WebDriver BiDi. */
class FirefoxPlayer extends Player {
  static async open(t, url) {
    // Without a screen Firefox has no WebGL.
    const screen = spawn(onPath("Xvfb"), ["-displayfd", "1", "-screen", "0", "640x480x24"]);
    let browser = null;
    t.after(() => Promise.resolve(browser?.close()).finally(() => screen.kill()));
    const [display] = await once(screen.stdout, "data");
    browser = await puppeteer.launch({
      headless: false,
      env: { ...process.env, DISPLAY: `:${parseInt(display)}` },
      browser: "firefox",
      executablePath: onPath("firefox"),
      defaultViewport: { width: 400, height: 300 },
      extraPrefsFirefox: { "webgl.force-enabled": true },
    });
    const player = new FirefoxPlayer();
    // The first tab leaves the focus in the address bar, and so cannot take the mouse.
    player.page = await browser.newPage();
    player.page.on("pageerror", (error) => player.errors.push(error.message));
    await player.page.evaluateOnNewDocument(drawLess, FRAME_MS);
    await player.page.goto(url);
    return player;
  }

  async signIn(name) {
    await this.page.locator("#name").fill(name);
    await this.page.locator("#password").fill("a long enough password");
    await this.page.locator("#register").click();
  }

  async enter() {
    await this.page.locator(".zone").click();
    await this.resume();
  }

  async resume() {
    await this.page.locator("#resume").click();
    await this.page.waitForSelector("#pause", { hidden: true });
    await until("the avatar is drawn", async () => (await this.view()).me);
  }
}

test("Firefox plays over each transport, and hits a player in Chromium", async (t) => {
  const url = await serve(t, "--workload", "crowd", "--players", "2");
  const ada = await FirefoxPlayer.open(t, `${url}/?transport=webtransport`);
  const bea = await Player.open(t, url);
  for (const [name, player] of Object.entries({ Ada: ada, Bea: bea })) {
    await player.signIn(name);
    await player.enter();
  }
  assert.equal((await ada.view()).transport, "webtransport");
  const start = await bea.face("Ada");
  await ada.hold("w", "Ada has walked 3 m", ({ me }) => distance(me, start) > 3);
  await until("Bea sees Ada where Ada does", async () => distance(await bea.face("Ada"), (await ada.view()).me) < 0.1);

  await ada.page.goto(`${url}/?transport=websocket`);
  await ada.resume();
  assert.equal((await ada.view()).transport, "websocket");
  // Firing ends Bea's spawn shield.
  await bea.page.mouse.click(200, 150);
  await until("Bea has no shield", async () => (await ada.face("Bea")).fields.aura === "none");
  await ada.page.mouse.down();
  await bea.reads("#killer", "Downed by Ada");
  assert.deepEqual([...ada.errors, ...bea.errors], []);
});
