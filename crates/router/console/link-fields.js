// A link's optional fields, which shortening and editing share.

/** @import { Link } from "./types.d.ts" */
/** @import { Values } from "./fields.js" */

import { fill, h } from "./dom.js";
import { box, checkbox, field, input, instantOf, listInput, listOf, numberOf, select, timeInput } from "./fields.js";

/** The tags as one text, and under it the tags that this text stands for. @param {string[]} [tags] */
function tagsField(tags) {
  const [text, preview] = [listInput("tags", tags, "Separated by commas"), h("div", { class: "tags" })];
  const show = () => fill(preview, listOf(text.value).map((tag) => h("bdi", { class: "tag" }, tag)));
  for (const event of ["input", "set"]) text.addEventListener(event, show);
  show();
  return field("Tags", text, [preview, 'Quote a comma: "Paris, TX".']);
}

/** The visit limit, and the box that a limit ticks until the user has chosen otherwise. @param {Partial<Link>} link */
function visitFields({ max_visits, confirm = false }) {
  const limit = input("max_visits", { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER, value: max_visits, placeholder: "None" });
  const asks = box("confirm", confirm);
  const isUnusual = () => asks.checked !== Boolean(limit.value);
  let isChosen = isUnusual();
  asks.addEventListener("input", () => (isChosen = true));
  asks.addEventListener("set", () => (isChosen = isUnusual()));
  limit.addEventListener("input", () => isChosen || (asks.checked = Boolean(limit.value)));
  return [
    field("Visit limit", limit),
    checkbox("Visitors press a button first", asks, "Mail scanners and previews then use no visit."),
  ];
}

/** @param {Partial<Link>} link */
export const linkFields = (link) => [
  field("Title", input("title", { value: link.title, dir: "auto", spellcheck: "true", autocapitalize: "sentences" })),
  tagsField(link.tags),
  field("Starts", timeInput("starts_at", link.starts_at)),
  field("Expires", timeInput("expires_at", link.expires_at)),
  visitFields(link),
  field("Redirect", select("redirect_status", [
    ["", "302 Found"],
    ["301", "301 Moved permanently"],
    ["307", "307 Temporary"],
    ["308", "308 Permanent"],
  ], String(link.redirect_status))),
  checkbox("Pass the visitor's query on", box("forward_query", link.forward_query)),
];

/** Those fields as the API takes them, with `null` for an empty one or a default. @param {Values} values */
export const linkSettings = (values) => ({
  title: values.title?.trim() || null,
  tags: listOf(values.tags),
  starts_at: instantOf(values.starts_at),
  expires_at: instantOf(values.expires_at),
  max_visits: numberOf(values.max_visits),
  redirect_status: numberOf(values.redirect_status),
  forward_query: Boolean(values.forward_query),
  confirm: Boolean(values.confirm) === Boolean(values.max_visits) ? null : Boolean(values.confirm),
});
