// Makes the changes that a page shows as `diff` blocks, in the present folder. Each is for the file named last before it.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

let file;
for (const [, named, block] of readFileSync(process.argv[2], "utf8").matchAll(/`((?:src|web)\/\S+)`|```diff\n(.*?)\n```/gs)) {
  file = named ?? file;
  if (!block) continue;
  const without = (mark) => block.split("\n").flatMap((line) => (line.startsWith(mark) ? [] : [`${line.slice(1)}\n`])).join("");
  const around = readFileSync(file, "utf8").split(without("+"));
  assert.equal(around.length, 2, `${file} must have this just once:\n${without("+")}`);
  writeFileSync(file, around.join(without("-")));
}
