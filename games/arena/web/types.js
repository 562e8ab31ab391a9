// The shapes of what the arena's rules send. They mirror `src/state.rs` and `src/talk.rs`.

/** @typedef {[number, number, number]} Vec3 */
/** @typedef {"rifle" | "scatter" | "rail"} Weapon */
/** @typedef {"ruby" | "emerald" | "sapphire"} Gem */
/** @typedef {"player" | "drone" | "warden" | "medkit" | "ammo" | "supply" | Gem} Kind */
/** @typedef {{ min: Vec3, max: Vec3 }} Block */

/**
 * @typedef {object} Fields
 * @property {Kind} kind
 * @property {number} yaw
 * @property {number} pitch
 * @property {number} health 0 for the dead, and for a pickup that has been taken.
 * @property {Weapon} weapon
 * @property {"none" | "shield" | "overdrive"} aura
 * @property {number} score Only on our own body, like the fields below.
 * @property {number} shells
 * @property {number} slugs
 * @property {number} hurt_from The yaw towards whoever last hurt us.
 */

/** @typedef {{ id: number, x: number, y: number, z: number, name: string, fields: Fields }} Body */

/**
 * @typedef {object} Details
 * @property {"dusk" | "night"} sky
 * @property {number} lot The distance between streets, or 0 where there are none.
 * @property {number} eyeHeight
 * @property {number} tradeRange
 * @property {Record<Weapon, { seconds: number, range: number, pellets: number, spread: number }>} weapons
 */

/**
 * @typedef {object} Zone
 * @property {string} name
 * @property {string} title
 * @property {[number, number]} size
 * @property {Block[]} blocks
 * @property {{ radius: number, height: number }} mover
 * @property {number} tickRate
 * @property {number} viewRadius
 * @property {Details} details
 */

/** @typedef {{ what: "miss" | "hit" | "died", range: number, by: number }} GameEvent */
/** @typedef {{ name: string, score: number }} Row */
/** @typedef {{ number: number, seconds: number, over: boolean }} Round */

/**
 * @typedef {{ type: "info", text: string }
 *   | { type: "killed", victim: string, points: number, streak: number }
 *   | { type: "died", killer: string }
 *   | { type: "took", kind: Kind }
 *   | { type: "supply", x: number, y: number, seconds: number }
 *   | { type: "offer", from: number, name: string, give: Gem, want: Gem, seconds: number }
 *   | { type: "board", rows: Row[], place: number, score: number, players: number, round: Round | null }} Notice
 */

/**
 * @typedef {{ type: "offer", to: number, give: Gem, want: Gem }
 *   | { type: "accept", from: number, give: Gem, want: Gem }
 *   | { type: "watch" }
 *   | { type: "fuse" }} Command
 */

export {};
