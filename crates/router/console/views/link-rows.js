// One page of the list of links, kept up to date.
//
// Rows change in place and never move, since a row that moved as it was clicked would open or copy
// another link. Newer links wait behind a button.

/** @import { Link } from "../types.d.ts" */

import { readableUrl, shortName } from "../addresses.js";
import { copy } from "../dialogs.js";
import { h, redraw } from "../dom.js";
import { count, day, moment } from "../format.js";
import { button, iconButton } from "../icons.js";
import { linkPage, readLink, showQr, stateBadge, stateOf, tagLinks } from "../link-parts.js";
import { watch } from "../live.js";

const PAUSE_MS = 5000;
const ROW_TAGS = 3;

/** @param {Link} link */
function cells(link) {
  const [name, url, hiddenTags] = [shortName(link), readableUrl(link.url), link.tags?.slice(ROW_TAGS) ?? []];
  return [
    h("div", { class: "what" },
      h("div", { class: "top" },
        h("a", { class: "clip short", href: linkPage(link), title: name }, name), stateOf(link) !== "Live" && stateBadge(link),
        link.title && h("bdi", { class: "clip title", title: link.title }, link.title)),
      h("p", { class: "clip muted", title: url }, url)),
    h("div", { class: "tags" },
      tagLinks(link.tags?.slice(0, ROW_TAGS)),
      hiddenTags.length > 0 && h("a", { class: "muted", href: linkPage(link), title: hiddenTags.join("\n") }, `+${hiddenTags.length}`)),
    h("p", { class: "clicks" }, h("strong", {}, count(link.clicks)), link.clicks === 1 ? " click" : " clicks"),
    h("time", { class: "muted", datetime: link.created_at, title: moment(link.created_at) }, day(link.created_at)),
    h("div", { class: "share" }, !link.deleted_at && [
      iconButton(`Copy ${name}`, () => copy(link.short_url), "copy"),
      iconButton(`QR code of ${name}`, () => showQr(link), "qr"),
    ]),
  ];
}

/**
 * @param {Link[]} links @param {AbortSignal} signal
 * @param {() => Promise<Link[]>} reread Gives the page as it is now. @param {() => unknown} showNewer
 */
export function linkRows(links, signal, reread, showNewer) {
  const rows = new Map(links.map((link) => [linkPage(link), h("li")]));
  const newer = h("div", { class: "newer" });

  async function load() {
    const page = new Map((await reread()).map((link) => [linkPage(link), link]));
    const current = await Promise.all(links.map((link) => page.get(linkPage(link)) ?? readLink(link)));
    const [first] = page.keys();
    return { current, hasNewer: first !== undefined && !rows.has(first) };
  }

  /** @param {{current: Link[], hasNewer: boolean}} state */
  function show({ current, hasNewer }) {
    for (const link of current) {
      const row = rows.get(linkPage(link));
      if (row) redraw(row, [link, stateOf(link)], () => cells(link));
    }
    if (hasNewer && !links.length) showNewer();
    else redraw(newer, hasNewer, () => hasNewer && button("Show newer links", showNewer));
  }

  const live = watch(signal, load, show, PAUSE_MS);
  live.set({ current: links, hasNewer: false });
  return [newer, live.trouble, h("ul", { class: "links" }, [...rows.values()])];
}
