// Modal dialogs and passing messages.

/** @import { Child } from "./types.d.ts" */
/** @import { Values } from "./forms.js" */

import { h } from "./dom.js";
import { reason } from "./format.js";
import { form } from "./forms.js";
import { button, iconButton } from "./icons.js";

const TOAST_MS = 4000;

/** It is on the page from the start, since screen readers announce only changes to such a region. */
export const toasts = h("div", { class: "toasts", role: "status", popover: "manual" });

/** @param {string} text */
export function toast(text) {
  const message = toasts.appendChild(h("p", {}, text));
  // Shown anew, it lies above any open dialog.
  toasts.hidePopover();
  toasts.showPopover();
  setTimeout(() => message.remove(), TOAST_MS);
}

/** @param {string} title @param {Child[]} body */
export function dialog(title, ...body) {
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, close: () => element.remove() },
    h("h2", {}, title), body, iconButton("Close", () => element.close(), "close"));
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * A dialog that closes once `action` succeeds. One without fields starts on Cancel.
 * @param {{title: string, verb: string, danger?: boolean}} words @param {Child} body
 * @param {(values: Values) => Promise<unknown>} action
 */
export function formDialog({ title, verb, danger }, body, action) {
  const buttons = h("footer", { class: "actions" },
    button("Cancel", () => opened.close()), h("button", { class: danger ? "danger solid" : "primary" }, verb));
  const element = form(async (values) => {
    await action(values).catch((error) => {
      // The user may have closed it without waiting.
      if (!opened.open) toast(reason(error));
      throw error;
    });
    opened.close();
  }, body, buttons);
  const opened = dialog(title, element);
  return element;
}

/** @param {string} text */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP.
    const box = h("input", { readonly: true, value: text, "aria-label": "Text to copy" });
    dialog("Copy this", box);
    box.select();
  }
}
