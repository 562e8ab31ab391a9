// The `battle` workload, with the arena's figures. With no StateView, Colyseus encodes each patch once for everybody.
import { Room } from "@colyseus/core";
import { Encoder, schema, t } from "@colyseus/schema";

// Lengths are in centimetres, times in ticks, and angles in 1,024ths of a turn.
const RATE = 30, SIDE = 30000, STRIDE = 600 / RATE, JUMP = 700 / RATE, GRAVITY = 2000 / RATE ** 2;
const RADIUS = 50, HEIGHT = 185, NECK = 148, EYE = 160, STEP_UP = 40;
const RANGE = 8000, DAMAGE = 14, RELOAD = 4, RESPAWN = 2.5 * RATE, RECOVERY = 5 * RATE, HISTORY = 16;
const COS = Float64Array.from({ length: 1024 }, (_, angle) => Math.cos(angle * Math.PI / 512));
const SIN = Float64Array.from({ length: 1024 }, (_, angle) => Math.sin(angle * Math.PI / 512));

// Each cell has one box of cover, wholly inside it.
const COLS = 20, CELL = SIDE / COLS;
const SHAPES = [[160, 160, 120], [240, 560, 250], [560, 240, 250], [500, 60, 110], [60, 400, 240]];
const COVER = Array.from({ length: COLS * COLS }, (_, cell) => {
  const [width, depth, top] = SHAPES[Math.floor(Math.random() * SHAPES.length)];
  const [x, y] = [cell % COLS, cell / COLS | 0].map((index) => (index + 0.5) * CELL + Math.random() * 800 - 400);
  return { x0: x - width / 2, x1: x + width / 2, y0: y - depth / 2, y1: y + depth / 2, top };
});

Encoder.BUFFER_SIZE = Math.max(Number(process.argv[2]), 64) * 256;

// A changed field costs a byte to name, so what changes on every tick is packed into two: `pos` is
// x and y, and `pose` is height, yaw and pitch. `shot` is a count in two bits, under the range of the hit in
// decimetres, or 0 for a miss.
const Player = schema({
  pos: t.int32(), pose: t.int32(), shot: t.uint16(), health: t.uint8(), weapon: t.uint8(),
}, "Player");
const State = schema({ players: t.map(Player) }, "State");
const Input = schema({
  yaw: t.uint16(), pitch: t.uint16(), strafe: t.int8(), jump: t.boolean(), fire: t.boolean(), ticksBehind: t.uint8(),
}, "Input");

export default class Battle extends Room {
  autoDispose = false;
  state = new State();
  inputs = this.defineInput(Input);
  bodies = [];
  ticks = 0;

  onCreate() {
    this.setTimestep(() => this.tick(), 1000 / RATE);
    this.patchRate = null; // tick() sends the patch at once
  }

  onJoin(client) {
    const player = new Player({ pos: 0, pose: 0, shot: 0, health: 0, weapon: 0 });
    // Colyseus's own Rewind cannot interpolate packed fields, so each body keeps its past places.
    client.userData = {
      x: 0, y: 0, z: 0, rise: 0, yaw: 0, pitch: 0, health: 0, healsAt: 0, reload: 0, shots: 0,
      past: new Float32Array(HISTORY * 3), player, input: this.inputs.get(client.sessionId),
    };
    this.bodies.push(client.userData);
    this.state.players.set(client.sessionId, player);
  }

  onLeave(client) {
    this.bodies.splice(this.bodies.indexOf(client.userData), 1);
    this.state.players.delete(client.sessionId);
  }

  tick() {
    const now = ++this.ticks;
    for (const b of this.bodies) {
      for (const input of b.input) if (b.health > 0) this.act(b, input);
      if (b.health < 100 && now >= b.healsAt) {
        if (b.health === 0) spawn(b);
        b.health = Math.min(b.health + 10, 100);
        b.healsAt = now + RATE;
      }
    }
    const at = now % HISTORY * 3;
    for (const b of this.bodies) {
      b.past[at] = b.x;
      b.past[at + 1] = b.y;
      b.past[at + 2] = b.z;
      b.player.pos = b.x << 15 | b.y;
      b.player.pose = b.z << 20 | b.yaw << 10 | b.pitch;
      b.player.health = b.health;
    }
    this.broadcastPatch();
  }

