export { Client, JoinError } from "./client.js";
export { Lobby, LobbyError } from "./lobby.js";
export * from "./social.js";
export * from "./types.js";

/** @typedef {import("./client.js").Status} Status */
/** @typedef {import("./client.js").Zone} Zone */
/** @typedef {import("./lobby.js").SignInWays} SignInWays */
