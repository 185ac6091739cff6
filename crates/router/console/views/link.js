// One link: its settings, its clicks, and what can be done to it.

/** @import { Context, Link, Stats } from "../types.d.ts" */

import { linkPath, may, poll, Problem, read, write } from "../api.js";
import { dayChart, rankChart } from "../charts.js";
import { copy, formDialog, toast } from "../dialogs.js";
import { badge, facts, fill, h, panel } from "../dom.js";
import { bare, count, moment, reason } from "../format.js";
import { changes, checkbox, field, input, select, valuesOf } from "../forms.js";
import { button, icon } from "../icons.js";
import { linkFields, linkSettings } from "../link-fields.js";
import { outward, showQr, stateBadge, tagLinks } from "../link-parts.js";
import { empty, loading, notice } from "../states.js";

const STATS_PAUSE_MS = 3000;

/** @typedef {Pick<Link, "code" | "domain">} Name */

/** @param {Context} context */
export async function linkView(context) {
  const { me, query, signal, reload } = context;
  const name = { code: query.get("code") ?? "", domain: query.get("domain") ?? "" };
  const back = h("a", { class: "back", href: "#/links" }, icon("back"), "Links");
  /** @type {Link} */
  let link;
  try {
    link = await read(linkPath(name));
  } catch (error) {
    if (!(error instanceof Problem) || ![404, 410].includes(error.status)) throw error;
    const state = error.status === 410 ? deleted(name, error, context) : empty("search", "No such link", reason(error));
    return [back, h("div", { class: "card" }, state)];
  }

  const setDisabled = attempt(reload, link.disabled ? "Link enabled" : "Link disabled",
    () => write("PATCH", linkPath(link), { disabled: !link.disabled }));
  return [
    back,
    h("header", { class: "heading" },
      h("div", {},
        h("div", { class: "named" },
          h("h1", {}, outward(link.short_url, bare(link.short_url))),
          stateBadge(link) ?? badge("Live", "good")),
        link.title && h("p", { class: "muted" }, h("bdi", {}, link.title))),
      h("div", { class: "actions" },
        button("Copy", () => copy(link.short_url), "copy"),
        button("QR code", () => showQr(link), "qr"),
        may(me, "write") && [
          button("Edit", () => edit(link, reload), "edit"),
          link.disabled ? button("Enable", setDisabled, "play") : button("Disable", setDisabled, "pause"),
          button("Delete", () => confirmDelete(link, reload), "trash", "danger"),
        ])),
    h("section", { class: "card about" }, facts({ Destination: outward(link.url) }, "facts wide"), settings(link)),
    statistics(link, signal),
  ];
}

/** @param {Link} link */
const settings = (link) => facts({
  Created: `${moment(link.created_at)}, by ${link.created_by}`,
  Changed: link.version > 1 && moment(link.updated_at),
  Redirect: `${link.redirect_status ?? 302}${link.forward_query ? ", with the visitor's query" : ""}`,
  Starts: link.starts_at && moment(link.starts_at),
  Expires: link.expires_at && moment(link.expires_at),
  Visits: link.max_visits ? `${count(link.visits ?? 0)} of ${count(link.max_visits)} used` : null,
  Shared: link.shared && "Given to more than one request",
  Tags: link.tags && h("div", { class: "tags" }, tagLinks(link.tags)),
});

/** A button's action that needs no confirmation. @param {() => void} reload @param {string} done @param {() => Promise<unknown>} action */
const attempt = (reload, done, action) => () =>
  action().then(() => toast(done), (error) => toast(reason(error))).then(reload);

/**
 * Makes a change only if the link is still as this page shows it. Otherwise the page is reloaded.
 * @param {string | null | undefined} etag @param {() => unknown} reload
 * @param {string} method @param {string} path @param {object} [fields]
 */
async function writeIfUnchanged(etag, reload, method, path, fields) {
  try {
    await write(method, path, fields, etag ? { "if-match": etag } : {});
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== "stale_version") throw error;
    reload();
    throw new Error("Someone has changed this link meanwhile. See on its page how, then try again.", { cause: error });
  }
}

