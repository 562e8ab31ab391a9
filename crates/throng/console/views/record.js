// One player's record, and what can be done to them.

import { call, get } from "../api.js";
import { byId, h } from "../dom.js";
import { count, moment } from "../format.js";
import { ask, attempt, badge, choice, facts, field, form } from "../widgets.js";

/** @import { Player, PlayerRecord } from "../types.js" */
/** @import { Values } from "../widgets.js" */
/** @typedef {(method: string, route: string, body: unknown, outcome: string) => Promise<string>} Act */

const TIMES = [[600, "10 minutes"], [3600, "an hour"], [86_400, "a day"], [604_800, "a week"], [2_592_000, "30 days"]];

export const marks = (/** @type {Player} */ { is_online, is_guest, ban }) =>
  h("span.marks", {}, is_online && badge("online", "good"), is_guest && badge("guest"), ban && badge("banned", "bad"));

const shown = (/** @type {unknown} */ value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @type {(record: PlayerRecord, act: Act) => HTMLElement} */
function fieldsForm({ fields }, act) {
  const read = (/** @type {string} */ name, /** @type {string} */ typed) => {
    try {
      return typeof fields[name] === "string" ? typed : JSON.parse(typed);
    } catch {
      throw new Error(`${name} takes values such as ${shown(fields[name])}`);
    }
  };
  // Only what was changed is sent, since the player may have played on.
  const save = async (/** @type {Values} */ values) => {
    const changed = Object.entries(values).filter(([name, typed]) => typed !== shown(fields[name]));
    if (changed.length === 0) return "Nothing was changed";
    return act("PATCH", "", { fields: Object.fromEntries(changed.map(([name, typed]) => [name, read(name, typed)])) }, "The fields are saved");
  };
  const inputs = Object.entries(fields).map(([name, value]) => field(name, h("input", { name, value: shown(value), spellcheck: "false" })));
  return inputs.length > 0 ? form("fields", save, inputs, h("button", {}, "Save fields")) : h("p.hint", {}, "The game saves no fields.");
}

/** @type {(act: Act) => HTMLElement} */
const itemsForm = (act) =>
  form(
    "fields",
    ({ way, kind, count }) => act("PATCH", "", { [way]: [{ kind: kind.trim(), count: Number(count) }] }, `${way === "give" ? "Gave" : "Took"} ${count} ${kind}`),
    field("Change", choice("way", [["give", "Give"], ["take", "Take"]])),
    field("Count", h("input", { name: "count", type: "number", min: 1, value: 1, required: true })),
    field("Item", h("input", { name: "kind", required: true, autocomplete: "off" })),
    h("button", {}, "Change items"),
  );

/** @param {PlayerRecord} record */
async function download({ id }) {
  const data = JSON.stringify(await get(`players/${id}/export`), null, 2);
  const href = URL.createObjectURL(new Blob([data], { type: "application/json" }));
  h("a", { href, download: `player-${id}.json` }).click();
  URL.revokeObjectURL(href);
}

/** @type {(record: PlayerRecord, act: Act) => HTMLElement} */
function measures(record, act) {
  const { id, name, ban } = record;
  const reason = () => field("Reason, which they are told", h("input", { name: "reason", maxlength: 500, autocomplete: "off" }));
  const kick = () =>
    ask({ title: `Kick ${name}?`, text: "Their sessions end on every node. They can sign in again.", verb: "Kick", fields: [reason()] }, (values) =>
      act("POST", "/kick", values, `${name} was kicked`),
    );
  const impose = () =>
    ask(
      { title: `Ban ${name}?`, text: "Their sessions end, and they cannot sign in.", verb: "Ban", fields: [reason(), field("For", choice("seconds", [...TIMES.slice(1), ["", "good"]]))] },
      ({ reason, seconds }) => act("POST", "/ban", { reason, seconds: seconds ? Number(seconds) : undefined }, `${name} is banned`),
    );
  const lift = () => attempt(() => act("DELETE", "/ban", undefined, "The ban is lifted"));
  const mute = () =>
    ask({ title: `Mute ${name}?`, text: "They play on, but nobody hears them.", verb: "Mute", fields: [field("For", choice("seconds", TIMES))] }, ({ seconds }) =>
      act("POST", "/mute", { seconds: Number(seconds) }, `${name} is muted`),
    );
  const unmute = () => attempt(() => act("POST", "/mute", { seconds: 0 }, `${name} can talk`));
  const erase = () =>
    ask({ title: `Delete ${name}?`, text: "Their account, avatar and items are erased. This cannot be undone.", verb: "Delete" }, async () => {
      await call("DELETE", `players/${id}`);
      location.hash = "players";
      return `${name} was deleted`;
    });
  /** @type {[string, () => unknown][]} */
  const buttons = [record.muted_until ? ["Unmute", unmute] : ["Mute", mute], ["Kick", kick], ban ? ["Lift ban", lift] : ["Ban", impose], ["Export", () => attempt(() => download(record))]];
  return h("div.row", {}, buttons.map(([text, onclick]) => h("button", { onclick }, text)), h("button.danger", { onclick: erase }, "Delete"));
}

/**
 * @param {PlayerRecord} record
 * @param {() => void} onChange
 */
export function showRecord(record, onChange) {
  const { id, ban, zone } = record, items = Object.entries(record.inventory);
  /** @type {Act} */
  const act = async (method, route, body, outcome) => {
    await call(method, `players/${id}${route}`, body);
    const fresh = await get(`players/${id}`);
    if (location.hash === `#players/${id}`) {
      showRecord(fresh, onChange);
      // Once the dialog, which would keep the focus, has closed.
      setTimeout(() => byId("record").focus());
    }
    onChange();
    return outcome;
  };
  byId("record").replaceChildren(
    h("div.row", {}, h("h2.name", {}, h("bdi", {}, record.name)), marks(record)),
    facts([
      ["Id", id],
      ["Zone", zone ?? "has never played", record.is_online && " · ", record.is_online && h("a", { href: `#world/${id}` }, "Show on the map")],
      ...(record.muted_until ? [["Muted", `until ${moment(record.muted_until)}`]] : []),
      ...(ban ? [["Banned", ban.until === null ? "for good" : `until ${moment(ban.until)}`, ban.reason && `: ${ban.reason}`]] : []),
    ]),
    measures(record, act),
    h("h2", {}, "Saved fields"),
    fieldsForm(record, act),
    h("h2", {}, "Items"),
    items.length > 0 ? h("ul.items", {}, items.map(([kind, number]) => h("li", {}, h("b", {}, count(number)), ` ${kind}`))) : h("p.hint", {}, "They have none."),
    itemsForm(act),
  );
}
