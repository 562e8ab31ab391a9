// Everything that stands in the vale, drawn with its foot at the origin.

import { box, chance, line, oval, polygon, shadow } from "./brush.js";
import { ITEMS } from "./items.js";

/** @import { Pen } from "./brush.js" */
/** @import { Fields } from "../types.js" */
/** @typedef {{ id: number, fields: Fields, time: number, isWalking: boolean, ripeness: number }} Pose */

const TIMBER = "#75502f";
const LEAVES = [["#2c6b45", "#3c8551", "#5aa25f"], ["#3f7a38", "#569644", "#7ab557"], ["#a85f2a", "#cd8034", "#e5a648"]];
const hue = (/** @type {number} */ id, light = 50) => `hsl(${(id * 137.5) % 360} 52% ${light}%)`;

/** @type {(pen: Pen, pose: Pose) => void} */
function person(pen, { id, fields, time, isWalking }) {
  const stride = isWalking ? Math.sin(time * 13) * 0.17 : 0, facesAway = Math.sin(fields.yaw) > 0.8;
  const coat = fields.kind === "merchant" ? "#7c4a9c" : fields.kind === "villager" ? "#9a8563" : hue(id);
  shadow(pen, 0.42);
  pen.scale(Math.cos(fields.yaw) < -0.01 ? -1 : 1, 1);
  for (const side of [-1, 1]) line(pen, "#4a3a30", 0.17, side * 0.11, -0.4, side * (0.11 + stride), -0.05);
  pen.translate(0, -Math.abs(stride) * 0.3);
  box(pen, coat, -0.29, -1.02, 0.58, 0.7, 0.2);
  box(pen, "#00000038", -0.29, -0.58, 0.58, 0.09);
  oval(pen, facesAway ? "#5d3d26" : ["#f3cfa8", "#d9a273", "#9c6a45"][id % 3], 0, -1.24, 0.27);
  if (!facesAway) for (const x of [-0.03, 0.15]) oval(pen, "#33241a", x, -1.2, 0.035);
  const hat = fields.kind === "settler" ? "#e8c76f" : fields.kind === "merchant" ? "#c9413b" : "#6b7f58";
  oval(pen, hat, 0, -1.41, fields.kind === "villager" ? 0.3 : 0.44, 0.11);
  oval(pen, hat, 0, -1.5, 0.23, 0.16);
  if (!fields.is_working) return;
  pen.translate(0.2, -0.7);
  pen.rotate(0.7 + Math.sin(time * 7.85) * 0.8);
  line(pen, TIMBER, 0.09, 0, 0, 0, -0.75);
  polygon(pen, "#c9d1d6", 0, -0.74, 0.28, -0.84, 0.28, -0.48, 0, -0.58);
}

/** @type {(pen: Pen, width: number, height: number, roof: string) => void} */
export function house(pen, width, height, roof) {
  const half = width / 2, wall = Math.min(1.7, height * 0.45), eave = -wall;
  box(pen, "#1c351a38", -half + 0.2, -0.6, width + 0.2, 0.85, 0.3);
  box(pen, "#f1e3c2", -half, eave, width, wall);
  for (const x of [-half + 0.06, half - 0.06]) line(pen, TIMBER, 0.13, x, eave, x, -0.05);
  box(pen, "#9b9488", -half, -0.2, width, 0.2);
  box(pen, TIMBER, -wall * 0.21, -wall * 0.74, wall * 0.42, wall * 0.74, 0.1);
  for (const x of [-half * 0.58, half * 0.58]) {
    box(pen, TIMBER, x - wall * 0.19, -wall * 0.72, wall * 0.38, wall * 0.38);
    box(pen, "#ffdf8a", x - wall * 0.14, -wall * 0.67, wall * 0.28, wall * 0.28);
  }
  box(pen, "#8d8478", half * 0.4, -height - 0.35, 0.4, 0.6);
  polygon(pen, roof, -half - 0.25, eave, -half + 0.25, -height, half - 0.25, -height, half + 0.25, eave);
  for (let y = eave; y > -height + 0.1; y -= 0.4) {
    const reach = half + 0.2 - (0.5 * (eave - y)) / (height + eave);
    line(pen, "#00000024", 0.07, -reach, y, reach, y);
  }
  line(pen, "#ffffff40", 0.12, -half + 0.3, -height + 0.04, half - 0.3, -height + 0.04);
}

