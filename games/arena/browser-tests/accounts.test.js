import assert from "node:assert/strict";
import { createHash, createHmac, generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json, text } from "node:stream/consumers";
import { test } from "node:test";
import { Player, serve } from "./stage.js";

const SECRET = "a studio's secret of at least 32 characters";

function jwt(alg, claims, signature) {
  const iat = Math.floor(Date.now() / 1000);
  const parts = [{ alg }, { aud: "arena", iat, exp: iat + 600, ...claims }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${signature(Buffer.from(signed)).toString("base64url")}`;
}

/** An OpenID Connect issuer on loopback, at which Ada is always signed in. */
async function startIssuer(t) {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  let asked;
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, issuer);
    const answer = (body) => response.end(JSON.stringify(body));
    if (pathname === "/keys") return answer({ keys: [publicKey.export({ format: "jwk" })] });
    if (pathname === "/authorize") {
      asked = Object.fromEntries(searchParams);
      const back = new URLSearchParams({ code: "code", state: asked.state, iss: issuer });
      return response.writeHead(302, { location: `${asked.redirect_uri}?${back}` }).end();
    }
    if (pathname === "/token") {
      const form = Object.fromEntries(new URLSearchParams(await text(request)));
      const challenge = createHash("sha256").update(form.code_verifier).digest("base64url");
      const isGood = challenge === asked.code_challenge && form.redirect_uri === asked.redirect_uri && form.client_id === "arena";
      const claims = { iss: issuer, sub: "1", nonce: asked.nonce, preferred_username: "Ada" };
      return answer(isGood ? { id_token: jwt("RS256", claims, (signed) => sign("sha256", signed, privateKey)) } : {});
    }
    answer({ issuer, jwks_uri: `${issuer}/keys`, authorization_endpoint: `${issuer}/authorize`, token_endpoint: `${issuer}/token` });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  t.after(() => server.close().closeAllConnections());
  return issuer;
}

test("a guest is kicked, comes back, upgrades, changes the password and leaves; others sign in through issuers", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "throng-accounts-"));
  t.after(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, "secret"), `${SECRET}\n`);
  const issuers = `[accounts.issuers]
    club = { issuer = "${await startIssuer(t)}", audience = "arena", title = "Club" }
    studio = { issuer = "studio", audience = "arena", secret_file = "secret" }`;
  await writeFile(join(folder, "throng.toml"), issuers);
  const url = await serve(t, "--config", join(folder, "throng.toml"), "--workload", "crowd", "--players", "2");
  const admin = async (method, path, body) => {
    const request = { method, headers: { authorization: "Bearer admin-token" }, body: JSON.stringify(body) };
    assert.ok((await fetch(`${url}/api/admin/players/${path}`, request)).ok);
  };
  const player = await Player.open(t, url), { page } = player;
  // Only the menus matter here, and without a graphics card the world behind them takes most of the time.
  const drawNothing = () => {
    const { prototype } = globalThis.WebGL2RenderingContext;
    for (const name of Object.keys(prototype)) if (/^draw(Arrays|Elements)/.test(name)) prototype[name] = () => {};
  };
  await Promise.all([page.evaluate(drawNothing), page.addInitScript(drawNothing)]);
  const submit = async (form, values) => {
    for (const [name, value] of Object.entries(values)) await page.fill(`${form} [name=${name}]`, value);
    await page.click(`${form} button`);
  };

  await page.click("#guest");
  await player.enter();
  await admin("PATCH", "1", { fields: { score: 500 } });
  await player.reads("#score", "500");
  let joins = 0;
  page.on("request", (request) => (joins += request.url().endsWith("/api/join")));
  await admin("POST", "1/kick", { reason: "<img src=x>" });
  await player.reads("#problem", "you were kicked: <img src=x>");

  await page.click("#guest");
  await page.click("#open-account");
  await submit("#upgrade", { name: "Bea", password: "the first password" });
  await player.reads("#account", "Bea · 500 points");
  await page.click("#open-account");
  await submit("#change-password", { password: "the first password", next: "the second password" });
  await player.reads("#done", "password is changed");
  await page.click("#open-account");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#export")]);
  assert.equal((await json(await download.createReadStream())).bodies[0].fields.score, 500);
  await page.click("#danger summary");
  await submit("#delete", { password: "the first password" });
  await player.reads("#problem", "not this account's password");
  await submit("#delete", { password: "the second password" });
  await player.reads("#done", "deleted");

  await page.click("#guest");
  await page.click("#open-account");
  await admin("PATCH", "2", { fields: { score: 7 } });
  await page.click("#upgrade-issuers button");
  await player.reads("#account", "Ada · 7 points");
  assert.equal(page.url(), `${url}/`);
  await page.click("#sign-out");
  await page.click("#issuers button:last-child");
  await player.reads("#account:visible", "Ada · 7 points");

  const token = jwt("HS256", { iss: "studio", sub: "1", preferred_username: "Cy" }, (signed) => createHmac("sha256", SECRET).update(signed).digest());
  await page.goto(`${url}/?from=launcher#jwt=${token}`);
  await player.reads("#account", "Cy · 0 points");
  assert.deepEqual([joins, player.errors], [1, []]);
});
