import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../../games/arena/browser-tests/stage.js";
import { bots } from "./commands.mjs";

test("the installed command serves the arena", async (t) => {
  const url = await serve(t, "--workload", "crowd", "--players", "2");
  assert.match(await (await fetch(url)).text(), /Arena/);
  assert.match(await (await fetch(`${url}/throng/client.js`)).text(), /class Client/);
  assert.equal((await bots(url, "2")).joined, 2);
});
