// The box that shortens a URL, and shows the link that it got.
//
// One box lasts as long as its user is signed in, so that a look at another view loses neither what
// was typed nor an answer that is still on its way.

/** @import { Domain, Key, Link } from "../types.d.ts" */
/** @import { Values } from "../fields.js" */

import { domainOption, readableUrl, shortName } from "../addresses.js";
import { creator, isCause } from "../api.js";
import { copy, toast } from "../dialogs.js";
import { fill, h, redraw } from "../dom.js";
import { changes, controlsOf, field, input, options, select, setValue, valuesOf } from "../fields.js";
import { day } from "../format.js";
import { form, moreOptions, Refusal } from "../forms.js";
import { button, icon } from "../icons.js";
import { linkFields, linkSettings } from "../link-fields.js";
import { linkPage, qrImage, shortLink, showQr, stateBadge, stateOf } from "../link-parts.js";
import { reason } from "../messages.js";
import { oneAtATime } from "../presses.js";
import { notice } from "../states.js";

/** @typedef {{url?: string, domain?: string, code?: string, dedupe?: boolean}} Request */
/** @typedef {{made: Link, isNew: boolean, isReplay: boolean}} Answer */

/** @type {WeakMap<Key, ReturnType<typeof build>>} */
const boxes = new WeakMap();

/** @param {Key} me @param {AbortSignal} signal @param {() => unknown} onMade */
export function shortenBox(me, signal, onMade) {
  const box = boxes.get(me) ?? build();
  boxes.set(me, box);
  box.enter(signal, onMade);
  return box;
}

/** Why the link is not the fresh one that the user expects, if it is not. @param {Answer} answer */
function surprise({ made, isNew, isReplay }) {
  if (isNew) return null;
  if (!isReplay) return `This link existed already, since ${day(made.created_at)}. No new one was made.`;
  const hasChanged = made.version > 1 || !["Live", "Scheduled"].includes(stateOf(made));
  return hasChanged ? "Your earlier attempt made this link, and it has changed since." : null;
}

function build() {
  /** @type {(request: Request) => Promise<Answer>} */
  const create = creator("/links");
  const result = h("div", { "aria-live": "polite" });
  const domain = select("domain", []);
  const domainField = field("Domain", domain);
  const more = moreOptions([field("Custom code", input("code", { placeholder: "Generated if empty" })), linkFields({})]);
  const url = input("url", { required: true, inputmode: "url", placeholder: "https://example.com/a/long/page" });
  const line = h("div", { class: "line" }, field("Long URL", url), domainField, h("button", { class: "primary" }, "Shorten"));
  const box = form(shorten, [line, more], null, { stays: true });
  const element = h("section", { class: "card shorten", "aria-label": "Shorten a URL" }, box, result);
  /** @type {() => unknown} */
  let onMade = () => {};

  /** @param {Values} values */
  async function shorten(values) {
    fill(result);
    const settings = changes(linkSettings({}), linkSettings(values));
    const request = { url: values.url, domain: values.domain, code: values.code?.trim() || undefined, ...settings };
    const focused = document.activeElement;
    const answer = await create(request).catch((error) => {
      if (!element.isConnected) toast(`Shortening did not finish. ${reason(error)}`);
      if (!request.code || !(isCause(error, "code_deleted") || isCause(error, "code_taken"))) throw error;
      const href = linkPage({ domain: domain.value, code: request.code });
      throw new Refusal({ code: [reason(error), " ", h("a", { href }, "See that link")] });
    });
    const hasMovedOn = clearSent(values) || document.activeElement !== focused;
    showResult(request, answer, !hasMovedOn);
  }

  /** Empties the fields that still hold what was sent, and says whether any holds something newer. @param {Values} sent */
  function clearSent(sent) {
    const now = valuesOf(box);
    const controls = controlsOf(box).filter((control) => control !== domain);
    const newer = controls.filter(({ name, validity }) => now[name] !== sent[name] || validity.badInput).map(({ name }) => name);
    if (newer.includes("max_visits")) newer.push("confirm");
    for (const control of controls) if (!newer.includes(control.name)) setValue(control, "");
    if (!newer.length) more.open = false;
    return newer.length > 0;
  }

  /** @param {Request} request @param {Answer} answer @param {boolean} takesFocus */
  function showResult(request, answer, takesFocus) {
    const [link, why, refusal] = [answer.made, surprise(answer), h("div")];
    const separate = oneAtATime(async () => {
      try {
        showResult(request, await create({ ...request, dedupe: false }), result.contains(document.activeElement));
      } catch (error) {
        fill(refusal, notice(reason(error)));
      }
    });
    const copyButton = button("Copy", () => copy(link.short_url), "copy", "primary");
    fill(result, h("div", { class: "result" },
      qrImage(link),
      h("div", {},
        h("div", { class: "named" }, h("p", { class: "short" }, shortLink(link)), stateOf(link) !== "Live" && stateBadge(link)),
        h("p", { class: "clip muted", title: readableUrl(link.url) }, readableUrl(link.url))),
      h("div", { class: "actions" },
        copyButton, button("QR code", () => showQr(link), "qr"), h("a", { class: "button", href: linkPage(link) }, "Details")),
      why && h("div", { class: "existing" },
        h("p", {}, icon("info"), why), !request.code && button("Make a separate link", separate), refusal)));
    if (!element.isConnected) toast(why ?? `Shortened to ${shortName(link)}`);
    if (takesFocus) copyButton.focus();
    onMade();
  }

  return {
    element,
    /** @param {AbortSignal} signal @param {() => unknown} listener */
    enter(signal, listener) {
      onMade = listener;
      // The link may be changed on its own page, which would leave the result out of date.
      signal.addEventListener("abort", () => fill(result));
    },
    /** @param {Domain[]} domains */
    setDomains(domains) {
      const pairs = domains.map(domainOption);
      // A chosen domain that was removed stays chosen, so that the link is refused rather than made elsewhere.
      if (domain.value && !pairs.some(([host]) => host === domain.value)) pairs.push([domain.value, `${domain.value} (removed)`]);
      redraw(domain, pairs, () => options(pairs, domain.value));
      domainField.hidden = pairs.length < 2;
    },
  };
}
