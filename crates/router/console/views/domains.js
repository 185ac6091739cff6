// Domains: how each makes its codes, and how full its code space is.

/** @import { Context, Domain } from "../types.d.ts" */
/** @import { Values } from "../forms.js" */

import { read, search, write } from "../api.js";
import { formDialog, toast } from "../dialogs.js";
import { badge, facts, h, heading, sized } from "../dom.js";
import { bare, count, counted, domainOption, percent, roughly } from "../format.js";
import { changes, choices, field, input, listOf, numberOf, valuesOf } from "../forms.js";
import { button, iconButton } from "../icons.js";

const FILLING_UP = 0.8;
const PRESETS = {
  hash: "The same URL gives the same link: k3Tq9Zb",
  counter: "Short, and easy to guess: 00004Fz",
  private: "Hard to guess: R8mW2xPq7L",
  print: "Easy to type, in any case: 7kq3m",
  snowflake: "Sorts by time: 0B4kR7m2XqA",
};

/** @param {Context} context */
export async function domainsView({ me, reload }) {
  /** @type {{domains: Domain[]}} */
  const { domains } = await read("/domains");
  return [
    heading("Domains", "Each has its own links, and its own way to make codes.",
      !me.domain && button("Add domain", () => add(reload), "plus", "primary")),
    h("div", { class: "pair" }, domains.map((domain) => card(domain, () => edit(domain, !me.domain, reload)))),
  ];
}

/** Snowflake codes are used up by time, not by links. @param {Domain} domain @param {number} codes */
const space = ({ strategy }, codes) => (strategy === "snowflake" ? "its 69 years" : `${roughly(codes)} codes`);

/** @param {Domain} domain @param {() => void} change */
function card(domain, change) {
  const { host, usage } = domain;
  const isFull = usage && usage.used >= FILLING_UP;
  return h("section", { class: "card panel domain" },
    h("header", {},
      h("h2", { class: "clip" }, domainOption(domain)[1]), badge(domain.preset, "accent"), isFull && badge("Filling up", "warn"),
      iconButton(`Edit ${host}`, change, "edit")),
    h("p", { class: "sample mono", title: "A sample code, not a link" }, `${bare(domain.base_url)}/`, h("strong", {}, domain.sample_code)),
    usage
      ? h("div", { class: isFull ? "usage warn" : "usage" },
        h("a", { href: `#/links${search({ domain: host })}` }, counted(usage.links, "link")),
        h("span", { class: "muted" }, `${percent(usage.used)} of ${space(domain, usage.codes)}`),
        sized(usage.used, { class: "meter" }))
      : h("p", { class: "muted" }, "Its links cannot be counted while a shard is out of reach."),
    facts({
      Length: String(domain.length),
      Alphabet: `${domain.alphabet.length} characters${domain.ignore_case ? ", any case" : ""}`,
      "Miss limit": domain.miss_limit ? `${count(domain.miss_limit)} a minute` : "None",
      Aliases: domain.aliases.join(", "),
      "More schemes": domain.schemes.join(", "),
    }));
}

/** @param {Domain} [domain] */
const hostFields = (domain) => [
  field("Base URL", input("base_url", { value: domain?.base_url, placeholder: "https://HOST" }), "What stands before the code."),
  field("Aliases", input("aliases", { value: domain?.aliases.join(", ") }), "More hosts, separated by commas."),
];

/** @param {Domain} [domain] */
function policyFields(domain) {
  /** @param {string} name @param {number} [value] */
  const number = (name, value) => input(name, { type: "number", min: 0, value, placeholder: "As the preset" });
  const drawn = domain?.drawn_length;
  return [
    drawn
      ? field("Length of random codes", number("drawn_length", drawn), "It can only grow.")
      : domain?.strategy !== "snowflake" && field("Code length", number("length", domain?.length), domain && "It can only grow."),
    field("Miss limit", number("miss_limit", domain?.miss_limit), "404s a minute for each visitor; 0 is no limit."),
    field("Stale redirects", number("serve_stale_secs", domain?.serve_stale_secs), "Seconds that a cut-off router goes on."),
    field("More schemes", input("schemes", { value: domain?.schemes.join(", "), placeholder: "mailto, tel" }), "Besides http and https."),
  ];
}

/** @param {Values} values */
const settings = (values) => ({
  base_url: values.base_url?.trim() || null,
  aliases: listOf(values.aliases),
  alphabet: values.alphabet || null,
  length: numberOf(values.length),
  drawn_length: numberOf(values.drawn_length),
  miss_limit: numberOf(values.miss_limit),
  serve_stale_secs: numberOf(values.serve_stale_secs),
  schemes: listOf(values.schemes),
});

/** @param {() => void} reload */
function add(reload) {
  formDialog({ title: "Add a domain", verb: "Add domain" }, [
    field("Host", input("host", { required: true, placeholder: "go.example.com" }), "Point its DNS record at this cluster."),
    choices("Preset, which cannot change later", "preset", PRESETS, "hash"),
    h("details", {}, h("summary", {}, "More options"), h("div", { class: "fields" },
      hostFields(), policyFields(),
      field("Alphabet", input("alphabet", { placeholder: "As the preset" }), "base62, base36, print, or the characters."))),
  ], async (values) => {
    await write("POST", "/domains", { host: values.host?.trim(), preset: values.preset, ...changes(settings({}), settings(values)) });
    toast("Domain added");
    reload();
  });
}

/** @param {Domain} domain @param {boolean} mayChangeHosts @param {() => void} reload */
function edit(domain, mayChangeHosts, reload) {
  const fields = h("div", { class: "fields" }, mayChangeHosts && hostFields(domain), policyFields(domain));
  const editor = formDialog({ title: `Edit ${domain.host}`, verb: "Save" }, fields, async (values) => {
    await write("PATCH", `/domains/${encodeURIComponent(domain.host)}`, changes(before, settings(values)));
    toast("Domain saved");
    reload();
  });
  const before = settings(valuesOf(editor));
}
