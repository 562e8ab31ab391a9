// A game's page on another site, with a server whose UDP port is not its TCP port.

import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { Player, serve } from "./stage.js";

/** Runs in the page, and says which transports open. */
async function tryTransports({ url, udp, hashes }) {
  const serverCertificateHashes = hashes.map((hash) => ({ algorithm: "sha-256", value: new Uint8Array(hash) }));
  const session = new WebTransport(`https://${udp}/play`, { serverCertificateHashes });
  session.closed.catch(() => {});
  const socket = new WebSocket(`${url.replace("http", "ws")}/play`);
  const opened = new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }));
  return (await Promise.allSettled([session.ready, opened])).map(({ status }) => status === "fulfilled");
}

test("a page elsewhere plays if its origin is allowed, and opens nothing if not", async (t) => {
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<title>Site</title>"));
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  const [allowed, other] = ["site", "other"].map((name) => `http://${name}.localhost:${site.address().port}`);
  const probe = createSocket("udp4").bind(0, "127.0.0.1");
  await once(probe, "listening");
  const udp = `127.0.0.1:${probe.address().port}`;
  await new Promise((closed) => probe.close(closed));
  const url = await serve(t, "--allow-origin", allowed, "--udp-listen", udp);

  const { page } = await Player.open(t, allowed);
  const { transport, hashes } = await page.evaluate(async (server) => {
    const { Client, Lobby } = await import(new URL("/throng/index.js", server));
    const lobby = new Lobby(server);
    await lobby.register("Ann", "a long enough password");
    const hashes = (await lobby.join({})).certificate_hashes;
    const client = new Client(lobby, { transport: "webtransport" });
    await client.join({});
    return { transport: client.stats.transport, hashes };
  }, `${url}/?udp=${udp}`);
  assert.equal(transport, "webtransport");

  const open = () => page.evaluate(tryTransports, { url, udp, hashes: hashes.map((hash) => [...Buffer.from(hash, "hex")]) });
  assert.deepEqual(await open(), [true, true]);
  await page.goto(other);
  assert.deepEqual(await open(), [false, false]);
});
