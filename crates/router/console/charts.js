// Charts of clicks, as plain elements that follow the page's width and theme.

import { serverNow } from "./api.js";
import { h, sized } from "./dom.js";
import { count, counted, percent } from "./format.js";

const DAY_MS = 86_400_000;
const RANKED_ROWS = 8;

/** @param {Date} date */
const dayName = (date) => date.toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** A round, even number at or above `value`, for the top of an axis. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  const step = unit === 1 ? 2 : unit / (value < 3 * unit ? 5 : 1);
  return Math.max(step, Math.ceil(value / step) * step);
}

/** A column for each of the last `days` UTC dates. @param {Record<string, number>} byDay @param {number} days */
export function dayChart(byDay, days) {
  /** @param {number} index */
  const dateAt = (index) => new Date(serverNow() - (days - 1 - index) * DAY_MS);
  const clicks = Array.from({ length: days }, (_, index) => byDay[dateAt(index).toISOString().slice(0, 10)] ?? 0);
  const top = ceiling(Math.max(...clicks));
  const total = `${counted(clicks.reduce((sum, one) => sum + one), "click")} in ${days} days`;
  const readout = h("figcaption", { class: "muted" }, total);
  const columns = clicks.map((value, index) => {
    const text = `${dayName(dateAt(index))}: ${counted(value, "click")}`;
    const attributes = value ? { role: "listitem", "aria-label": text } : { "aria-hidden": "true" };
    return sized(value / top, { ...attributes, pointerenter: () => (readout.textContent = text) });
  });
  /** @param {string} kind @param {string[]} labels */
  const axis = (kind, labels) => h("div", { class: kind, "aria-hidden": "true" }, labels.map((label) => h("span", {}, label)));
  return h("figure", { class: "days" },
    readout,
    axis("scale", [top, top / 2, 0].map(count)),
    h("div", { class: days > 90 ? "columns dense" : "columns", role: "list", mouseleave: () => (readout.textContent = total) }, columns),
    axis("dates", [0, days >> 1, days - 1].map((index) => dayName(dateAt(index)))));
}

/** Bars, the largest first, with the smallest summed in one. @param {Record<string, number>} counts */
export function rankChart(counts) {
  const rows = Object.entries(counts).filter(([, value]) => value > 0).sort((a, b) => b[1] - a[1]);
  if (!rows.length) return h("p", { class: "muted" }, "No clicks yet.");
  /** @param {[string, number][]} some */
  const sum = (some) => some.reduce((total, [, value]) => total + value, 0);
  const total = sum(rows);
  if (rows.length > RANKED_ROWS) {
    const rest = rows.splice(RANKED_ROWS - 1);
    rows.push([`${rest.length} others`, sum(rest)]);
  }
  return h("ul", { class: "ranks" }, rows.map(([name, value]) =>
    h("li", {},
      h("span", { class: "name" }, name),
      h("strong", {}, count(value)),
      h("span", { class: "muted" }, percent(Math.round((value / total) * 1000) / 1000)),
      sized(value / total, { class: "meter" }))));
}
