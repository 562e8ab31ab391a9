// Figures as text.

export const count = (/** @type {number} */ number) => number.toLocaleString("en");

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (/** @type {number} */ share) => `${Math.round(share * 100)}%`;

/** Two or three digits. */
export const brief = (/** @type {number} */ number) => number.toFixed(Math.abs(number) < 9.95 ? 1 : 0);

/** @returns {[number: string, unit: string]} */
export function bits(/** @type {number} */ bytesPerSecond) {
  const rate = bytesPerSecond * 8, size = Math.abs(rate);
  const [scale, unit] = size >= 1e9 ? [1e9, "Gbit/s"] : size >= 1e6 ? [1e6, "Mbit/s"] : [1e3, "kbit/s"];
  return [brief(rate / scale), unit];
}

export const bandwidth = (/** @type {number} */ bytesPerSecond) => bits(bytesPerSecond).join(" ");

export function money(/** @type {number} */ amount) {
  const digits = Math.abs(amount) >= 100 ? 0 : 2, precision = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return amount.toLocaleString("en", { style: "currency", currency: "USD", signDisplay: "negative", ...precision });
}

export const duration = (/** @type {number} */ seconds) =>
  seconds < 90 ? `${seconds} s` : seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;

export const moment = (/** @type {number} */ ms) => new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
