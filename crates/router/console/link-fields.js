// A link's optional fields, which shortening and editing share.

/** @import { Link } from "./types.d.ts" */
/** @import { Values } from "./forms.js" */

import { checkbox, field, input, listOf, numberOf, select } from "./forms.js";

/** A time as a datetime-local field holds it. @param {string} [time] */
function local(time) {
  if (!time) return undefined;
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** @param {string} [text] */
const instant = (text) => (text ? new Date(text).toISOString() : null);

/** @param {string} name @param {string} [time] */
const timeInput = (name, time) => input(name, { type: "datetime-local", max: "9999-12-31T23:59", value: local(time) });

/** @param {Partial<Link>} link */
export const linkFields = (link) => [
  field("Title", input("title", { value: link.title, spellcheck: "true", autocapitalize: "sentences" })),
  field("Tags", input("tags", { value: link.tags?.join(", "), placeholder: "Separated by commas" })),
  field("Starts", timeInput("starts_at", link.starts_at)),
  field("Expires", timeInput("expires_at", link.expires_at)),
  field("Visit limit", input("max_visits", { type: "number", min: 1, value: link.max_visits, placeholder: "None" })),
  field("Redirect", select("redirect_status", [
    ["", "302 Found"],
    ["301", "301 Moved permanently"],
    ["307", "307 Temporary"],
    ["308", "308 Permanent"],
  ], String(link.redirect_status))),
  checkbox("Pass the visitor's query on", "forward_query", link.forward_query),
];

/** Those fields as the API takes them, with `null` for an empty one. @param {Values} values */
export const linkSettings = (values) => ({
  title: values.title || null,
  tags: listOf(values.tags),
  starts_at: instant(values.starts_at),
  expires_at: instant(values.expires_at),
  max_visits: numberOf(values.max_visits),
  redirect_status: numberOf(values.redirect_status),
  forward_query: "forward_query" in values,
});
