// The `crowd` workload.
import { Room } from "@colyseus/core";
import { Encoder, StateView, schema, t } from "@colyseus/schema";

// Lengths are in centimetres. Headings are in 256ths of a turn.
const N = Number(process.argv[2]);
const SIDE = Math.sqrt(N * 1250) * 100, SPEED = 600, RANGE = 20000;
const TICK_MS = 50, VIEW_EVERY = 5; // 20 Hz; each view is refreshed 4 times a second
const REACH = 2, CELL = RANGE / REACH, COLS = Math.floor(SIDE / CELL) + 1;
const COS = Float64Array.from({ length: 256 }, (_, h) => Math.cos(h * Math.PI / 128));
const SIN = Float64Array.from({ length: 256 }, (_, h) => Math.sin(h * Math.PI / 128));

// All the patches of a tick pass through one buffer; overflowing it means encoding twice.
Encoder.BUFFER_SIZE = Math.max(N, 16) * 4096;

// Colyseus encodes every changed field again for every viewer, so only one field changes per
// tick: `pos` holds the low 16 bits of x and y. Their high bits (`zone`) seldom change.
const Player = schema({ pos: t.int32(), zone: t.uint8(), heading: t.uint8(), health: t.uint8() }, "Player");
const State = schema({ players: t.map(Player).view() }, "State");
const Input = schema({ heading: t.uint8() }, "Input");

export default class Crowd extends Room {
  autoDispose = false;
  state = new State();
  // Colyseus's own input channel numbers the inputs, and heads each client's patch with the
  // last one applied. That is cheaper than an owner-only field, which every viewer must skip.
  inputs = this.defineInput(Input);
  bodies = []; // plain objects: the simulation never reads through schema accessors
  grid = new Array(COLS * COLS).fill(null); // per cell, a list linked by body.next
  ticks = 0;

  onCreate() {
    this.setTimestep((ms) => this.tick(ms), TICK_MS);
    this.patchRate = null; // tick() sends the patch at once; a second timer would add latency
  }

  onJoin(client) {
    const player = new Player({ heading: 0, health: 100 });
    const body = {
      x: Math.random() * SIDE, y: Math.random() * SIDE, heading: 0, asked: -1, next: null,
      player, view: new StateView(), seen: [], input: this.inputs.get(client.sessionId),
    };
    this.move(body, 0);
    this.state.players.set(client.sessionId, player);
    this.bodies.push(body);
    client.userData = body;
    client.view = body.view;
    client.view.add(player);
  }

  onLeave(client) {
    const body = client.userData;
    this.bodies.splice(this.bodies.indexOf(body), 1);
    for (const b of this.bodies) b.seen = b.seen.filter((other) => other !== body);
    this.state.players.delete(client.sessionId);
  }

  tick(ms) {
    const { bodies, grid } = this;
    grid.fill(null);
    for (const b of bodies) {
      // Only a new heading steers: a repeated one would undo a bounce.
      for (const { heading } of b.input) if (heading !== b.asked) b.heading = b.asked = heading;
      this.move(b, SPEED * ms / 1000);
      const cell = (b.y / CELL | 0) * COLS + (b.x / CELL | 0);
      b.next = grid[cell];
      grid[cell] = b;
    }
    // A fifth of the views each tick, so that no tick is longer than the rest.
    for (let i = this.ticks++ % VIEW_EVERY; i < bodies.length; i += VIEW_EVERY) this.look(bodies[i]);
    this.broadcastPatch();
  }

  move(b, step) {
    b.x += COS[b.heading] * step;
    b.y += SIN[b.heading] * step;
    if (b.x < 0 || b.x > SIDE) { b.x = b.x < 0 ? -b.x : 2 * SIDE - b.x; b.heading = (128 - b.heading) & 255; }
    if (b.y < 0 || b.y > SIDE) { b.y = b.y < 0 ? -b.y : 2 * SIDE - b.y; b.heading = -b.heading & 255; }
    const x = Math.round(b.x), y = Math.round(b.y);
    b.player.pos = x << 16 | y & 0xffff;
    b.player.zone = x >> 16 << 4 | y >> 16;
    b.player.heading = b.heading; // an unchanged value is not sent
  }

  // Tells the StateView only who left and who entered.
  look(b) {
    const { view, seen } = b;
    let kept = 0;
    for (const other of seen) {
      if (near(b, other)) seen[kept++] = other;
      else view.remove(other.player);
    }
    seen.length = kept;
    const cx = b.x / CELL | 0, cy = b.y / CELL | 0;
    for (let y = Math.max(cy - REACH, 0); y <= Math.min(cy + REACH, COLS - 1); y++) {
      for (let x = Math.max(cx - REACH, 0); x <= Math.min(cx + REACH, COLS - 1); x++) {
        for (let other = this.grid[y * COLS + x]; other !== null; other = other.next) {
          if (near(b, other) && !view.has(other.player)) { view.add(other.player); seen.push(other); }
        }
      }
    }
  }
}

function near(a, b) {
  const dx = a.x - b.x, dy = a.y - b.y;
  return dx * dx + dy * dy <= RANGE * RANGE;
}
