// Numbers, times and addresses as people read them.

/** @import { Domain } from "./types.d.ts" */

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

/** @param {string} url */
export const bare = (url) => url.replace(/^https?:\/\//, "");

/** A domain's value and label in a menu. @param {Domain} domain @returns {[string, string]} */
export const domainOption = ({ host, base_url }) => [host, host === "default" ? `${bare(base_url)} (default)` : host];

/** Why something failed. The server's reasons start in lower case. @param {unknown} error */
export function reason(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
}
