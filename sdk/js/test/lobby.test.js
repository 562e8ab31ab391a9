// What a lobby keeps in the storage that a browser's tabs share.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Lobby } from "../lobby.js";

test("a tab that loaded before another made a guest comes back as that guest", async (t) => {
  let guests = 0;
  t.mock.method(globalThis, "fetch", async (_, { body }) => Response.json({ token: "token", key: JSON.parse(body).key ?? `key ${++guests}` }));
  const kept = new Map(), storage = { getItem: (key) => kept.get(key) ?? null, setItem: (key, value) => kept.set(key, value) };
  const [first, second] = [0, 1].map(() => new Lobby("http://127.0.0.1", { storage }));

  await first.playAsGuest();
  assert.ok(second.hasGuest);
  await second.playAsGuest();
  assert.deepEqual([guests, kept.get("throng.guest http://127.0.0.1")], [1, "key 1"]);
});
