// The game's data, as the page is sent it.

/**
 * @typedef {object} Fields
 * @property {string} kind
 * @property {number} yaw
 * @property {boolean} is_working
 * @property {number} taken
 * @property {number} builder
 * @property {number} ripe_at
 * @property {string} ware
 * @property {number} price
 * @property {number} stock
 */
/** @typedef {{ id: number, x: number, y: number, name: string, fields: Fields }} Thing */
/** @typedef {{ x: number, y: number }} Place In metres, with y to the north. */
/** @typedef {[number, number]} Plot */
/** @typedef {[string, number]} Goods */
/** @typedef {[number, number, number, number]} Area Its west, south, east and north edges. */
/**
 * The zone's details, and its size.
 * @typedef {object} Land
 * @property {[number, number]} size
 * @property {Area[]} houses
 * @property {Area[]} ponds
 * @property {Place & { radius: number }} green
 * @property {number} plot A plot's side.
 * @property {number} arm
 * @property {number} earshot
 * @property {number} ripening In seconds.
 * @property {{ kind: string, cost: Goods[], renown: number }[]} plans
 * @property {[string, number | null][]} worth
 */
/** @typedef {{ me: Thing, bodies: Thing[], clock: number }} View What is drawn, and the server's clock in seconds. */

export {};
