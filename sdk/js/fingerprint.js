// Tells one game's schemas from another's: the twin of `crates/throng-wire/src/described.rs`.

import { siphash } from "./siphash.js";

/**
 * @param {any} json
 * @returns {number[]}
 */
function spell(json) {
  const END = 59;
  if (Array.isArray(json)) return [...json.flatMap(spell), END];
  if (json && typeof json === "object") return spell(Object.keys(json).sort().map((key) => json[key]));
  if (typeof json !== "number") return [...new TextEncoder().encode(JSON.stringify(json)), END];
  const bytes = new Uint8Array(8);
  new DataView(bytes.buffer).setFloat64(0, Number.isInteger(json) ? json : Math.fround(json), true);
  return [...bytes, END];
}

/** @param {import("./play.js").Welcome["schemas"]} schemas */
export function fingerprint(schemas) {
  return siphash(new Uint8Array(16), Uint8Array.from(spell(schemas))).toString(16).padStart(8, "0");
}
