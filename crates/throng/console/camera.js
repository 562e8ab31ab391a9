// Which part of a zone the map shows. The zone's y runs north, and the screen's down.

const MARGIN_PX = 14;
/** For the row of tools above the zone. */
const TOP_PX = 40;
const PIXELS_PER_METRE_MAX = 40;

export class Camera {
  width = 1;
  height = 1;
  size = [1, 1];
  centre = [0.5, 0.5];
  /** 1 shows the whole zone. */
  zoom = 1;

  /** Pixels for each metre. */
  get scale() {
    const room = [this.width - 2 * MARGIN_PX, this.height - 2 * MARGIN_PX - TOP_PX];
    return this.zoom * Math.max(Math.min(room[0] / this.size[0], room[1] / this.size[1]), 1e-6);
  }

  /** @param {number[]} size */
  fit(size) {
    Object.assign(this, { size, zoom: 1, centre: size.map((side) => side / 2) });
  }

  /** @type {(x: number, y: number) => [number, number]} */
  toScreen = (x, y) => {
    const { scale } = this;
    return [this.width / 2 + (x - this.centre[0]) * scale, (this.height + TOP_PX) / 2 - (y - this.centre[1]) * scale];
  };

  /** @type {(left: number, top: number) => [number, number]} */
  toZone = (left, top) => [
    this.centre[0] + (left - this.width / 2) / this.scale,
    this.centre[1] - (top - (this.height + TOP_PX) / 2) / this.scale,
  ];

  /** West, south, east and north. */
  get area() {
    return [...this.toZone(0, this.height), ...this.toZone(this.width, 0)];
  }

  /** Looks at a place, as nearly as keeps the zone in view. */
  lookAt(/** @type {number[]} */ place) {
    this.centre = this.size.map((side, axis) => {
      const half = side / 2 / this.zoom;
      return Math.min(Math.max(place[axis], half), side - half);
    });
  }

  /** Zooms, and keeps a place where it is on the screen. */
  zoomBy(/** @type {number} */ factor, about = this.centre) {
    const before = this.zoom;
    this.zoom = Math.max(before * Math.min(factor, PIXELS_PER_METRE_MAX / this.scale), 1);
    this.lookAt(about.map((along, axis) => along + ((this.centre[axis] - along) * before) / this.zoom));
  }
}
