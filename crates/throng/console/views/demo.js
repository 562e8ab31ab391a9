// The buttons that only `throng demo` has.

import { call, get } from "../api.js";
import { byId, h, render } from "../dom.js";
import { attempt } from "../widgets.js";

/** @import { LiveMap } from "../map.js" */
/** @import { Member } from "../types.js" */

const VOLUNTEERS_AT_ONCE = 3;

/** @param {Member} node */
export function killButton({ id, machine }) {
  const kill = () => call("DELETE", `demo/nodes/${machine}`).then(() => `Node ${id} was killed. Its replica takes over.`);
  return h("button.small.danger", { onclick: () => attempt(kill), "aria-label": `Kill node ${id}` }, "Kill");
}

export class DemoPanel {
  #map;
  #zone = "";
  /** @type {{ volunteers: number, rally: { zone: string, at: number[] } | null }} */
  #state = { volunteers: 0, rally: null };

  /** @param {LiveMap} map */
  constructor(map) {
    this.#map = map;
    byId("demo").hidden = false;
    attempt(async () => void (this.#state = await get("demo")));
  }

  /** @type {(route: string, body: unknown, outcome: string) => void} */
  #put(route, body, outcome) {
    attempt(async () => {
      this.#state = await call("PUT", `demo/${route}`, body);
      this.show(this.#zone);
      return outcome;
    });
  }

  /** @param {string} zone The one that the map shows. */
  show(zone) {
    const map = this.#map, { volunteers, rally } = this.#state;
    this.#zone = zone;
    map.rally = rally?.zone === zone ? rally.at : undefined;
    const addNode = () => attempt(() => call("POST", "demo/nodes").then(() => "A node has joined. The balancer gives it shards."));
    const addVolunteers = () => this.#put("volunteers", { count: volunteers + VOLUNTEERS_AT_ONCE }, "Volunteers are being measured. Then they relay.");
    const gather = () => this.#put("rally", { zone, at: map.place ?? map.camera.centre }, "The bots are on their way, on foot. Watch the borders.");
    render(
      byId("demo"),
      h("h2", {}, "Try something"),
      h("button.primary", { onclick: gather }, "Send the crowd to one place"),
      h("button", { onclick: addNode }, "Add a node"),
      h("button", { onclick: addVolunteers }, "Add volunteers"),
      h("button", { onclick: () => this.#put("rally", null, "The bots go their own ways"), disabled: !rally }, "Let them go"),
      h("button", { onclick: () => this.#put("volunteers", { count: 0 }, "The volunteers are leaving"), disabled: volunteers === 0 }, "Drop volunteers"),
    );
  }
}
