import assert from "node:assert/strict";
import { test } from "node:test";
import { Player, serve } from "./stage.js";

const MARKUP = "<img src=x>";

test("players become friends, form a party, talk in it and read the leaderboard, and all that they type stays text", async (t) => {
  const url = await serve(t);
  const [ada, bea] = await Promise.all([Player.open(t, url), Player.open(t, url)]);
  await ada.signIn(MARKUP);
  await ada.enter("#zone-pit");
  await bea.signIn(MARKUP.toUpperCase());
  await bea.reads("#problem", /name/);
  await bea.signIn("Bea");
  await bea.reads("#zone-pit", "1 playing");
  await bea.page.click("#zones .people");
  await bea.page.fill("#person", "nobody");
  await bea.page.click("#befriend");
  await bea.reads("#people-problem", "no player");
  await bea.page.fill("#person", MARKUP);
  await bea.page.click("#befriend");

  await ada.reads("#chat-lines", "Bea asks to be friends");
  await ada.page.keyboard.press("p");
  await ada.page.click("#friend-list [aria-label='Accept Bea']");
  await ada.page.click("#friend-list [aria-label='Invite Bea']");
  await bea.reads("#friend-list", `${MARKUP}in the pit`);
  await bea.page.click("#party-list .primary");
  await bea.page.click("#party-follow");
  await bea.reads("#place", "of 2");
  await ada.reads("#friend-list", "in the pit");

  await bea.resume();
  for (const key of ["Enter", "Tab", "Tab"]) await bea.page.keyboard.press(key);
  await bea.reads("#chat-channel", "your party");
  await bea.page.keyboard.insertText(`${MARKUP} & <b>hello</b>`);
  await bea.page.keyboard.press("Enter");
  await ada.reads("#chat-lines .to-party", `Bea ${MARKUP} & <b>hello</b>`);

  const edit = { method: "PATCH", headers: { authorization: "Bearer admin-token" }, body: '{"fields":{"score":7000}}' };
  assert.ok((await fetch(`${url}/api/admin/players/1`, edit)).ok);
  await bea.page.keyboard.press("p");
  await bea.page.click("#ranks-friends");
  await bea.reads("#ranks", `1${MARKUP}7`);
  assert.equal((await ada.page.locator("img").count()) + (await bea.page.locator("img").count()), 0);
  assert.deepEqual([...ada.errors, ...bea.errors], []);
});
