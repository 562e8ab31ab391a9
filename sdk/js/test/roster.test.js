import assert from "node:assert/strict";
import { test } from "node:test";
import { Roster } from "../roster.js";

const body = (id, more) => ({ id, x: 0, y: 0, z: 0, name: "", details: null, fields: { health: 9, team: "red" }, ...more });

test("a body enters once, is kept current, tells what changed, and leaves", () => {
  const roster = new Roster(), [[first, ada]] = roster.update([body(1)]);
  assert.equal(first, "enter");
  assert.deepEqual(roster.update([body(1, { x: 5 })]), []);
  assert.equal(ada.x, 5);
  assert.deepEqual(roster.update([body(1, { fields: { health: 4, team: "red" } })]), [["change", ada, { health: 9 }]]);
  assert.equal(ada.fields.health, 4);
  assert.deepEqual(roster.update([body(2)]).map(([name, { id }]) => [name, id]), [["enter", 2], ["leave", 1]]);
});

test("a record that comes late is a change, and one that comes again after a resume is not", () => {
  const roster = new Roster(), [[, ada]] = roster.update([body(1)]), named = () => body(1, { name: "Ada", details: { hat: 1 } });
  assert.deepEqual(roster.update([named()]), [["change", ada, {}]]);
  assert.deepEqual([...roster.update([body(1)]), ...roster.update([named()])], []);
  assert.equal(ada.name, "Ada");
});
