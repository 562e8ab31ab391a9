// Announcements, and the game's live events.

import { call } from "../api.js";
import { byId, h, render } from "../dom.js";
import { count, counted } from "../format.js";
import { choice, field, form } from "../widgets.js";

/** @import { Game, LiveEvent, View } from "../types.js" */
/** @import { Values } from "../widgets.js" */

/** @type {(values: Values, form: HTMLFormElement) => Promise<string>} */
async function announce({ text, zone }, form) {
  const { instances } = await call("POST", "announcements", { text, zone: zone || undefined });
  form.reset();
  return `Announced in ${counted(instances, "instance")}`;
}

/** @type {(name: string, values: Values) => Promise<string>} */
async function stage(name, { details, zone }) {
  const body = { details: parse(details), zone: zone || undefined };
  const { instances, entities } = await call("POST", `events/${encodeURIComponent(name)}`, body);
  return `${name} is under way in ${counted(instances, "instance")}. Entities added: ${count(entities)}`;
}

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`the details are not JSON: ${/** @type {Error} */ (error).message}`);
  }
}

/** @type {(game: Game) => View} */
export function broadcast({ zones, events }) {
  const where = () => field("Where", choice("zone", [["", "Every zone"], ...zones.map(({ name, title }) => [name, title])]));
  const card = (/** @type {LiveEvent} */ { name, description, details }) =>
    form(
      "card",
      (values) => stage(name, values),
      h("h2", {}, `Live event: ${name}`),
      h("p.hint", {}, description),
      field("Details, as JSON", h("textarea", { name: "details", rows: 3, spellcheck: "false" }, JSON.stringify(details, null, 2))),
      h("div.row.foot", {}, where(), h("button.primary", {}, `Start ${name}`)),
    );
  render(
    byId("broadcast"),
    form(
      "card",
      announce,
      h("h2", {}, "Announcement"),
      h("p.hint", {}, "Everyone who is playing is shown it at once, on every node."),
      field("Text", h("input", { name: "text", required: true, maxlength: 500, autocomplete: "off", placeholder: "Double points start in five minutes" })),
      h("div.row.foot", {}, where(), h("button.primary", {}, "Announce")),
    ),
    events.map(card),
    events.length === 0 && h("section.card", {}, h("h2", {}, "Live events"), h("p.hint", {}, "This game has none. It lists them in ", h("code", {}, "Launch::LIVE_EVENTS"), ".")),
  );
  return {};
}
