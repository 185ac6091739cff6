// Building elements. A string only ever becomes a text node or an attribute, never markup.

/** @import { Child } from "./types.d.ts" */

import { bookmarkFocus } from "./focus.js";

/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * An element. A function among the attributes listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, children);
  return element;
}

/** Replaces an element's children. A focus among them stays among them. @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const refocus = element.contains(document.activeElement) ? bookmarkFocus() : null;
  element.replaceChildren(...flatten(children));
  refocus?.();
}

/** @type {WeakMap<Element, string>} */
const drawnStates = new WeakMap();

/**
 * Fills an element only if `state` differs from last time, so that a selection or a click in it is not disturbed.
 * @param {Element} element @param {unknown} state @param {() => Child} build
 */
export function redraw(element, state, build) {
  const text = JSON.stringify([state]);
  if (drawnStates.get(element) === text) return;
  drawnStates.set(element, text);
  fill(element, build());
}

/** @param {Child} child @returns {(Node | string)[]} */
const flatten = (child) => (Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : []);

/** @param {string} text @param {"" | "good" | "warn" | "bad" | "accent"} [tone] */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** A view's title, with a line under it and its actions. @param {string} title @param {Child} lead @param {Child[]} actions */
export const heading = (title, lead, ...actions) =>
  h("header", { class: "heading" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, lead)),
    h("div", { class: "actions" }, actions));

/** @param {string} title @param {Child} body @param {Child} [aside] */
export const panel = (title, body, aside) =>
  h("section", { class: "card panel" }, h("header", {}, h("h2", {}, title), aside), body);

/** Names and values; those without a value are left out. @param {Record<string, Child>} values @param {string} [kind] */
export const facts = (values, kind = "facts") =>
  h("dl", { class: kind },
    Object.entries(values).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** An element that the style sheet sizes by a share from 0 to 1. @param {number} share @param {Attributes} attributes */
export function sized(share, attributes) {
  const element = h("div", attributes);
  element.style.setProperty("--share", String(share));
  return element;
}
