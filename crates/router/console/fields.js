// The controls of forms, and reading and writing what they hold.

/** @import { Child } from "./types.d.ts" */
/** @import { Attributes } from "./dom.js" */

import { h } from "./dom.js";

/** A form's texts by field name. A box is "on" if it is ticked, and else empty. @typedef {Record<string, string>} Values */
/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

let nextId = 0;

/** Gives a control its id, and the lines that describe it: a refusal, and a hint. @param {Control} control @param {Child} hint */
function described(control, hint) {
  control.id = `field-${nextId++}`;
  control.setAttribute("aria-describedby", `${control.id}-error ${control.id}-hint`);
  return [
    h("p", { class: "error", id: `${control.id}-error`, role: "alert" }),
    hint && h("div", { class: "hint", id: `${control.id}-hint` }, hint),
  ];
}

/** @param {string} label @param {Control} control @param {Child} [hint] */
export function field(label, control, hint) {
  const lines = described(control, hint);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, lines);
}

/** @param {string} name @param {Attributes} [attributes] */
export const input = (name, attributes) =>
  h("input", { name, autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...attributes });

/** @param {[string, string][]} pairs Values and their labels. @param {string} [chosen] */
export const options = (pairs, chosen) => pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));

/** @param {string} name @param {[string, string][]} pairs @param {string} [chosen] */
export const select = (name, pairs, chosen) => h("select", { name }, options(pairs, chosen));

/** @param {string} name @param {boolean} [checked] */
export const box = (name, checked) => h("input", { type: "checkbox", name, checked });

/** @param {string} label @param {HTMLInputElement} control @param {Child} [hint] */
export const checkbox = (label, control, hint) =>
  h("div", { class: "field tick" }, h("label", { class: "check" }, control, label), described(control, hint));

/**
 * One of a few, each with its explanation.
 * @param {string} legend @param {string} name @param {Record<string, string>} texts @param {string} chosen
 */
export const choices = (legend, name, texts, chosen) =>
  h("fieldset", { class: "choices" }, h("legend", {}, legend),
    Object.entries(texts).map(([value, text]) =>
      h("label", {}, h("input", { type: "radio", name, value, checked: value === chosen }),
        h("strong", {}, value), h("span", { class: "muted" }, text))));

/** Items as one text. One that holds a comma or begins with a quote is quoted, as in CSV. @param {string[]} [items] */
export const listText = (items = []) => items.map((item) => (/^"|,/.test(item) ? `"${item.replaceAll('"', '""')}"` : item)).join(", ");

/** The reverse of `listText`. @param {string} [text] */
export const listOf = (text = "") =>
  [...text.matchAll(/\s*"((?:[^"]|"")*)"\s*(?=,|$)|[^,]+/g)]
    .map(([whole, quoted]) => (quoted?.replaceAll('""', '"') ?? whole).trim()).filter(Boolean);

/** @param {string} name @param {string[]} [items] @param {string} [placeholder] */
export const listInput = (name, items, placeholder) => input(name, { value: listText(items), placeholder, "data-list": true });

/** @param {string} [text] */
export const numberOf = (text) => (text ? Number(text) : null);

/** A time as a datetime-local field holds it. @param {Date} date */
const localText = (date) => new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

/** @param {string} name @param {string} [time] @param {Attributes} [attributes] */
export const timeInput = (name, time, attributes) =>
  input(name, { type: "datetime-local", max: "9999-12-31T23:59", value: time && localText(new Date(time)), ...attributes });

/** What such a field holds, as the API takes it. @param {string} [text] */
export const instantOf = (text) => (text ? new Date(text).toISOString() : null);

/** @param {Element} parent @returns {Control[]} */
export const controlsOf = (parent) => [...parent.querySelectorAll(/** @type {"input" | "select"} */ (":is(input, select)[name]"))];

/** The controls that the form offers at present. Those behind "More options" are among them. @param {Element} parent */
export const offeredControls = (parent) => controlsOf(parent).filter((control) => !control.closest("[hidden]"));

/** Unlike `FormData`, this also reads a form that is locked. @param {Element} parent @returns {Values} */
export const valuesOf = (parent) => Object.fromEntries(controlsOf(parent).flatMap((control) => {
  const isOff = control.matches("[type=radio], [type=checkbox]") && !control.matches(":checked");
  return isOff && control.type === "radio" ? [] : [[control.name, isOff ? "" : control.value]];
}));

/** Puts a value into a control, which then gets the event `set`. @param {Control} control @param {string} value */
export function setValue(control, value) {
  if (control instanceof HTMLInputElement && /^(checkbox|radio)$/.test(control.type)) control.checked = control.value === value;
  else control.value = value;
  control.dispatchEvent(new Event("set", { bubbles: true }));
}

/**
 * The fields of `after` that differ from `before`. An edit sends only those, so a value that a
 * field cannot show in full stays as it is.
 * @param {Record<string, unknown>} before @param {Record<string, unknown>} after
 */
export const changes = (before, after) =>
  Object.fromEntries(Object.entries(after).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name])));
