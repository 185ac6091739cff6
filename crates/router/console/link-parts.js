// What every view shows of a link: its state, addresses, tags and QR code.

/** @import { Link } from "./types.d.ts" */

import { readableUrl, shortName } from "./addresses.js";
import { linkPath, read, search, send, serverNow } from "./api.js";
import { dialog, toast } from "./dialogs.js";
import { badge, facts, fill, h } from "./dom.js";
import { count, moment } from "./format.js";
import { button } from "./icons.js";
import { reason } from "./messages.js";
import { failed } from "./states.js";

/** A router waits at most 7 seconds for a shard, so one that takes this long has hung itself. */
const READ_DEADLINE_MS = 8000;

/** @typedef {Pick<Link, "code" | "domain">} Name */

/** A link, or its tombstone. Like every call to the API, this uses no visit. @param {Name} name @returns {Promise<Link>} */
export const readLink = (name) => read(linkPath(name, "", { deleted: true }), READ_DEADLINE_MS);

/** @param {Name} name */
export const linkPage = ({ domain, code }) => `#/link${search({ domain, code })}`;

/** @param {Link} link */
export function stateOf(link) {
  if (link.purged) return "Purged";
  if (link.deleted_at) return "Deleted";
  if (link.disabled) return "Disabled";
  if (link.expires_at && Date.parse(link.expires_at) <= serverNow()) return "Expired";
  if (link.max_visits && (link.visits ?? 0) >= link.max_visits) return "Used up";
  if (link.starts_at && Date.parse(link.starts_at) > serverNow()) return "Scheduled";
  return "Live";
}

const TONES = /** @type {const} */ ({
  Purged: "bad", Deleted: "bad", Disabled: "warn", Expired: "warn", "Used up": "warn", Scheduled: "accent", Live: "good",
});

/** @param {Link} link */
export const stateBadge = (link) => badge(stateOf(link), TONES[stateOf(link)]);

/** @param {string[]} [tags] */
export const tagLinks = (tags = []) => tags.map((tag) => h("a", { class: "tag", dir: "auto", href: `#/links${search({ tag })}` }, tag));

/** @param {string} url */
export const outward = (url, text = readableUrl(url)) => h("a", { href: url, target: "_blank", rel: "noreferrer" }, text);

/** The short URL. With a visit limit it is only text, since a click or a browser's prefetch could use a visit. @param {Link} link */
export const shortLink = (link) => (link.max_visits ? shortName(link) : outward(link.short_url, shortName(link)));

/** What a user needs to see before they delete, restore or purge a link. @param {Link} link */
export const linkSummary = (link) => facts({
  Destination: readableUrl(link.url),
  Title: link.title && h("bdi", {}, link.title),
  Tags: link.tags && h("div", { class: "tags" }, link.tags.map((tag) => h("bdi", { class: "tag" }, tag))),
  Clicks: count(link.clicks),
  Created: moment(link.created_at),
  Deleted: link.deleted_at && moment(link.deleted_at),
}, "summary");

/** @param {Link} link @param {"svg" | "png"} format */
const qrUrl = async (link, format) =>
  URL.createObjectURL((await send(linkPath(link, "/qr", { format, size: 1024 }))).body);

/** @param {Link} link */
export function qrImage(link) {
  const frame = h("div", { class: "qr" });
  const load = async () => {
    try {
      const src = await qrUrl(link, "svg");
      fill(frame, h("img", { src, alt: `QR code of ${shortName(link)}`, load: () => URL.revokeObjectURL(src) }));
    } catch (error) {
      fill(frame, failed(error, load));
    }
  };
  load();
  return frame;
}

/** @param {Link} link @param {"svg" | "png"} format */
async function download(link, format) {
  try {
    const href = await qrUrl(link, format);
    h("a", { href, download: `${link.code}.${format}` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    toast(reason(error));
  }
}

/** @param {Link} link */
export const showQr = (link) =>
  dialog("QR code", h("div", { class: "body qr-sheet" },
    qrImage(link),
    h("p", { class: "mono" }, shortName(link)),
    h("div", { class: "actions" },
      button("Download SVG", () => download(link, "svg")), button("Download PNG", () => download(link, "png")))));
