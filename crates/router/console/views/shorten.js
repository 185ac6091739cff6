// The box that shortens a URL, and shows the link that it got.

/** @import { Domain, Link } from "../types.d.ts" */

import { write } from "../api.js";
import { copy } from "../dialogs.js";
import { fill, h } from "../dom.js";
import { bare, domainOption } from "../format.js";
import { changes, field, form, input, select } from "../forms.js";
import { button } from "../icons.js";
import { linkFields, linkSettings } from "../link-fields.js";
import { linkPage, outward, qrImage, showQr } from "../link-parts.js";

/** @param {Domain[]} domains @param {() => unknown} made */
export function shortenBox(domains, made) {
  const result = h("div", { "aria-live": "polite" });
  const domain = select("domain", domains.map(domainOption));
  const options = h("details", {},
    h("summary", {}, "More options"),
    h("div", { class: "fields" },
      field("Custom code", input("code", { placeholder: "Generated if empty" })), linkFields({})));

  /** @param {import("../forms.js").Values} values */
  async function shorten(values) {
    fill(result);
    const settings = changes(linkSettings({}), linkSettings(values));
    // Dedupe would answer with an older link, and drop the labels that were just typed.
    const dedupe = "title" in settings || "tags" in settings ? false : undefined;
    /** @type {Link} */
    const link = await write("POST", "/links", {
      url: values.url, domain: values.domain, code: values.code?.trim() || undefined, dedupe, ...settings,
    });
    box.reset();
    domain.value = link.domain;
    options.open = false;
    showResult(link);
    made();
  }

  /** @param {Link} link */
  function showResult(link) {
    const copyButton = button("Copy", () => copy(link.short_url), "copy", "primary");
    fill(result, h("div", { class: "result" },
      qrImage(link),
      h("div", {},
        h("p", { class: "short" }, outward(link.short_url, bare(link.short_url))),
        h("p", { class: "clip muted", title: link.url }, link.url)),
      h("div", { class: "actions" },
        copyButton, button("QR code", () => showQr(link), "qr"), h("a", { class: "button", href: linkPage(link) }, "Details"))));
    copyButton.focus();
  }

  const url = input("url", { required: true, inputmode: "url", placeholder: "https://example.com/a/long/page" });
  const box = form(shorten, [
    h("div", { class: "line" },
      field("Long URL", url), domains.length > 1 && field("Domain", domain), h("button", { class: "primary" }, "Shorten")),
    options,
  ]);
  return h("section", { class: "card shorten", "aria-label": "Shorten a URL" }, box, result);
}
