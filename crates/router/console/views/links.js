// The list of links, with its search, filters and pages.

/** @import { Context, Domain, Page } from "../types.d.ts" */
/** @import { Values } from "../fields.js" */

import { domainOption, readableHost } from "../addresses.js";
import { may, read, search } from "../api.js";
import { fill, h, heading } from "../dom.js";
import { box, checkbox, input, select, valuesOf } from "../fields.js";
import { button } from "../icons.js";
import { lastList, rememberList } from "../last-list.js";
import { empty, failed, loading } from "../states.js";
import { linkRows } from "./link-rows.js";
import { shortenBox } from "./shorten.js";

const PAGE_LINKS = 25;
/** The server looks at a bounded number of links for each call, so a rare match takes several. */
const CALLS_PER_PAGE = 10;
const TYPING_PAUSE_MS = 250;

/** @param {Values} filters @param {string | undefined} cursor @param {AbortSignal} signal @returns {Promise<Page>} */
async function gather(filters, cursor, signal, mostCalls = CALLS_PER_PAGE) {
  /** @type {Page} */
  const found = { links: [], next: cursor ?? null };
  for (let calls = 0; calls < mostCalls && !signal.aborted; calls++) {
    const query = { ...filters, deleted: Boolean(filters.deleted), limit: PAGE_LINKS - found.links.length, cursor: found.next };
    /** @type {Page} */
    const page = await read(`/links${search(query)}`);
    found.links.push(...page.links);
    found.next = page.next;
    if (!page.next || found.links.length >= PAGE_LINKS) break;
  }
  return found;
}

/** @param {Context} context */
export async function linksView({ me, query, signal }) {
  /** @type {{domains: Domain[]}} */
  const { domains } = await read("/domains");
  if (signal.aborted) return null;
  const list = h("div", { class: "list", tabindex: -1, click: noteOpened }, loading());
  const last = lastList();
  const isReturn = last.address === location.hash;
  /** The cursor of each page after the first, up to this one. @type {string[]} */
  let cursors = history.state ?? (isReturn ? last.cursors : []);
  /** Fires when the page of links is replaced. */
  let shown = new AbortController();
  signal.addEventListener("abort", () => shown.abort());
  let typing = 0;

  const domain = select("domain", [["", "All domains"], ...domains.map(domainOption)], query.get("domain") ?? "");
  domain.ariaLabel = "Filter by domain";
  const filters = h("form", { class: "filters", role: "search", input: refilter, submit: (event) => event.preventDefault() },
    input("q", { type: "search", "aria-label": "Search", placeholder: "Search codes, URLs, titles and tags", value: query.get("q") ?? "" }),
    input("tag", { "aria-label": "Filter by tag", placeholder: "Tag", value: query.get("tag") ?? "" }),
    domains.length > 1 && domain,
    checkbox("Show deleted", box("deleted", query.has("deleted"))));

  /** Puts the filters and the page into the address, and gives the filters. @param {string[]} to */
  function moveTo(to) {
    const values = Object.fromEntries(Object.entries(valuesOf(filters)).map(([name, text]) => [name, text.trim()]));
    cursors = to;
    history.replaceState(cursors, "", `#/links${search(values)}`);
    rememberList({ address: location.hash, cursors });
    return values;
  }

  /** @param {Event} event */
  function noteOpened({ target }) {
    const opened = target instanceof Element && target.closest("li")?.querySelector(".short")?.getAttribute("href");
    if (!opened || !target.closest("a")) return;
    // The last letters of a search may be too new to be in the address.
    moveTo(typing ? [] : cursors);
    rememberList({ ...lastList(), opened });
  }

  function refilter() {
    clearTimeout(typing);
    typing = window.setTimeout(() => {
      typing = 0;
      show([]);
    }, TYPING_PAUSE_MS);
  }

  /** @param {string[]} to */
  async function show(to) {
    if (signal.aborted) return;
    shown.abort();
    const { signal: mine } = (shown = new AbortController());
    const values = moveTo(to);
    list.ariaBusy = "true";
    // A search can look through many links, so only its first call is repeated.
    const reread = async () => (await gather(values, to.at(-1), mine, 1)).links;
    const showNewer = () => (list.contains(document.activeElement) ? turn(to) : show(to));
    const content = await gather(values, to.at(-1), mine).then(
      (page) => [linkRows(page.links, mine, reread, showNewer), !page.links.length && nothing(page, values), pager(page)],
      (error) => failed(error, () => show(to)));
    if (mine.aborted) return;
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

  /** Puts the user back on the row that they left by, unless they have begun something else. */
  function returnToRow() {
    const row = [...list.querySelectorAll("a")].find((link) => link.getAttribute("href") === last.opened);
    if (!row || !isReturn || !document.activeElement?.matches("body, [tabindex='-1']")) return;
    row.focus({ preventScroll: true });
    row.closest("li")?.scrollIntoView({ block: "nearest" });
  }

  const shorten = may(me, "write") ? shortenBox(me, signal, () => show([])) : null;
  shorten?.setDomains(domains);
  show(cursors).then(returnToRow);
  return [
    heading("Links", me.domain ? `Those of ${readableHost(me.domain)}, newest first.` : "Every short link, newest first."),
    shorten?.element,
    h("section", { class: "card flush" }, filters, list),
  ];
}
