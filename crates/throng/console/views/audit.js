// What operators have done, a page at a time.

import { get } from "../api.js";
import { byId, h, render } from "../dom.js";
import { moment } from "../format.js";
import { attempt, badge, playerLink, table } from "../widgets.js";

/** @import { AuditEntry, View } from "../types.js" */

const PAGE_ENTRIES = 100;

/** @returns {View} */
export const audit = () => ({
  open: (before) =>
    attempt(async () => {
      /** @type {{ entries: AuditEntry[] }} */
      const { entries } = await get("audit", before ? { before } : undefined);
      /** @type {Parameters<typeof table>[1]} */
      const rows = entries.map(({ id, at, action, target, player, detail, address }) => [
        id,
        moment(at),
        badge(action),
        player === null ? target : playerLink(player, target),
        h("bdi", {}, detail),
        address,
      ]);
      render(
        byId("audit"),
        h("h2", {}, "Audit log"),
        rows.length > 0 ? table(["When", "Action", "Target", "Detail", "From"], rows) : h("p.hint", {}, "Nothing has been done."),
        h(
          "div.row",
          {},
          before !== "" && h("a", { href: "#audit" }, "Newest"),
          entries.length === PAGE_ENTRIES && h("a", { href: `#audit/${entries[PAGE_ENTRIES - 1].id}` }, "Older"),
        ),
      );
    }),
});
