// Domains: their hosts, how each makes its codes, and how full its code space is.

/** @import { Context, Domain, Key } from "../types.d.ts" */
/** @import { Page } from "./domain-actions.js" */

import { domainName, readableBase, readableHost, readableUrl } from "../addresses.js";
import { read, search } from "../api.js";
import { toast } from "../dialogs.js";
import { badge, facts, fill, h, heading, redraw, sized } from "../dom.js";
import { count, counted, percent, roughly } from "../format.js";
import { button, iconButton } from "../icons.js";
import { watch } from "../live.js";
import { notice } from "../states.js";
import { add, edit, release, remove } from "./domain-actions.js";
import { hasNeverHadLink } from "./domain-fields.js";

const FILLING_UP = 0.8;
const PAUSE_MS = 5000;

/** @returns {Promise<[{domains: Domain[]}, {keys: Key[]}]>} */
const load = () => Promise.all([read("/domains"), read("/keys")]);

/** @param {Context} context */
export async function domainsView({ me, signal }) {
  const first = await load();
  const [takeover, cards] = [h("div"), h("div", { class: "pair" })];
  const live = watch(signal, load, show, PAUSE_MS);
  /** @type {Page} */
  const page = { me, domains: [], refresh: live.refresh, report };

  /** @param {Awaited<ReturnType<typeof load>>} answers */
  function show([{ domains }, { keys }]) {
    page.domains = domains;
    // A sample code is drawn afresh for each answer, and a Snowflake domain's use grows with the time.
    const lasting = domains.map(({ usage, ...domain }) => [{ ...domain, sample_code: "" }, usage?.links, percent(usage?.used ?? 0)]);
    redraw(cards, [lasting, keys], () => domains.map((domain) => card(domain, keys, page)));
    if (!domains.some(({ host }) => host === takeover.dataset.host)) fill(takeover);
  }

  /** @param {Domain} answer */
  function report({ host, takes_over }) {
    if (!takes_over) return;
    if (signal.aborted) toast(takes_over.detail);
    takeover.dataset.host = host;
    fill(takeover, notice(takes_over.detail));
    takeover.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  live.set(first);
  return [
    heading("Domains", "Each has its own links, and its own way to make codes.",
      !me.domain && button("Add domain", () => add(page), "plus", "primary")),
    live.trouble,
    takeover,
    cards,
  ];
}

/** Snowflake codes are used up by time, not by links. @param {Domain} domain @param {number} codes */
const space = ({ strategy }, codes) => (strategy === "snowflake" ? "its 69 years" : `${roughly(codes)} codes`);

/** @param {Domain} domain @param {Key[]} keys @param {Page} page */
function card(domain, keys, page) {
  const { host, usage } = domain;
  const isFull = usage && usage.used >= FILLING_UP;
  const mayChangeHosts = !page.me.domain;
  const imported = domain.imported_hosts.map((one) => h("li", {},
    readableHost(one), mayChangeHosts && iconButton(`Release ${readableHost(one)}`, () => release(domain, one, page), "close")));
  return h("section", { class: "card panel domain" },
    h("header", {},
      h("div", { class: "named" },
        h("h2", {}, domainName(domain)), badge(domain.preset, "accent"), isFull && badge("Filling up", "warn")),
      mayChangeHosts && host !== "default" && hasNeverHadLink(domain)
        && iconButton(`Remove ${readableHost(host)}`, () => remove(domain, keys, page), "trash"),
      iconButton(`Edit ${readableHost(host)}`, () => edit(domain, page), "edit")),
    h("p", { class: "sample mono", title: "A sample code, not a link" },
      `${readableBase(domain.base_url)}/`, h("strong", {}, domain.sample_code)),
    usage
      ? h("div", { class: isFull ? "usage warn" : "usage" },
        h("a", { href: `#/links${search({ domain: host, deleted: "on" })}`, title: "Deleted ones included", "data-focus": host },
          counted(usage.links, "link")),
        h("span", { class: "muted" }, `${percent(usage.used)} of ${space(domain, usage.codes)}`),
        sized(usage.used, { class: "meter" }))
      : h("p", { class: "muted" }, "Its links cannot be counted while a shard is out of reach."),
    facts({
      Length: String(domain.length),
      Alphabet: `${domain.alphabet.length} characters${domain.ignore_case ? ", any case" : ""}`,
      "Miss limit": domain.miss_limit ? `${count(domain.miss_limit)} a minute` : "None",
      "Stale redirects": domain.serve_stale_secs ? counted(domain.serve_stale_secs, "second") : "None",
      "Unlisted hosts": host === "default" && (domain.catch_all ? "Reach this domain" : "Reach no domain"),
      Aliases: domain.aliases.map(readableHost).join(", "),
      "Imported hosts": imported.length > 0 && h("ul", { class: "hosts" }, imported),
      "Home page": domain.root_url && readableUrl(domain.root_url),
      "More schemes": domain.schemes.join(", "),
    }));
}