  act(b, input) {
    b.yaw = input.yaw & 1023;
    b.pitch = input.pitch & 1023;
    const step = Math.sign(input.strafe) * STRIDE;
    const x = inside(b.x + SIN[b.yaw] * step), y = inside(b.y - COS[b.yaw] * step);
    if (ground(x, b.y) <= b.z + STEP_UP) b.x = x;
    if (ground(b.x, y) <= b.z + STEP_UP) b.y = y;
    const floor = ground(b.x, b.y);
    b.rise = b.z > floor ? b.rise - GRAVITY : input.jump ? JUMP : 0;
    b.z = Math.max(b.z + b.rise, floor);
    if (--b.reload <= 0 && input.fire) this.shoot(b, Math.min(Math.max(input.ticksBehind, 1), HISTORY - 1));
  }

  // Casts a ray at the others where the shooter drew them.
  shoot(b, ticksBehind) {
    const at = (this.ticks + HISTORY - ticksBehind) % HISTORY * 3;
    const dx = COS[b.yaw], dy = SIN[b.yaw], slope = SIN[b.pitch] / COS[b.pitch], eye = b.z + EYE;
    let range = clearRange(b.x, b.y, eye, dx, dy, slope), victim = null, isHead = false;
    for (const other of this.bodies) {
      const x = other.past[at] - b.x, y = other.past[at + 1] - b.y, along = x * dx + y * dy;
      if (along <= 0 || along >= range || Math.abs(x * dy - y * dx) > RADIUS) continue;
      const height = eye + slope * along - other.past[at + 2];
      if (other === b || other.health === 0 || height < 0 || height > HEIGHT) continue;
      [range, victim, isHead] = [along, other, height > NECK];
    }
    b.reload = RELOAD;
    b.player.shot = (victim ? Math.ceil(range / 10) : 0) << 2 | ++b.shots & 3;
    if (!victim) return;
    victim.health = Math.max(victim.health - (isHead ? DAMAGE * 1.5 : DAMAGE), 0);
    victim.healsAt = this.ticks + (victim.health > 0 ? RECOVERY : RESPAWN);
  }
}

const inside = (axis) => Math.min(Math.max(axis, RADIUS), SIDE - RADIUS);
const column = (axis) => inside(axis) / CELL | 0;

function ground(x, y) {
  const box = COVER[column(y) * COLS + column(x)];
  return x > box.x0 - RADIUS && x < box.x1 + RADIUS && y > box.y0 - RADIUS && y < box.y1 + RADIUS ? box.top : 0;
}

function spawn(b) {
  b.x = inside(Math.random() * SIDE);
  b.y = inside(Math.random() * SIDE);
  b.z = ground(b.x, b.y);
  b.health = 100;
}

// How far a ray goes over the ground before it meets cover.
function clearRange(x, y, z, dx, dy, slope) {
  let range = RANGE;
  const endX = x + dx * RANGE, endY = y + dy * RANGE;
  for (let row = column(Math.min(y, endY)); row <= column(Math.max(y, endY)); row++) {
    for (let col = column(Math.min(x, endX)); col <= column(Math.max(x, endX)); col++) {
      const box = COVER[row * COLS + col];
      const x0 = (box.x0 - x) / dx, x1 = (box.x1 - x) / dx, y0 = (box.y0 - y) / dy, y1 = (box.y1 - y) / dy;
      const enters = Math.max(Math.min(x0, x1), Math.min(y0, y1), 0);
      const leaves = Math.min(Math.max(x0, x1), Math.max(y0, y1));
      if (enters < Math.min(leaves, range) && z + slope * (slope < 0 ? leaves : enters) < box.top) range = enters;
    }
  }
  return range;
}