/** @type {Record<string, (pen: Pen, pose: Pose) => void>} */
export const FIGURES = {
  settler: person,
  merchant: person,
  villager: person,
  tree(pen, { id, fields, time }) {
    if (fields.taken >= 3) {
      box(pen, TIMBER, -0.24, -0.35, 0.48, 0.4, 0.1);
      return oval(pen, "#e0bd86", 0, -0.35, 0.24, 0.12);
    }
    const size = (1 + chance(id) * 0.3) * (1 - fields.taken * 0.13), sway = Math.sin(time * 1.1 + (id % 7)) * 0.04;
    const [dark, mid, light] = LEAVES[Math.floor(chance(id, 1) * 2.25)];
    pen.scale(size, size);
    shadow(pen, 0.95);
    polygon(pen, TIMBER, -0.22, 0.04, -0.12, -1.3, 0.12, -1.3, 0.22, 0.04);
    if (chance(id, 2) < 0.3) {
      for (const tier of [0, 1, 2]) {
        const [wide, y] = [1 - tier * 0.24, -0.6 - tier * 0.65];
        polygon(pen, LEAVES[0][1], -wide, y, sway * tier, y - 1.25, wide, y);
        polygon(pen, LEAVES[0][0], wide * 0.15, y, sway * tier, y - 1.25, wide, y);
      }
      return;
    }
    for (const [x, y, radius] of [[-0.5, -1.4, 0.62], [0.5, -1.4, 0.62], [0, -1.95, 0.78]]) oval(pen, dark, x + sway, y, radius);
    for (const [x, y, radius] of [[-0.52, -1.53, 0.5], [0.3, -1.6, 0.5], [-0.08, -2.06, 0.63]]) oval(pen, mid, x + sway, y, radius);
    oval(pen, light, sway * 1.5 - 0.26, -2.2, 0.33, 0.27);
  },
  rock(pen, { fields }) {
    const size = 1.9 - fields.taken * 0.45;
    shadow(pen, size * 0.45);
    pen.scale(size, size);
    pen.translate(0, -0.22);
    ITEMS.stone(pen);
  },
  bush(pen, { id, fields }) {
    shadow(pen, 0.7);
    for (const [x, y] of [[-0.33, -0.3], [0.33, -0.3], [0, -0.55]]) oval(pen, y < -0.4 ? "#4f9a4c" : "#3b8244", x, y, 0.42);
    for (let at = fields.taken * 2; at < 6; at++) oval(pen, "#dc3f5c", at * 0.2 - 0.5, -0.2 - chance(id, at) * 0.45, 0.085);
  },
  deer(pen, { fields, time, isWalking }) {
    const stride = isWalking ? Math.sin(time * 11) * 0.13 : 0, head = fields.is_working ? -0.35 : -1.15;
    shadow(pen, 0.6);
    pen.scale(Math.cos(fields.yaw) < 0 ? -1 : 1, 1);
    [-0.38, -0.24, 0.24, 0.38].forEach((x, leg) => line(pen, "#7d5230", 0.08, x, -0.55, x + (leg % 2 ? stride : -stride), 0));
    oval(pen, "#fff6e4", -0.53, -0.78, 0.1);
    oval(pen, "#b47a45", 0, -0.66, 0.54, 0.25);
    for (const x of [-0.25, -0.05, 0.15]) oval(pen, "#f4dfbd", x, -0.74, 0.035);
    line(pen, "#b47a45", 0.2, 0.38, -0.72, 0.58, head);
    oval(pen, "#b47a45", 0.68, head, 0.21, 0.13);
    oval(pen, "#33241a", 0.69, head - 0.03, 0.028);
    line(pen, "#efe2c4", 0.05, 0.42, head - 0.42, 0.57, head - 0.12, 0.68, head - 0.42);
  },
  field(pen, { ripeness, time }) {
    const tall = 0.12 + ripeness * 0.45, colour = ripeness < 1 ? `hsl(${110 - ripeness * 35} 52% 50%)` : "#edc04a";
    box(pen, "#7a5636", -0.94, -0.94, 1.88, 1.88, 0.2);
    for (const y of [-0.45, 0.13, 0.7]) {
      line(pen, "#644328", 0.16, -0.75, y, 0.75, y);
      for (const x of [-0.64, -0.32, 0, 0.32, 0.64]) {
        const tip = x + Math.sin(time * 1.7 + x * 2 + y) * 0.05 * ripeness;
        line(pen, colour, 0.06, x, y, tip, y - tall);
        oval(pen, colour, tip, y - tall, 0.08, 0.05 + ripeness * 0.1);
      }
    }
  },
  scarecrow(pen) {
    shadow(pen, 0.4);
    line(pen, TIMBER, 0.1, 0, 0, 0, -1.3);
    line(pen, "#e5b63e", 0.12, -0.7, -1.05, 0.7, -1.1);
    polygon(pen, "#4e73a6", -0.52, -1.18, 0.52, -1.22, 0.52, -0.96, 0.24, -0.94, 0.3, -0.45, -0.3, -0.5, -0.24, -0.92, -0.52, -0.92);
    oval(pen, "#e58a33", 0, -1.42, 0.23);
    polygon(pen, "#54402e", -0.4, -1.52, 0.04, -1.98, 0.4, -1.56);
  },
  campfire(pen, { id, time }) {
    for (let at = 0; at < 9; at++) oval(pen, "#92989c", Math.cos(at * 0.7) * 0.56, Math.sin(at * 0.7) * 0.32, 0.15, 0.11);
    for (const side of [-1, 1]) line(pen, "#583a22", 0.15, -0.32 * side, 0.1, 0.32 * side, -0.1);
    ["#e2552a", "#f59a31", "#ffe07a"].forEach((colour, layer) => {
      const [wide, flicker] = [0.3 - layer * 0.09, Math.sin(time * 9 + layer * 2 + (id % 5)) * 0.08];
      oval(pen, colour, 0, -0.16, wide, wide * 0.7);
      polygon(pen, colour, -wide, -0.2, flicker, -0.95 + layer * 0.22 + flicker, wide, -0.2);
    });
  },
  stall(pen, { fields }) {
    shadow(pen, 1.05);
    for (const x of [-0.8, 0.8]) line(pen, TIMBER, 0.1, x, 0, x, -1.6);
    box(pen, "#a9784a", -0.9, -0.6, 1.8, 0.6);
    box(pen, "#c99a63", -0.95, -0.7, 1.9, 0.18);
    for (let at = 0; at < 6; at++) box(pen, at % 2 ? "#fbf3df" : hue(fields.builder), at * 0.35 - 1.05, -2.05, 0.35, 0.7, 0.12);
    pen.translate(-0.5, -0.86);
    pen.scale(0.55, 0.55);
    for (let at = 0; at < Math.min(fields.stock, 3); at++, pen.translate(0.9, 0)) ITEMS[fields.ware](pen);
  },
  cottage(pen, { fields }) {
    pen.translate(0, 0.6);
    house(pen, 2.3, 2.7, hue(fields.builder, 42));
  },
};
