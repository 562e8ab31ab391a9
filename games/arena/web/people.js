// The window for friends, the party and the leaderboard, which opens from the menu and over a game.

import { byId, element, write } from "./dom.js";
import { nameTag } from "./hud/panels.js";

/** @import { Change, Client, Contacts, Person, Score } from "/throng/index.js" */
/** @import { Chat } from "./hud/chat.js" */
/** @import { Menu } from "./menu.js" */
/** @typedef {Extract<Change, { name: string }>["action"]} Action */

/** Outside a game there is no connection to push changes. */
const REFRESH_MS = 3000;
const ROWS = 10;

/** @param {string} id */
const typedIn = (id) => /** @type {HTMLInputElement} */ (byId(id)).value.trim();

export class People {
  #window = /** @type {HTMLDialogElement} */ (byId("people"));
  #social;
  #menu;
  #chat;
  /** @type {Set<string>} The requests and invitations that the player has been told of. */
  #told = new Set();
  /** @type {"top" | "around" | "friends"} */
  #view = "top";
  /** @type {(string | null)[]} What each page so far comes after, and last what the next would. */
  #pages = [null];

  /**
   * @param {Client} client
   * @param {Menu} menu
   * @param {Chat} chat
   */
  constructor(client, menu, chat) {
    this.#social = client.social;
    this.#menu = menu;
    this.#chat = chat;
    client.on("contacts", (contacts) => this.#draw(contacts));
    client.on("presence", ({ name, zone }) => chat.note(zone ? `${name} is in the ${zone}` : `${name} has gone offline`));
    setInterval(() => menu.screen === "zones" && this.#social.refresh().catch(() => {}), REFRESH_MS);
    for (const button of document.querySelectorAll(".people")) button.addEventListener("click", () => this.open());
    // The game would take Tab, Enter and the space bar.
    this.#window.addEventListener("keydown", (event) => event.stopPropagation());
    /** @type {Record<string, () => unknown>} */
    const buttons = {
      "people-close": () => this.#window.close(),
      befriend: () => this.#social.change({ action: "ask_friend", name: typedIn("person") }),
      invite: () => this.#social.change({ action: "invite", name: typedIn("person") }),
      mute: () => this.#social.change({ action: "mute", name: typedIn("person") }),
      whisper: () => typedIn("person") && this.#whisper(typedIn("person")),
      "party-create": () => this.#social.change({ action: "create_party" }),
      "party-join": () => this.#social.change({ action: "join_party", code: typedIn("party") }),
      "party-leave": () => this.#social.change({ action: "leave_party" }),
      "party-follow": () => menu.follow().then(() => this.#window.close()),
      "ranks-top": () => this.#rank("top"),
      "ranks-around": () => this.#rank("around"),
      "ranks-friends": () => this.#rank("friends"),
      "ranks-back": () => this.#rank("top", this.#pages.slice(0, -2)),
      "ranks-next": () => this.#rank("top", this.#pages),
    };
    for (const [id, act] of Object.entries(buttons)) byId(id).addEventListener("click", () => this.#attempt(act));
    for (const form of this.#window.querySelectorAll("form")) form.addEventListener("submit", (event) => event.preventDefault());
  }

  async open() {
    document.exitPointerLock();
    // What it has may be of whoever was signed in before.
    if (this.#menu.screen !== "playing") await this.#attempt(() => this.#social.refresh());
    this.#draw(this.#social.contacts);
    this.#window.showModal();
    await this.#attempt(() => this.#rank(this.#view));
  }

  /** @param {() => unknown} request */
  async #attempt(request) {
    write("people-problem", "");
    try {
      await request();
    } catch (error) {
      write("people-problem", /** @type {Error} */ (error).message);
    }
  }

  /** @param {string} name */
  #whisper(name) {
    this.#window.close();
    this.#chat.open(name);
  }

  /**
   * @param {Person} person
   * @param {string} status
   * @param {Record<string, Action | "whisper">} actions By their labels.
   */
  #row({ name }, status, actions) {
    const buttons = Object.entries(actions).map(([label, action]) => {
      const button = element("button", action === "whisper" ? "in-game" : action.startsWith("accept") ? "primary" : "", label);
      button.ariaLabel = `${label} ${name}`;
      button.addEventListener("click", () =>
        action === "whisper" ? this.#whisper(name) : this.#attempt(() => this.#social.change({ action, name })),
      );
      return button;
    });
    return element("li", "", element("span", "", element("bdi", "", nameTag(name)), element("small", "", status)), ...buttons);
  }

  /** @param {Contacts} contacts */
  #draw({ friends, requests, asked, muted, party, invitations }) {
    byId("friend-list").replaceChildren(
      ...requests.map((it) => this.#row(it, "asks to be friends", { Accept: "accept_friend", Decline: "remove_friend" })),
      ...friends.flatMap((it) =>
        it.zone ? this.#row(it, `in the ${it.zone}`, { Whisper: "whisper", Invite: "invite", Remove: "remove_friend" }) : [],
      ),
      ...friends.flatMap((it) => (it.zone ? [] : this.#row(it, "offline", { Invite: "invite", Remove: "remove_friend" }))),
      ...asked.map((it) => this.#row(it, "has not answered", { Cancel: "remove_friend" })),
      ...muted.map((it) => this.#row(it, "muted", { Unmute: "unmute" })),
    );
    const weLead = party?.members[0].name === this.#menu.name;
    byId("party-list").replaceChildren(
      ...invitations.map((it) => this.#row(it, "invites you", { Accept: "accept_invitation", Decline: "decline_invitation" })),
      ...(party?.members ?? []).map((it, place) =>
        this.#row(it, place === 0 ? "leader" : "", weLead && place > 0 ? { Promote: "promote", Kick: "kick" } : {}),
      ),
    );
    byId("in-party").hidden = !party;
    byId("no-party").hidden = Boolean(party);
    byId("party-follow").hidden = weLead;
    write("party-code", party?.code ?? "");

    const waiting = new Set([
      ...requests.map(({ name }) => `${name} asks to be friends`),
      ...invitations.map(({ name }) => `${name} invites you to a party`),
    ]);
    for (const news of waiting) if (this.#menu.screen === "playing" && !this.#told.has(news)) this.#chat.note(`${news}: press P`);
    this.#told = waiting;
    for (const badge of document.querySelectorAll(".people .count")) badge.textContent = waiting.size ? String(waiting.size) : "";
  }

  /**
   * @param {"top" | "around" | "friends"} view
   * @param {(string | null)[]} [pages] The last is what the page to show comes after.
   */
  async #rank(view, pages = [null]) {
    const { rows, players, me, next } = await this.#social.ranking("score", { view, limit: ROWS, after: pages.at(-1) });
    [this.#view, this.#pages] = [view, [...pages, next]];
    /** @param {Score} score */
    const row = ({ rank, id, name, score }) =>
      element("tr", id === me?.id ? "ours" : "", ...[String(rank), nameTag(name), String(score)].map((cell) => element("td", "", cell)));
    byId("ranks").replaceChildren(...rows.map(row));
    write("own-rank", me ? `You are #${me.rank} of ${players}` : "Win a point to be ranked");
    for (const other of ["top", "around", "friends"]) byId(`ranks-${other}`).ariaPressed = String(other === view);
    byId("ranks-back").hidden = pages.length === 1;
    byId("ranks-next").hidden = !next;
  }
}
