// Starts the real server and real browsers, and plays the page as a person would.

import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const THRONG = process.env.THRONG_BIN ?? fileURLToPath(new URL("../../../target/release/throng", import.meta.url));
const PATIENCE_MS = 60_000;
export const FRAME_MS = 150;

/** Asks until the answer is truthy, and returns it. */
export async function until(what, ask) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(50)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`gave up waiting until ${what}`);
}

export async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await new Promise((closed) => probe.close(closed));
  return port;
}

export const ENV = { ...process.env, THRONG_ADMIN_TOKEN: "admin-token" };

/** Runs a command of `throng` until the test ends. */
export function run(t, ...command) {
  const child = spawn(THRONG, command, { env: ENV, stdio: "ignore" });
  t.after(() => child.kill("SIGKILL"));
  return child;
}

/** Runs `throng serve` on loopback until the test ends. */
export const serve = (t, ...options) => serveGame(t, THRONG, ...options);

/** The path of another game's binary, which is built beside `throng`. */
export const beside = (name) => join(THRONG, "..", name);

/** Runs any game's `serve`. */
export async function serveGame(t, program, ...options) {
  const data = await mkdtemp(join(tmpdir(), "throng-arena-"));
  const address = `127.0.0.1:${await freePort()}`;
  const server = spawn(program, ["serve", "--listen", address, "--data", data, ...options], {
    env: ENV,
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  server.stderr.on("data", (text) => (log += text));
  await once(server, "spawn");
  const exited = once(server, "exit");
  t.after(async () => {
    server.kill("SIGKILL");
    await exited;
    await rm(data, { recursive: true });
  });
  await until("the server is healthy", () => {
    if (server.exitCode !== null) throw new Error(`the server stopped:\n${log}`);
    return fetch(`http://${address}/healthz`).then(
      ({ ok }) => ok,
      () => false,
    );
  });
  return `http://${address}`;
}

/** Runs `throng demo` until the test ends. Its `url` is that of the game beside the console. */
export async function demo(t, ...options) {
  const child = spawn(THRONG, ["demo", "--listen", "127.0.0.1:0", ...options], { env: ENV, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  t.after(() => (child.kill("SIGINT"), exited));
  let said = "";
  child.stdout.on("data", (text) => (said += text));
  const [url] = await until("the demo has started", () => {
    if (child.exitCode !== null) throw new Error("the demo stopped");
    return said.match(/http\S+(?=\n)/);
  });
  return { url, child };
}

/** Reads one of a server's metrics. */
export async function metric(url, name) {
  const answer = await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${ENV.THRONG_ADMIN_TOKEN}` } });
  return Number((await answer.text()).split(`\nthrong_${name} `)[1].split("\n")[0]);
}

/** Runs three nodes until the test ends. Each has its `url`, its `pid`, and a way to read a `metric`. */
export async function cluster(t, ...options) {
  const token = "admin-token";
  // Below the ports that the system hands out, since the script takes several.
  const env = { ...process.env, THRONG_BIN: THRONG, THRONG_ADMIN_TOKEN: token, PORT: 20_000 + (process.pid % 9000) };
  const script = fileURLToPath(new URL("../../../scripts/trial-cluster", import.meta.url));
  const trial = spawn(script, options, { env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(trial, "exit");
  t.after(() => (trial.kill(), exited));
  let said = "";
  trial.stdout.on("data", (text) => (said += text));
  await until("the cluster has started", () => {
    if (trial.exitCode !== null) throw new Error("the cluster stopped");
    return said.includes("Ctrl-C");
  });
  return [...said.matchAll(/at (\S+), and is process (\d+)/g)].map(([, url, pid]) => ({
    url,
    pid: Number(pid),
    metric: (name) => metric(url, name),
  }));
}

/** Stands between a browser and the server as a firewall does: it passes TCP on, and swallows UDP. */
export async function firewall(t, url) {
  const sockets = new Set();
  const proxy = createServer((near) => {
    const far = connect(Number(new URL(url).port), "127.0.0.1");
    near.pipe(far).pipe(near);
    for (const socket of [near, far]) sockets.add(socket.setNoDelay().on("error", () => {}));
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const { port } = proxy.address();
  const wall = {
    url: `http://127.0.0.1:${port}`,
    swallowed: 0,
    cut: () => sockets.forEach((socket) => socket.destroy()),
  };
  const drain = createSocket("udp4", () => wall.swallowed++).bind(port, "127.0.0.1");
  t.after(() => {
    wall.cut();
    proxy.close();
    drain.close();
  });
  return wall;
}

/** Runs in the page. Drawing every frame would take all the CPU that the server and the other browser need. */
export function drawLess(frameMs) {
  localStorage.setItem("arena.detail", "low");
  const request = requestAnimationFrame;
  globalThis.requestAnimationFrame = (draw) => setTimeout(request, frameMs, draw);
}

export function onPath(program) {
  const path = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, program))
    .find(existsSync);
  if (!path) throw new Error(`the browser tests need \`${program}\` on PATH`);
  return path;
}

/** One person at their own browser. */
export class Player {
  /** The page's uncaught errors. */
  errors = [];

  static async open(t, url, viewport = { width: 400, height: 300 }) {
    const browser = await chromium.launch({ executablePath: onPath("chromium"), args: ["--enable-unsafe-swiftshader"] });
    t.after(() => browser.close());
    const player = new Player();
    // Without a graphics card every pixel is drawn by the CPU.
    player.page = await browser.newPage({ viewport });
    player.page.setDefaultTimeout(PATIENCE_MS);
    player.page.on("pageerror", (error) => player.errors.push(error.message));
    await player.page.addInitScript(drawLess, FRAME_MS);
    await player.page.goto(url);
    return player;
  }

  async signIn(name, button = "#register", password = "a long enough password") {
    await this.page.fill("#name", name);
    await this.page.fill("#password", password);
    await this.page.click(button);
  }

  /** Enters a zone, and takes the mouse. */
  async enter(zone = ".zone") {
    await this.page.locator(zone).first().click();
    await this.resume();
  }

  async resume() {
    await this.page.click("#resume");
    await this.page.locator("#pause").waitFor({ state: "hidden" });
    await until("the avatar is drawn", async () => (await this.view()).me);
  }

  /** What the page last drew. */
  view() {
    return this.page.evaluate(async () => {
      const { play, client } = await import("/main.js");
      return { me: play.me, bodies: play.bodies, transport: client.stats.transport };
    });
  }

  /** Turns to the chest of the player with this name, once they are in view, and returns their body. */
  async face(name) {
    const other = await until(`${name} is in view`, async () =>
      (await this.view()).bodies.find((body) => body.name === name),
    );
    await this.page.evaluate(async ({ x, y }) => {
      const { play, controls } = await import("/main.js");
      controls.yaw = Math.atan2(y - play.me.y, x - play.me.x);
      controls.pitch = Math.atan2(-0.5, Math.hypot(x - play.me.x, y - play.me.y));
    }, other);
    return other;
  }

  /** Holds a key until `done` says so of the view. */
  async hold(key, what, done) {
    await this.page.keyboard.down(key);
    await until(what, async () => done(await this.view()));
    await this.page.keyboard.up(key);
  }

  /** Waits for an element to hold some text. */
  reads(selector, text) {
    return this.page.locator(selector, { hasText: text }).waitFor();
  }
}

export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
