// Items, each within a metre's square around the origin.

import { box, line, oval, polygon } from "./brush.js";

/** @type {Record<string, (pen: import("./brush.js").Pen) => void>} */
export const ITEMS = {
  wood(pen) {
    line(pen, "#8a5a34", 0.36, -0.24, 0.14, 0.24, -0.14);
    oval(pen, "#e6c48e", -0.25, 0.15, 0.16);
    oval(pen, "#b98c55", -0.25, 0.15, 0.06);
  },
  stone(pen) {
    polygon(pen, "#838b93", -0.4, 0.28, -0.3, -0.14, 0.04, -0.32, 0.34, -0.1, 0.42, 0.28);
    polygon(pen, "#b4bbc0", -0.3, -0.14, 0.04, -0.32, 0.34, -0.1, 0, 0.04);
  },
  berries(pen) {
    oval(pen, "#4c9147", 0.12, -0.3, 0.2, 0.1);
    for (const [x, y] of [[-0.19, 0.18], [0.19, 0.18], [0, -0.1]]) oval(pen, y > 0 ? "#b52d4c" : "#d9455f", x, y, 0.2);
  },
  seed(pen) {
    for (const [x, y] of [[-0.22, 0.16], [0.22, 0.16], [0, -0.18]]) oval(pen, "#a57e48", x, y, 0.12, 0.19);
  },
  wheat(pen) {
    for (const lean of [-0.26, 0, 0.26]) {
      line(pen, "#b98f2c", 0.06, -lean / 3, 0.42, lean, -0.2);
      oval(pen, "#e5b63e", lean, -0.2, 0.11, 0.24);
    }
  },
  bread(pen) {
    oval(pen, "#c5813a", 0, 0, 0.44, 0.27);
    for (const x of [-0.2, 0, 0.2]) line(pen, "#f3d7a0", 0.06, x - 0.04, 0.04, x + 0.04, -0.14);
  },
  coin(pen) {
    oval(pen, "#c99a1e", 0, 0, 0.36);
    oval(pen, "#f5cf4b", 0, 0, 0.27);
    box(pen, "#c99a1e", -0.04, -0.15, 0.08, 0.3);
  },
  deed(pen) {
    box(pen, "#dcc692", -0.3, -0.38, 0.6, 0.76, 0.06);
    for (const y of [-0.2, -0.04]) line(pen, "#8b7650", 0.05, -0.17, y, 0.17, y);
    oval(pen, "#b5372b", 0.1, 0.2, 0.11);
  },
};
