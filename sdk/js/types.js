// The types that a game's own give to a client. `throng schema typescript` writes them.

/**
 * @typedef {object} Game
 * @property {any} body
 * @property {any} event
 * @property {any} action
 */

/**
 * Binds a client to a game's types, and to the servers that have just those. `game` is only for the compiler.
 * @template {Game} [G=Game]
 * @typedef {{ fingerprint: string, game?: G }} Schema
 */

/**
 * A body as it is drawn, in metres. `name` and `details` are from its record, and empty until that has come.
 * @template {Game} [G=Game]
 * @typedef {{ id: number, x: number, y: number, z: number, name: string, details: any, fields: G["body"] }} Body
 */

/**
 * One tick of controls: `forward` and `strafe` (to the right) from -1 to 1, `yaw` and `pitch` in radians, `jump`, and
 * the fields of the game's `Action`. Whatever is left out has its default.
 * @template {Game} [G=Game]
 * @typedef {{ forward?: number, strafe?: number, jump?: boolean, yaw?: number, pitch?: number } & Partial<G["action"]>} Controls
 */

export {};
