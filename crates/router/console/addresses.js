// Hosts and URLs as people read them. What is copied or followed stays in the server's ASCII form.

/** @import { Domain, Link } from "./types.d.ts" */

/** Characters that cannot be seen, or that reorder the text around them. They stay escaped, so that they show. */
const UNSEEN = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
/** Of those, the ones that are part of an emoji or a word. */
const JOINING = /(?<=\p{Emoji})\uFE0F|(?<=[^\p{ASCII}\p{Z}])\p{Join_Control}(?=[^\p{ASCII}\p{Z}])/uy;

/** @param {string} text */
export const visible = (text) => text.replace(UNSEEN, (character, offset) => {
  JOINING.lastIndex = offset;
  return JOINING.test(text) ? character : encodeURIComponent(character);
});

/**
 * A destination with the letters of other scripts unescaped. Its host stays in ASCII, in which one
 * site cannot pass for another.
 * @param {string} url
 */
export const readableUrl = (url) => url.replace(/(?:%[89a-f][\da-f])+/gi, (escapes) => {
  const bytes = Uint8Array.from(escapes.slice(1).split("%"), (hex) => parseInt(hex, 16));
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  return text.includes("\uFFFD") ? escapes : visible(text);
});

/** Decodes one label of a host, without its `xn--`, by RFC 3492. Browsers offer only the other direction. @param {string} label */
function fromPunycode(label) {
  const split = label.lastIndexOf("-");
  const letters = [...label.slice(0, Math.max(split, 0))];
  const digits = [...label.slice(split + 1)].map((digit) => (parseInt(digit, 36) + 26) % 36);
  for (let point = 128, place = 0, bias = 72, damping = 700; digits.length; damping = 2) {
    let delta = 0;
    for (let weight = 1, step = 36; ; step += 36) {
      const [digit, threshold] = [digits.shift() ?? 0, Math.min(Math.max(step - bias, 1), 26)];
      delta += digit * weight;
      if (digit < threshold) break;
      weight *= 36 - threshold;
    }
    const length = letters.length + 1;
    point += Math.floor((place + delta) / length);
    place = (place + delta) % length;
    letters.splice(place++, 0, String.fromCodePoint(point));

    delta = Math.floor(delta / damping);
    delta += Math.floor(delta / length);
    for (bias = 0; delta > 455; bias += 36) delta = Math.floor(delta / 35);
    bias += Math.floor((36 * delta) / (delta + 38));
  }
  return letters.join("");
}

/** One of the cluster's own hosts, which the server has checked, in its own script. @param {string} host */
export const readableHost = (host) => host.replace(/(?<=^|\.)xn--([a-z\d-]+)/g, (_, label) => fromPunycode(label));

/** What stands before a code, without the scheme. @param {string} baseUrl */
export const readableBase = (baseUrl) => readableUrl(baseUrl.replace(/^https?:\/\/([^/]*)/, (_, host) => readableHost(host)));

/** A short URL without its scheme, and with its code as it was typed. @param {Link} link */
export function shortName({ short_url, code }) {
  const base = short_url.split("/").slice(0, -code.split("/").length).join("/");
  return `${readableBase(base)}/${visible(code)}`;
}

/** @param {Domain} domain */
export const domainName = ({ host, base_url }) => (host === "default" ? `${readableBase(base_url)} (default)` : readableHost(host));

/** A domain's value and label in a menu. @param {Domain} domain @returns {[string, string]} */
export const domainOption = (domain) => [domain.host, domainName(domain)];
