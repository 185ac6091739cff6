// What every view shows of a link: its state, tags and QR code.

/** @import { Link } from "./types.d.ts" */

import { linkPath, search, send } from "./api.js";
import { dialog, toast } from "./dialogs.js";
import { badge, fill, h } from "./dom.js";
import { bare, reason } from "./format.js";
import { button } from "./icons.js";
import { failed } from "./states.js";

/** @param {Link} link */
export const linkPage = ({ domain, code }) => `#/link${search({ domain, code })}`;

/** Why the link does not redirect now, if it does not. @param {Link} link */
export function stateBadge(link) {
  if (link.purged) return badge("Purged", "bad");
  if (link.deleted_at) return badge("Deleted", "bad");
  if (link.disabled) return badge("Disabled", "warn");
  if (link.expires_at && Date.parse(link.expires_at) <= Date.now()) return badge("Expired", "warn");
  if (link.max_visits && (link.visits ?? 0) >= link.max_visits) return badge("Used up", "warn");
  if (link.starts_at && Date.parse(link.starts_at) > Date.now()) return badge("Scheduled", "accent");
  return null;
}

/** @param {string[]} [tags] */
export const tagLinks = (tags = []) => tags.map((tag) => h("a", { class: "tag", href: `#/links${search({ tag })}` }, tag));

/** @param {string} url @param {string} [text] */
export const outward = (url, text = url) => h("a", { href: url, target: "_blank", rel: "noreferrer" }, text);

/** @param {Link} link @param {"svg" | "png"} format */
const qrUrl = async (link, format) =>
  URL.createObjectURL(await (await send(linkPath(link, "/qr", { format, size: 1024 }))).blob());

/** @param {Link} link */
export function qrImage(link) {
  const frame = h("div", { class: "qr" });
  const load = async () => {
    try {
      const src = await qrUrl(link, "svg");
      fill(frame, h("img", { src, alt: `QR code of ${link.short_url}`, load: () => URL.revokeObjectURL(src) }));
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
  dialog("QR code", h("div", { class: "qr-sheet" },
    qrImage(link),
    h("p", { class: "mono" }, bare(link.short_url)),
    h("div", { class: "actions" },
      button("Download SVG", () => download(link, "svg")), button("Download PNG", () => download(link, "png")))));
