// One link, kept up to date: its state, its settings and what can be done to it.

/** @import { Context, Key, Link } from "../types.d.ts" */

import { shortName, visible } from "../addresses.js";
import { isCause, may, read } from "../api.js";
import { copy, toast } from "../dialogs.js";
import { facts, fill, h, redraw } from "../dom.js";
import { count, moment } from "../format.js";
import { button, icon } from "../icons.js";
import { lastList } from "../last-list.js";
import { linkSummary, outward, readLink, shortLink, showQr, stateBadge, stateOf, tagLinks } from "../link-parts.js";
import { watch } from "../live.js";
import { reason } from "../messages.js";
import { oneAtATime } from "../presses.js";
import { empty, notice } from "../states.js";
import { confirmDelete, confirmPurge, edit, restore, setDisabled } from "./link-actions.js";
import { clickCharts } from "./link-clicks.js";

/** @param {Context} context */
export async function linkView({ me, query, signal }) {
  const name = { code: query.get("code") ?? "", domain: query.get("domain") ?? "" };
  const back = h("a", { class: "back", href: lastList().address }, icon("back"), "Links");
  try {
    /** @type {[Link, {keys: Key[]}]} */
    const [link, { keys }] = await Promise.all([readLink(name), may(me, "admin") ? read("/keys") : { keys: [me] }]);
    return [back, livePage(link, keys.find(({ id }) => id === link.created_by)?.name ?? `key ${link.created_by}`, me, signal)];
  } catch (error) {
    if (!isCause(error, "not_found")) throw error;
    return [back, h("div", { class: "card" }, empty("search", "No such link", reason(error)))];
  }
}

/** @param {Link} link @param {string} creator @param {Key} me @param {AbortSignal} signal */
function livePage(link, creator, me, signal) {
  const [refusal, page, names] = [h("div"), h("div", { class: "stack" }), h("div")];
  const about = h("section", { class: "card about" });
  const live = watch(signal, () => readLink(link), show);
  /** Ends the polling of the charts, which a deleted link does not have. */
  let charts = new AbortController();
  signal.addEventListener("abort", () => charts.abort());

  /** The listener of a button that needs no confirmation. @param {() => Promise<string>} action Gives what to tell the user. */
  const attempt = (action) => oneAtATime(async () => {
    fill(refusal);
    try {
      toast(await action());
    } catch (error) {
      if (signal.aborted) return toast(`${shortName(link)}: ${reason(error)}`);
      fill(refusal, notice(reason(error)));
      refusal.scrollIntoView({ block: "nearest" });
    }
  });
  const toggle = button("", attempt(() => setDisabled(link, !link.disabled, live)));

  const buttons = () => h("div", { class: "actions" },
    button("Copy", () => copy(link.short_url), "copy"),
    button("QR code", () => showQr(link), "qr"),
    may(me, "write") && [
      button("Edit", () => edit(link, live), "edit"), toggle, button("Delete", () => confirmDelete(link, live), "trash", "danger"),
    ]);

  const tombstone = () => h("div", { class: "card gone" },
    empty("trash", `“${visible(link.code)}” was ${link.purged ? "purged" : "deleted"}`,
      "Visitors are told that it is gone. Its code is never given to another link.",
      !link.purged && h("div", { class: "actions" },
        may(me, "write") && button("Restore", attempt(() => restore(link, live))),
        may(me, "admin") && button("Purge", () => confirmPurge(link, live), undefined, "danger"))),
    !link.purged && linkSummary(link));

  /** @param {Link} current */
  function show(current) {
    if (current.version !== link.version) fill(refusal);
    link = current;
    redraw(names, [stateOf(link), link.short_url, link.title, link.max_visits], () => [
      h("div", { class: "named" }, h("h1", {}, shortLink(link)), stateBadge(link)),
      link.title && h("p", { class: "muted" }, h("bdi", {}, link.title)),
    ]);
    redraw(toggle, link.disabled, () => (link.disabled ? [icon("play"), "Enable"] : [icon("pause"), "Disable"]));
    redraw(about, { ...link, clicks: 0 }, () => [facts({ Destination: outward(link.url) }, "facts wide"), settings(link, creator)]);
    redraw(page, link.deleted_at && link, () => {
      charts.abort();
      charts = new AbortController();
      if (link.deleted_at) return tombstone();
      return [h("header", { class: "heading" }, names, buttons()), about, clickCharts(link, charts.signal, live.refresh)];
    });
  }

  live.set(link);
  return [live.trouble, refusal, page];
}

/** @param {Link} link @param {string} creator */
const settings = (link, creator) => facts({
  Created: [`${moment(link.created_at)}, by `, h("bdi", {}, creator)],
  Changed: link.version > 1 && moment(link.updated_at),
  Redirect: `${link.redirect_status ?? 302}${link.forward_query ? ", with the visitor's query" : ""}`,
  Starts: link.starts_at && moment(link.starts_at),
  Expires: link.expires_at && moment(link.expires_at),
  Visits: link.max_visits ? `${count(link.visits ?? 0)} of ${count(link.max_visits)} used` : null,
  Visitors: link.confirm ? "Press a button first" : link.max_visits ? "Go straight on, so a mail scanner can use a visit" : null,
  Shared: link.shared && "Given to more than one request",
  Tags: link.tags && h("div", { class: "tags" }, tagLinks(link.tags)),
});
