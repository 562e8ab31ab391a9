// The lines of chat, and the box in which to type one.

import { byId, element, log } from "../dom.js";
import { nameTag } from "./panels.js";

/** @import { ChatLine, Client } from "/throng/index.js" */
/** @typedef {ChatLine["channel"]} Channel */

const LINES_MAX = 8;

export class Chat {
  #social;
  #box = /** @type {HTMLInputElement} */ (byId("chat-line"));
  /** @type {Channel} */
  #channel = "zone";
  /** Whom a whisper goes to: whoever was last chosen, or last whispered to us. */
  #confidant = "";

  /**
   * @param {Client} client
   * @param {() => number | undefined} ourId
   */
  constructor(client, ourId) {
    this.#social = client.social;
    client.on("chat", (line) => this.#show(line, line.from === ourId()));
    client.on("refused", (cause) => this.note(cause, "refusal"));
    this.#box.addEventListener("blur", () => byId("chat").classList.remove("open"));
    this.#box.addEventListener("keydown", (event) => this.#key(event));
  }

  /** @param {string} [whisperTo] */
  open(whisperTo) {
    if (whisperTo) [this.#channel, this.#confidant] = ["whisper", whisperTo];
    this.#choose(0);
    byId("chat").classList.add("open");
    this.#box.focus();
  }

  /**
   * Shows a line that nobody said.
   * @param {string} text
   * @param {string} [className]
   */
  note(text, className = "note") {
    log("chat-lines", element("li", className, text), LINES_MAX);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.isComposing) return;
    if (event.key === "Tab") {
      event.preventDefault();
      this.#choose(1);
    }
    if (event.key !== "Enter" && event.key !== "Escape") return;
    const text = event.key === "Enter" ? this.#box.value.trim() : "";
    if (text && this.#channel === "whisper") this.#social.whisper(this.#confidant, text);
    else if (text && this.#channel !== "whisper") this.#social.say(text, this.#channel);
    this.#box.value = "";
    this.#box.blur();
  }

  /** @param {number} step How far to move along the channels that there are now. */
  #choose(step) {
    /** @type {[Channel, string][]} */
    const channels = [
      ["zone", "Say to the zone"],
      ["near", "Say to those near"],
    ];
    if (this.#social.contacts.party) channels.push(["party", "Say to your party"]);
    if (this.#confidant) channels.push(["whisper", `Whisper to ${this.#confidant}`]);
    const present = Math.max(channels.findIndex(([channel]) => channel === this.#channel), 0);
    const [channel, title] = channels[(present + step) % channels.length];
    this.#channel = channel;
    byId("chat-channel").className = `to-${channel}`;
    byId("chat-channel").replaceChildren(element("bdi", "", title), " ", element("kbd", "", "Tab"));
  }

  /**
   * @param {ChatLine} line
   * @param {boolean} isOurs
   */
  #show({ channel, name, to, text }, isOurs) {
    // A whisper that is being typed must not go to whoever cuts in.
    if (channel === "whisper" && !isOurs && this.#channel !== "whisper") this.#confidant = name;
    const label = channel === "zone" ? [] : [element("i", "", isOurs && to ? `to ${to}` : channel)];
    log("chat-lines", element("li", `to-${channel}`, ...label, nameTag(name), " ", element("bdi", "", text)), LINES_MAX);
  }
}
