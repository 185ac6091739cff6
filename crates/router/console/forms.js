// Fields and forms. A refusal appears beside the field that the server names.

/** @import { Child } from "./types.d.ts" */
/** @import { Attributes } from "./dom.js" */

import { Problem } from "./api.js";
import { h } from "./dom.js";
import { reason } from "./format.js";

/** A form's texts by field name; a ticked box is "on". @typedef {Record<string, string>} Values */

let nextId = 0;

/** @param {string} label @param {HTMLInputElement | HTMLSelectElement} control @param {string} [hint] */
export function field(label, control, hint) {
  control.id = `field-${nextId++}`;
  control.setAttribute("aria-describedby", `${control.id}-error ${control.id}-hint`);
  return h("div", { class: "field" },
    h("label", { for: control.id }, label),
    control,
    h("p", { class: "error", id: `${control.id}-error`, role: "alert" }),
    hint && h("p", { class: "hint", id: `${control.id}-hint` }, hint));
}

/** @param {string} name @param {Attributes} [attributes] */
export const input = (name, attributes) =>
  h("input", { name, autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...attributes });

/** @param {string} name @param {[string, string][]} options Values and their labels. @param {string} [chosen] */
export const select = (name, options, chosen) =>
  h("select", { name }, options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** @param {string} label @param {string} name @param {boolean} [checked] */
export const checkbox = (label, name, checked) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name, checked }), label);

/**
 * One of a few, each with its explanation.
 * @param {string} legend @param {string} name @param {Record<string, string>} options @param {string} chosen
 */
export const choices = (legend, name, options, chosen) =>
  h("fieldset", { class: "choices" }, h("legend", {}, legend),
    Object.entries(options).map(([value, text]) =>
      h("label", {}, h("input", { type: "radio", name, value, checked: value === chosen }),
        h("strong", {}, value), h("span", { class: "muted" }, text))));

/** @param {HTMLFormElement} element @returns {Values} */
export const valuesOf = (element) =>
  Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)]));

/** @param {string} [text] */
export const listOf = (text = "") => text.split(",").map((item) => item.trim()).filter(Boolean);

/** @param {string} [text] */
export const numberOf = (text) => (text ? Number(text) : null);

/**
 * The fields of `after` that differ from `before`. An edit sends only those, so a value that a
 * field cannot show in full stays as it is.
 * @param {Record<string, unknown>} before @param {Record<string, unknown>} after
 */
export const changes = (before, after) =>
  Object.fromEntries(Object.entries(after).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name])));

/**
 * A form that runs `action`, once at a time, and shows why it failed.
 * @param {(values: Values) => Promise<unknown>} action @param {Child} fields @param {Child} [buttons]
 */
export function form(action, fields, buttons) {
  const general = h("p", { class: "error", role: "alert" });
  const element = h("form", { submit }, fields, general, buttons);

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    for (const old of element.querySelectorAll(".error")) old.textContent = "";
    for (const old of element.querySelectorAll("[aria-invalid]")) old.ariaInvalid = null;
    try {
      await action(valuesOf(element));
    } catch (error) {
      const control = error instanceof Problem && element.elements.namedItem(error.field ?? "");
      const beside = control instanceof HTMLElement && document.getElementById(`${control.id}-error`);
      (beside || general).textContent = reason(error);
      if (!beside) return;
      control.closest("details")?.setAttribute("open", "");
      control.ariaInvalid = "true";
      control.focus();
    } finally {
      element.ariaBusy = null;
    }
  }
  return element;
}
