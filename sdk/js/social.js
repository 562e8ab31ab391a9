// Chat, friends, parties and leaderboards: a client's `social`.

/** @typedef {{ id: number, name: string }} Person */
/** @typedef {Person & { zone: string | null }} Friend The zone is null while they are offline. */
/** @typedef {{ code: string, members: Person[] }} Party The first member is the leader. */
/**
 * @typedef {object} Contacts
 * @property {Friend[]} friends
 * @property {Person[]} requests Who has asked to be this player's friend.
 * @property {Person[]} asked
 * @property {Person[]} muted
 * @property {Party | null} party
 * @property {Person[]} invitations Who has invited this player to a party.
 * @property {number | null} silenced_until While an operator has muted this player: until when, in ms since 1970.
 */
/** @typedef {{ from: number, name: string, channel: "near" | "zone" | "party" | "whisper", to?: string, text: string }} ChatLine */
/**
 * @typedef {{ action: "create_party" | "leave_party" }
 *   | { action: "join_party", code: string }
 *   | { action: "invite" | "accept_invitation" | "decline_invitation" | "kick" | "promote", name: string }
 *   | { action: "ask_friend" | "accept_friend" | "remove_friend" | "mute" | "unmute", name: string }} Change
 */
/** @typedef {Person & { rank: number, score: number }} Score */
/** @typedef {{ rows: Score[], players: number, me: Score | null, next: string | null }} Ranking */
/** @typedef {{ line?: ChatLine, contacts?: Contacts, presence?: Friend, refused?: string }} News */
/**
 * @typedef {object} Wiring What it has of its client.
 * @property {(request: object) => void} send By the connection.
 * @property {(route: string, body?: object) => Promise<any>} request Of a lobby that is thought to be up.
 * @property {(name: string, value: unknown) => void} emit
 */

export class Social {
  #client;
  #pushes = 0;
  /** @type {Contacts} Kept current while the client plays. Before that, call `refresh`. */
  contacts = { friends: [], requests: [], asked: [], muted: [], party: null, invitations: [], silenced_until: null };

  /** @param {Wiring} client */
  constructor(client) {
    this.#client = client;
  }

  /**
   * Says a line, while playing. It comes back as a `chat`, or else the cause does as a `refused`.
   * @param {string} text
   * @param {"near" | "zone" | "party"} [channel]
   */
  say(text, channel = "zone") {
    this.#client.send({ say: { channel, text } });
  }

  /**
   * @param {string} to A player's name.
   * @param {string} text
   */
  whisper(to, text) {
    this.#client.send({ say: { channel: "whisper", to, text } });
  }

  /**
   * Changes the player's friends, party or mutes, whether or not they are playing. It rejects with the cause.
   * @param {Change} change
   */
  change(change) {
    return this.#fetch(change);
  }

  /** Reads the contacts from the lobby, as a menu must while there is no connection to push them. */
  refresh() {
    return this.#fetch();
  }

  /**
   * @param {Change} [change]
   * @returns {Promise<Contacts>}
   */
  async #fetch(change) {
    const pushes = this.#pushes, contacts = await this.#client.request("social", change);
    // What was pushed meanwhile may be newer. If it is older, more is on its way.
    if (pushes === this.#pushes) this.#keep(contacts);
    return contacts;
  }

  /** @param {Contacts} contacts */
  #keep(contacts) {
    if (JSON.stringify(contacts) !== JSON.stringify(this.contacts)) this.#client.emit("contacts", (this.contacts = contacts));
  }

  /** @returns {Promise<{ name: string, is_lowest_first: boolean }[]>} */
  async leaderboards() {
    return (await this.#client.request("leaderboards")).leaderboards;
  }

  /**
   * A part of a leaderboard: by default, its top 20.
   * @param {string} board
   * @param {{ view?: "top" | "around" | "friends", limit?: number, after?: string | null }} [query] `after` is the `next`
   *   of the page before.
   * @returns {Promise<Ranking>}
   */
  ranking(board, query = {}) {
    const given = Object.entries(query).flatMap(([key, value]) => (value === undefined || value === null ? [] : [[key, String(value)]]));
    return this.#client.request(`leaderboards/${encodeURIComponent(board)}?${new URLSearchParams(given)}`);
  }

  /**
   * For the client: takes what the server pushed.
   * @param {News} news
   */
  hear({ line, contacts, presence, refused }) {
    if (line) this.#client.emit("chat", line);
    if (refused) this.#client.emit("refused", refused);
    if (contacts || presence) this.#pushes++;
    if (contacts) this.#keep(contacts);
    if (!presence) return;
    this.#keep({ ...this.contacts, friends: this.contacts.friends.map((friend) => (friend.id === presence.id ? presence : friend)) });
    this.#client.emit("presence", presence);
  }
}
