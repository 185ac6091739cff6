// What stands in for content that is loading, missing or out of reach.

/** @import { Child } from "./types.d.ts" */
/** @import { Icon } from "./icons.js" */

import { h } from "./dom.js";
import { button, icon } from "./icons.js";
import { reason } from "./messages.js";

export const loading = () =>
  h("div", { class: "loading", role: "status", "aria-label": "Loading" }, [1, 2, 3, 4].map(() => h("div")));

/** @param {Icon} name @param {string} title @param {string} text @param {Child} [action] */
export const empty = (name, title, text, action) =>
  h("div", { class: "empty" }, icon(name), h("h2", {}, title), h("p", { class: "muted" }, text), action);

/** @param {unknown} error @param {() => unknown} retry */
export const failed = (error, retry) =>
  h("div", { class: "failed", role: "alert" }, empty("alert", "This could not be loaded", reason(error), button("Try again", retry)));

/** @param {string} text */
export const notice = (text) => h("p", { class: "notice", role: "alert" }, icon("alert"), text);
