// Numbers and times as people read them.

/** @param {number} value */
export const count = (value) => value.toLocaleString();

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export const roughly = (value) =>
  value.toLocaleString("en", { notation: value < 1e15 ? "compact" : "scientific", compactDisplay: "long", maximumSignificantDigits: 2 })
    .replace(/E(\d+)/, (_, power) => ` × 10${[...power].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]).join("")}`);

/** @param {number} share */
export const percent = (share) =>
  share > 0 && share < 1e-4 ? "Under 0.01%" : share.toLocaleString(undefined, { style: "percent", maximumSignificantDigits: 2 });

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  const figure = (value / 1000 ** power).toLocaleString(undefined, { maximumSignificantDigits: 3 });
  return `${figure} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {string} time */
export const day = (time) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });

/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
