// Turns frames into news of bodies that entered, changed and left, for engines that keep a scene.

/** @import { Body } from "./replica.js" */
/** @import { Fields } from "./schema.js" */

export class Roster {
  /** @type {Map<number, { body: Body, frame: number }>} Copies, which outlast the view as the client resumes. */
  #members = new Map();
  #frame = 0;

  get bodies() {
    return Array.from(this.#members.values(), ({ body }) => body);
  }

  /**
   * Takes what is drawn now. The news is returned, so that a listener which draws or leaves finds the roster whole.
   * @param {Body[]} drawn
   */
  update(drawn) {
    /** @type {[name: "enter" | "change" | "leave", body: Body, before?: Fields][]} */
    const news = [];
    const frame = ++this.#frame;
    for (const body of drawn) {
      const member = this.#members.get(body.id);
      if (member) {
        member.frame = frame;
        const before = follow(member.body, body);
        if (before) news.push(["change", member.body, before]);
      } else {
        const copy = { ...body, fields: { ...body.fields } };
        this.#members.set(body.id, { body: copy, frame });
        news.push(["enter", copy]);
      }
    }
    for (const [id, member] of this.#members) {
      if (member.frame !== frame && this.#members.delete(id)) news.push(["leave", member.body]);
    }
    return news;
  }
}

/**
 * Brings a copy up to date. If more than its position changed, returns the former values of the fields that did.
 * @param {Body} copy
 * @param {Body} body
 */
function follow(copy, { x, y, z, name, details, fields }) {
  /** @type {Fields | null} */
  let before = null;
  // A record comes apart from its body, and again after a resume.
  if ((name || details) && (name !== copy.name || details !== copy.details)) {
    if (name !== copy.name || JSON.stringify(details) !== JSON.stringify(copy.details)) before = {};
    copy.name = name;
    copy.details = details;
  }
  copy.x = x;
  copy.y = y;
  copy.z = z;
  for (const field in fields) {
    if (copy.fields[field] === fields[field]) continue;
    (before ??= {})[field] = copy.fields[field];
    copy.fields[field] = fields[field];
  }
  return before;
}