/** @param {Link} link */
const etagOf = (link) => `"${link.version}"`;

/** @param {Name} name @param {Problem} problem @param {Context} context */
function deleted(name, problem, { me, reload }) {
  const undelete = attempt(reload, "Link restored", () => writeIfUnchanged(problem.etag, reload, "POST", linkPath(name, "/undelete")));
  const purge = () =>
    formDialog({ title: `Purge “${name.code}”?`, verb: "Purge", danger: true },
      h("p", {}, "Its destination, labels and clicks are erased. This cannot be undone, and the code stays taken."),
      () => writeIfUnchanged(problem.etag, reload, "DELETE", linkPath(name, "", { purge: true }))
        .then(() => toast("Link purged")).then(reload));
  const isPurged = /purged/.test(problem.message);
  return empty("trash", `“${name.code}” was ${isPurged ? "purged" : "deleted"}`,
    "Visitors are told that it is gone. Its code is never given to another link.",
    !isPurged && h("div", { class: "actions" },
      may(me, "write") && button("Restore", undelete), may(me, "admin") && button("Purge", purge, undefined, "danger")));
}

/** @param {Link} link @param {() => void} reload */
function confirmDelete(link, reload) {
  formDialog({ title: `Delete ${bare(link.short_url)}?`, verb: "Delete", danger: true },
    h("p", {}, "It stops redirecting wherever it was shared or printed. You can restore it later."),
    () => writeIfUnchanged(etagOf(link), reload, "DELETE", linkPath(link)).then(reload));
}

/** @param {Link} link @param {() => void} reload */
function edit(link, reload) {
  const force = checkbox("Change the destination, though others may have printed this link", "force");
  force.hidden = !link.shared;
  const destination = field("Destination", input("url", { value: link.url, required: true }));
  const fields = [destination, force, h("div", { class: "fields" }, linkFields(link))];
  /** @param {import("../forms.js").Values} values */
  const editable = (values) => ({ url: values.url, ...linkSettings(values) });

  const editor = formDialog({ title: "Edit link", verb: "Save" }, fields, async (values) => {
    const path = linkPath(link, "", { force: "force" in values });
    try {
      await writeIfUnchanged(etagOf(link), reload, "PATCH", path, changes(before, editable(values)));
    } catch (error) {
      if (error instanceof Problem && error.code === "shared_link") force.hidden = false;
      throw error;
    }
    toast("Link saved");
    reload();
  });
  const before = editable(valuesOf(editor));
}

/** @param {Link} link @param {AbortSignal} signal */
function statistics(link, signal) {
  const range = select("days", [7, 30, 90, 365].map((days) => [String(days), `Last ${days} days`]), "30");
  range.ariaLabel = "Period";
  const [trouble, totals, days, referrers, devices] = [h("div"), h("div"), h("div", {}, loading()), h("div"), h("div")];
  let shown = "";

  async function refresh() {
    try {
      /** @type {Stats} */
      const stats = await read(linkPath(link, "/stats"));
      const today = new Date().toISOString().slice(0, 10);
      const state = JSON.stringify([stats, today, range.value]);
      fill(trouble);
      if (state === shown) return;
      shown = state;
      const figures = { Clicks: count(stats.clicks), "Today (UTC)": count(stats.by_day[today] ?? 0), Bots: count(stats.bots) };
      fill(totals, facts(figures, "tiles"));
      fill(days, dayChart(stats.by_day, Number(range.value)));
      fill(referrers, rankChart(stats.referrers));
      fill(devices, rankChart(stats.devices));
    } catch (error) {
      fill(trouble, notice(`Clicks cannot be read just now. ${reason(error)}`));
    }
  }

  range.addEventListener("change", refresh);
  refresh().then(() => poll(STATS_PAUSE_MS, signal, refresh));
  const pair = h("div", { class: "pair" }, panel("Referrers", referrers), panel("Devices", devices));
  return [trouble, totals, panel("Clicks by day", days, range), pair];
}
