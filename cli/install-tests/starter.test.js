import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../../games/arena/browser-tests/stage.js";
import { bots, throng } from "./commands.mjs";

test("a new game serves its page and its bots, and has every command", async (t) => {
  const url = await serve(t);
  assert.match(await (await fetch(url)).text(), /<title>other</);
  const { joined, in_view_mean: inView } = await bots(url, "3");
  assert.ok(joined === 3 && inView > 100, `${joined} joined, and saw ${inView}`);
  const help = await throng("--help");
  for (const command of ["host", "plan", "assign", "simulate", "schema"]) assert.match(help, new RegExp(`^  ${command} `, "m"));
});
