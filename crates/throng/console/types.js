// What the routes answer. `docs/console.md` describes them.

/** @typedef {{ p50: number, p99: number }} Spread */
/** @typedef {{ name: string, description: string, details: unknown }} LiveEvent */
/**
 * @typedef {object} Game
 * @property {string} name
 * @property {{ name: string, title: string }[]} zones
 * @property {LiveEvent[]} events
 * @property {{ gigabyte: number, core_hour: number }} prices
 */
/**
 * @typedef {object} Figures
 * @property {number} players
 * @property {number} relayed
 * @property {number} entities
 * @property {number} hosts
 * @property {Spread} tick_ms
 * @property {Spread | null} round_trip_ms
 * @property {number} headroom
 * @property {number} sent_bytes_per_s
 * @property {number} received_bytes_per_s
 * @property {number} saved_bytes_per_s
 * @property {number} saved_cores
 * @property {number} saved_money_per_month
 * @property {number} saved_money
 */
/**
 * @typedef {object} Host
 * @property {number} id
 * @property {number | null} account
 * @property {string} address
 * @property {number | null} upload_bytes_per_s
 * @property {number} upload_share
 * @property {number | null} round_trip_ms
 * @property {number} rider_count
 * @property {[number, string][]} riders
 * @property {number} thinking_shards
 * @property {string[]} instances
 */
/**
 * @typedef {object} Member
 * @property {number} id
 * @property {string} machine
 * @property {string} url
 * @property {"joining" | "active" | "draining"} standing
 * @property {boolean} is_controller
 * @property {number[]} replicas
 * @property {number} shards
 * @property {Figures | null} figures
 * @property {Host[]} hosts
 */
/** @typedef {{ start: number, end: number, owner: number, players: number, others: number, pinned_s: number | null }} Shard */
/** @typedef {[id: number, x: number, y: number, name: string, node: number]} Dot */
/** @typedef {{ instance: string, zone: string, shards: Shard[], players: Dot[], one_in: number, others: number[][] }} Sketch */
/**
 * @typedef {object} Cluster
 * @property {number} me
 * @property {number} tick_period_ms
 * @property {number} nodes_wanted
 * @property {Figures} totals
 * @property {Member[]} nodes
 * @property {number} instance_count
 * @property {{ name: string, players: number }[]} instances
 * @property {Sketch | null} map
 * @property {{ instance: string, at: number[] } | null} found
 */
/** @typedef {{ size: number[], tile: number, columns: number, cells: number[], solids: number[][] }} Chart */
/** @typedef {{ id: number, name: string, is_online: boolean, is_guest: boolean, ban: { reason: string, until: number | null } | null }} Player */
/** @typedef {Player & { zone: string | null, fields: Record<string, unknown>, inventory: Record<string, number>, muted_until: number | null }} PlayerRecord */
/** @typedef {{ id: number, at: number, action: string, target: string, player: number | null, detail: string, address: string }} AuditEntry */
/**
 * One tab of the console.
 * @typedef {object} View
 * @property {(argument: string) => void} [open] With what follows its name in the address.
 * @property {() => Record<string, string>} [scope] What it wants of the next look at the cluster.
 * @property {(cluster: Cluster) => void} [show]
 */

export {};
