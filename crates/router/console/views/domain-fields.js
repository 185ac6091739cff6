// A domain's fields, which adding and editing share.
//
// The server takes an empty setting as "leave it". So in an edit each field is either required, or
// has a meaning of its own when it is empty.

/** @import { Child, Domain } from "../types.d.ts" */
/** @import { Values } from "../fields.js" */

import { readableHost } from "../addresses.js";
import { h } from "../dom.js";
import { box, checkbox, choices, field, input, instantOf, listInput, listOf, numberOf, select, timeInput } from "../fields.js";
import { counted } from "../format.js";
import { moreOptions } from "../forms.js";

const LONGEST_CODE = 20;
const LARGEST_NUMBER = 2 ** 32 - 1;
const AS_PRESET = "As the preset";
const PRESETS = {
  hash: "The same URL gives the same link: k3Tq9Zb",
  counter: "Short, and easy to guess: 00004Fz",
  private: "Hard to guess: R8mW2xPq7L",
  print: "Easy to type, in any case: 7kq3m",
  snowflake: "Sorts by time: 0B4kR7m2XqA",
};

/** Such a domain can change in every way, or be removed. @param {Domain} domain */
export const hasNeverHadLink = ({ usage }) => usage?.links === 0;

/** The warning that a new host is taken from the default domain, where it would be. @param {Domain[]} domains */
export function takeoverWarning(domains) {
  const fallback = domains.find(({ catch_all }) => catch_all);
  if (!fallback || hasNeverHadLink(fallback)) return null;
  const links = fallback.usage ? counted(fallback.usage.links, "link") : "links";
  return h("p", { class: "caution" },
    `The default domain answers for every host that is not listed. Its ${links} will no longer open under a host that you add here.`);
}

/** @param {Domain | undefined} domain @param {Child} warning */
const hostField = (domain, warning) =>
  field("Host", input("host", { required: true, value: domain && readableHost(domain.host), placeholder: "go.example.com" }),
    ["Point its DNS record at this cluster.", warning]);

/** @param {Domain | undefined} domain @param {Child} warning */
const addressFields = (domain, warning) => [
  field("Base URL", input("base_url", { value: domain?.base_url, required: Boolean(domain), placeholder: domain ? "" : "From the host" }),
    "What stands before the code."),
  field("Aliases", listInput("aliases", domain?.aliases.map(readableHost)), ["More hosts, separated by commas.", warning]),
];

/** @param {Domain} [domain] */
const destinationFields = (domain) => [
  field("Home page", input("root_url", { value: domain?.root_url ?? "", inputmode: "url", placeholder: "None" }),
    "Where a visit without a code leads."),
  field("More schemes", listInput("schemes", domain?.schemes), "Besides http and https: mailto, tel."),
];

/** The fields that a preset gives values to. @param {Domain} [domain] */
function presetFields(domain) {
  const isOpen = !domain || hasNeverHadLink(domain);
  const unlessAdding = domain ? { required: true } : { placeholder: AS_PRESET };
  /** @param {string} name @param {number | undefined} value */
  const length = (name, value) => input(name, { type: "number", min: 1, max: LONGEST_CODE, value, ...unlessAdding });
  /** @param {"strategy" | "ignore_case" | "scatter"} name @param {Record<string, string>} labels */
  const menu = (name, labels) => select(name, Object.entries({ ...(!domain && { "": AS_PRESET }), ...labels }), String(domain?.[name]));
  /** @param {string} strategy */
  const has = (strategy) => !domain || domain.strategy === strategy;
  const whole = { type: "number", min: 0, max: LARGEST_NUMBER };
  const grows = !isOpen && "It can only grow.";
  return [
    (isOpen || has("counter") || has("random")) && field("Code length", length("length", domain?.length), grows),
    Boolean(domain?.drawn_length) && field("Length of random codes", length("drawn_length", domain?.drawn_length), grows),
    isOpen && [
      field("Alphabet", input("alphabet", { value: domain?.alphabet, ...unlessAdding }), "base62, base36, print, or the characters."),
      field("Letter case", menu("ignore_case", { false: "Matters", true: "Is ignored" })),
      field("Codes come from", menu("strategy", { hash: "The URL's hash", counter: "A counter", random: "Chance", snowflake: "The time" })),
      has("counter") && field("Counted codes", menu("scatter", { false: "In order", true: "Scattered" })),
      has("snowflake") && field("Epoch", timeInput("epoch", domain?.epoch, unlessAdding), "Where the time in Snowflake codes starts."),
    ],
    field("Miss limit", input("miss_limit", { ...whole, value: domain?.miss_limit || "", placeholder: domain ? "None" : AS_PRESET }),
      "404s a minute for each visitor; 0 is no limit."),
    field("Stale redirects", input("serve_stale_secs", { ...whole, value: domain?.serve_stale_secs, ...unlessAdding }),
      "Seconds that a cut-off router goes on."),
  ];
}

/** @param {Child} warning */
export const addFields = (warning) => [
  hostField(undefined, warning),
  choices("Preset, which is fixed once there is a link", "preset", PRESETS, "hash"),
  moreOptions([addressFields(undefined, null), destinationFields(), presetFields()]),
];

/** The choice of another preset, which hides the fields that it would overwrite. @param {Domain} domain @param {HTMLElement} overwritten */
function presetChoice(domain, overwritten) {
  const choice = choices("Preset", "preset", PRESETS, domain.preset);
  const note = h("p", { class: "hint", hidden: true }, "Codes will be as this preset makes them. Save, and edit again to adjust them.");
  choice.addEventListener("input", ({ target }) => {
    note.hidden = target instanceof HTMLInputElement && target.value === domain.preset;
    overwritten.hidden = !note.hidden;
  });
  return [choice, note];
}

/** @param {Domain} domain @param {boolean} mayChangeHosts @param {Child} warning */
export function editFields(domain, mayChangeHosts, warning) {
  const [isDefault, isOpen] = [domain.host === "default", hasNeverHadLink(domain)];
  const fromPreset = h("div", { class: "fields" }, presetFields(domain));
  return [
    isOpen && h("p", { class: "muted" }, "It has never had a link, so every setting can still change."),
    isOpen && mayChangeHosts && !isDefault && hostField(domain, warning),
    h("div", { class: "fields" }, mayChangeHosts && addressFields(domain, !isDefault && !isOpen && warning), destinationFields(domain)),
    mayChangeHosts && isDefault && checkbox("Answer for hosts that no domain lists", box("catch_all", domain.catch_all),
      "Without this, links that were handed out under such a host do not open. Addresses and localhost always work."),
    isOpen && presetChoice(domain, fromPreset),
    fromPreset,
  ];
}

/** @param {string} [text] */
const flagOf = (text) => (text ? text === "true" : null);

/** The fields as the API takes them, with `null` for an empty one. @param {Values} values */
export const domainSettings = (values) => ({
  host: values.host?.trim(),
  preset: values.preset,
  base_url: values.base_url?.trim() || null,
  aliases: listOf(values.aliases),
  root_url: values.root_url?.trim() || null,
  schemes: listOf(values.schemes),
  catch_all: Boolean(values.catch_all),
  length: numberOf(values.length),
  drawn_length: numberOf(values.drawn_length),
  alphabet: values.alphabet?.trim() || null,
  ignore_case: flagOf(values.ignore_case),
  strategy: values.strategy || null,
  scatter: flagOf(values.scatter),
  epoch: instantOf(values.epoch),
  miss_limit: numberOf(values.miss_limit),
  serve_stale_secs: numberOf(values.serve_stale_secs),
});
