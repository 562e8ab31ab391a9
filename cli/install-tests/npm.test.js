// Uses the packed npm package, from a copy of the three.js example.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { Player, distance, freePort, serve, until } from "../../games/arena/browser-tests/stage.js";
import { output, throng } from "./commands.mjs";

const OPEN_SQUARE = ["--workload", "crowd", "--players", "2"];
const cwd = await mkdtemp(join(tmpdir(), "throng-npm-"));
const write = (name, text) => writeFile(join(cwd, name), text);

before(async () => {
  await cp(new URL("../../examples/three", import.meta.url), cwd, { recursive: true });
  await output("npm", ["install", "--no-audit", "--no-fund", process.env.THRONG_TARBALL], { cwd });
  await write("src/schema.ts", await throng("schema", "typescript"));
  await write("package.mjs", 'export * from "throng-client";');
});
after(() => rm(cwd, { recursive: true }));

/** A player in this process. */
async function inNode(t, url, name, options) {
  const { Client, Lobby } = await import(pathToFileURL(join(cwd, "package.mjs")));
  const lobby = new Lobby(url), client = new Client(lobby, options), news = [];
  for (const kind of ["enter", "change", "leave"]) client.on(kind, (body, before) => news.push({ kind, body, before }));
  t.after(() => client.leave());
  await lobby.register(name, "a long enough password");
  const hears = (kind, name, holds = () => true) =>
    until(`${kind} of ${name}`, () => news.find((it) => it.kind === kind && it.body.name === name && holds(it)));
  return { client, news, hears };
}

test("the example has the game's types, under which misuse does not compile", async () => {
  const misuses = [
    'client.on("enter", (body) => body.fields.helth);',
    'client.on("change", (body) => body.fields.weapon === "spoon");',
    'client.on("event", (event) => event.health);',
    "client.input = () => ({ fire: 1 });",
  ];
  const lines = misuses.map((line) => `// @ts-expect-error\n${line}`);
  await write("src/misuse.ts", ['import { client } from "./main";', ...lines].join("\n"));
  await output("npm", ["run", "check"], { cwd });
});

test("in Node, a player hears another enter, change and leave", async (t) => {
  const url = await serve(t, ...OPEN_SQUARE), schema = JSON.parse(await throng("schema"));
  const [ada, bea] = [await inNode(t, url, "Ada", { schema }), await inNode(t, url, "Bea")];
  await Promise.all([ada.client.join(), bea.client.join()]);
  const { body } = await ada.hears("enter", "Bea"), start = { ...body };

  bea.client.input = () => ({ forward: 1, yaw: Math.atan2(25 - start.y, 25 - start.x), wield: true, weapon: "scatter" });
  await ada.hears("change", "Bea", ({ before }) => before.weapon === "rifle");
  assert.equal(body.fields.weapon, "scatter");
  await until("Bea's body has moved", () => distance(body, start) > 2);
  bea.client.leave();
  assert.equal((await ada.hears("leave", "Bea")).body, body);
  await bea.hears("leave", "Ada");
});

test("a client with the types of another schema is told so, and shown nothing", async (t) => {
  const ada = await inNode(t, await serve(t, ...OPEN_SQUARE), "Ada", { schema: { fingerprint: "0badf00d" } });
  await assert.rejects(ada.client.join(), /another schema/);
  assert.equal(ada.client.status.state, "closed");
  assert.deepEqual([ada.news, ada.client.frame(performance.now()).me], [[], null]);
});

test("in Chromium, the example keeps a mesh for each body, and plays", async (t) => {
  const url = await serve(t, ...OPEN_SQUARE), address = `127.0.0.1:${await freePort()}`;
  const { start } = JSON.parse(await readFile(join(cwd, "package.json"))).scripts;
  const [program, ...args] = start.replace("127.0.0.1:8000", address).split(" ");
  const bundler = spawn(join(cwd, "node_modules/.bin", program), args, { cwd });
  t.after(() => bundler.kill());
  await until("the page is served", () => fetch(`http://${address}/main.js`).then(({ ok }) => ok, () => false));
  const page = await Player.open(t, `http://${address}/?server=${url}`);
  await page.reads("#status", "playing");
  const meshes = () =>
    page.page.evaluate(async () => [...(await import("/main.js")).meshes].map(([{ name }, mesh]) => ({ name, ...mesh.position })));

  const bea = await inNode(t, url, "Bea");
  await bea.client.join();
  const { me } = bea.client.frame(performance.now());
  await until("Bea's mesh is where she is", async () => (await meshes()).some((mesh) => mesh.name === "Bea" && distance(mesh, me) < 0.1));
  const { body } = await until("Bea sees the page's player", () => bea.news.find(({ body }) => body.id !== me.id));
  const from = { ...body };
  await page.page.keyboard.down(from.x < 25 ? "w" : "s");
  await until("that player walks", () => distance(body, from) > 2);
  bea.client.leave();
  await until("her mesh is gone", async () => (await meshes()).length === 1);
  assert.deepEqual(page.errors, []);
});
