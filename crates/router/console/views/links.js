// The list of links, with its search, filters and pages.

/** @import { Context, Domain, Link, Page } from "../types.d.ts" */
/** @import { Values } from "../forms.js" */

import { may, read, search } from "../api.js";
import { copy } from "../dialogs.js";
import { fill, h, heading } from "../dom.js";
import { bare, count, day, domainOption, moment } from "../format.js";
import { checkbox, input, select, valuesOf } from "../forms.js";
import { button, iconButton } from "../icons.js";
import { linkPage, showQr, stateBadge, tagLinks } from "../link-parts.js";
import { empty, failed, loading } from "../states.js";
import { shortenBox } from "./shorten.js";

const PAGE_LINKS = 25;
/** The server looks at a bounded number of links for each call, so a rare match takes several. */
const CALLS_PER_PAGE = 10;
const TYPING_PAUSE_MS = 250;
const ROW_TAGS = 3;

/** @param {Values} filters @param {string | undefined} cursor @param {() => boolean} isWanted @returns {Promise<Page>} */
async function gather(filters, cursor, isWanted) {
  /** @type {Page} */
  const found = { links: [], next: cursor ?? null };
  for (let calls = 0; calls < CALLS_PER_PAGE && isWanted(); calls++) {
    const query = { ...filters, deleted: "deleted" in filters, limit: PAGE_LINKS - found.links.length, cursor: found.next };
    /** @type {Page} */
    const page = await read(`/links${search(query)}`);
    found.links.push(...page.links);
    found.next = page.next;
    if (!page.next || found.links.length >= PAGE_LINKS) break;
  }
  return found;
}

/** @param {Link} link */
function row(link) {
  const hiddenTags = (link.tags?.length ?? 0) - ROW_TAGS;
  return h("li", {},
    h("div", { class: "what" },
      h("div", { class: "top" },
        h("a", { class: "clip short", href: linkPage(link) }, bare(link.short_url)), stateBadge(link),
        link.title && h("bdi", { class: "clip title", title: link.title }, link.title)),
      h("p", { class: "clip muted", title: link.url }, link.url)),
    h("div", { class: "tags" }, tagLinks(link.tags?.slice(0, ROW_TAGS)), hiddenTags > 0 && h("span", { class: "muted" }, `+${hiddenTags}`)),
    h("p", { class: "clicks" }, h("strong", {}, count(link.clicks)), link.clicks === 1 ? " click" : " clicks"),
    h("time", { class: "muted", datetime: link.created_at, title: moment(link.created_at) }, day(link.created_at)),
    h("div", { class: "share" }, !link.deleted_at && [
      iconButton(`Copy ${bare(link.short_url)}`, () => copy(link.short_url), "copy"),
      iconButton(`QR code of ${bare(link.short_url)}`, () => showQr(link), "qr"),
    ]));
}

/** @param {Context} context */
export async function linksView({ me, query, signal }) {
  /** @type {{domains: Domain[]}} */
  const { domains } = await read("/domains");
  const list = h("div", { tabindex: -1 }, loading());
  /** The cursor of each page after the first, up to this one. Back returns to it. @type {string[]} */
  let cursors = history.state ?? [];
  let latest = 0;
  let typing = 0;

  const domain = select("domain", [["", "All domains"], ...domains.map(domainOption)], query.get("domain") ?? "");
  domain.ariaLabel = "Filter by domain";
  const filters = h("form", { class: "filters", role: "search", input: refilter, submit: (event) => event.preventDefault() },
    input("q", { type: "search", "aria-label": "Search", placeholder: "Search codes, URLs, titles and tags", value: query.get("q") ?? "" }),
    input("tag", { "aria-label": "Filter by tag", placeholder: "Tag", value: query.get("tag") ?? "" }),
    domains.length > 1 && domain,
    checkbox("Show deleted", "deleted", query.has("deleted")));

  function refilter() {
    clearTimeout(typing);
    typing = window.setTimeout(() => show([]), TYPING_PAUSE_MS);
  }

  /** @param {string[]} to */
  async function show(to) {
    if (signal.aborted) return;
    const mine = ++latest;
    const isWanted = () => mine === latest && !signal.aborted;
    const values = Object.fromEntries(Object.entries(valuesOf(filters)).map(([name, text]) => [name, text.trim()]));
    cursors = to;
    history.replaceState(cursors, "", `#/links${search(values)}`);
    list.ariaBusy = "true";
    const content = await gather(values, cursors.at(-1), isWanted).then(
      (page) => [page.links.length ? h("ul", { class: "links" }, page.links.map(row)) : nothing(page, values), pager(page)],
      (error) => failed(error, () => show(cursors)));
    if (!isWanted()) return;
    list.ariaBusy = null;
    fill(list, content);
  }

  /** @param {Page} page @param {Values} values */
  function nothing({ next }, values) {
    const goOn = next && button("Keep searching", () => turn([...cursors, next]));
    if (goOn) return empty("search", "No match so far", "There are older links still to search.", goOn);
    if (cursors.length) return empty("search", "No older links", "You have reached the end.");
    if (values.q || values.tag || values.domain) return empty("search", "No links match", "Try other words, or fewer filters.");
    const advice = may(me, "write") ? "Paste a URL above to make the first one." : "Links appear here as they are made.";
    return empty("link", "No links yet", advice);
  }

  /** @param {string[]} to */
  async function turn(to) {
    await show(to);
    list.focus({ preventScroll: true });
    filters.scrollIntoView({ block: "nearest" });
  }

  /** @param {Page} page */
  function pager({ next }) {
    if (!next && !cursors.length) return null;
    return h("nav", { class: "pager", "aria-label": "Pages" },
      h("span", { class: "muted" }, `Page ${cursors.length + 1}`),
      h("button", { disabled: !cursors.length, click: () => turn(cursors.slice(0, -1)) }, "Newer"),
      h("button", { disabled: !next, click: () => next && turn([...cursors, next]) }, "Older"));
  }

  show(cursors);
  return [
    heading("Links", me.domain ? `Those of ${me.domain}, newest first.` : "Every short link, newest first."),
    may(me, "write") && shortenBox(domains, () => show([])),
    h("section", { class: "card flush" }, filters, list),
  ];
}
