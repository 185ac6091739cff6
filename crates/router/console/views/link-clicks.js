// A link's clicks, kept up to date: totals, days, referrers and devices.

/** @import { Link, Stats } from "../types.d.ts" */

import { isCause, linkPath, read, serverNow } from "../api.js";
import { dayChart, rankChart } from "../charts.js";
import { facts, h, panel, redraw } from "../dom.js";
import { select } from "../fields.js";
import { count } from "../format.js";
import { watch } from "../live.js";
import { loading } from "../states.js";

/** @param {Link} link @param {AbortSignal} signal @param {() => Promise<void>} onDeleted */
export function clickCharts(link, signal, onDeleted) {
  const range = select("days", [7, 30, 90, 365].map((days) => [String(days), `Last ${days} days`]), "30");
  range.ariaLabel = "Period";
  const [totals, days, referrers, devices] = [h("div"), h("div", {}, loading()), h("div"), h("div")];

  /** @returns {Promise<Stats>} */
  const load = () => read(linkPath(link, "/stats")).catch(async (error) => {
    if (isCause(error, "deleted")) await onDeleted();
    throw error;
  });

  /** @param {Stats} stats */
  function show(stats) {
    const today = new Date(serverNow()).toISOString().slice(0, 10);
    const figures = { Clicks: count(stats.clicks), "Today (UTC)": count(stats.by_day[today] ?? 0), Bots: count(stats.bots) };
    redraw(totals, figures, () => facts(figures, "tiles"));
    redraw(days, [stats.by_day, today, range.value], () => dayChart(stats.by_day, Number(range.value)));
    redraw(referrers, stats.referrers, () => rankChart(stats.referrers));
    redraw(devices, stats.devices, () => rankChart(stats.devices));
  }

  const { trouble, refresh } = watch(signal, load, show);
  range.addEventListener("change", refresh);
  refresh();
  const pair = h("div", { class: "pair" }, panel("Referrers", referrers), panel("Devices", devices));
  return [trouble, totals, panel("Clicks by day", days, range), pair];
}
