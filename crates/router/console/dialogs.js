// Modal dialogs and passing messages.

/** @import { Child } from "./types.d.ts" */
/** @import { Values } from "./fields.js" */

import { isUnsure } from "./api.js";
import { fill, h } from "./dom.js";
import { bookmarkFocus } from "./focus.js";
import { form } from "./forms.js";
import { button, iconButton } from "./icons.js";

const TOAST_MS = 4000;
/** A quicker answer needs no word about the wait. */
const SLOW_MS = 400;

/** It is on the page from the start, since screen readers announce only changes to such a region. */
export const toasts = h("div", { class: "toasts", role: "status", popover: "manual" });

/** Shows a message in place of the last, which may no longer be true. @param {string} text */
export function toast(text) {
  const message = h("p", {}, text);
  fill(toasts, message);
  // Shown anew, it lies above any open dialog.
  toasts.hidePopover();
  toasts.showPopover();
  setTimeout(() => message.remove(), TOAST_MS);
}

/** @param {string} title @param {Child[]} body */
export function dialog(title, ...body) {
  const refocus = bookmarkFocus();
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, close },
    h("h2", {}, title), body, iconButton("Close", () => element.close(), "close"));

  function close() {
    element.remove();
    // The browser returns the focus only to an element that has not been redrawn meanwhile.
    if (document.activeElement === document.body) refocus();
  }

  document.body.append(element);
  element.showModal();
  return element;
}

/** A busy dialog waits for the answer to a request, which nothing else would show. @param {{evenBusy: boolean}} which */
export function closeDialogs({ evenBusy }) {
  for (const open of document.querySelectorAll("dialog")) if (evenBusy || !open.querySelector("form[aria-busy]")) open.close();
}

/**
 * A dialog that closes once `action` succeeds, and then runs `done`. One without fields starts on
 * Cancel. A request cannot be called back, so the dialog cannot be cancelled while one is on its way.
 * @template T
 * @param {{title: string, verb: string, danger?: boolean}} words @param {Child} body
 * @param {(values: Values) => Promise<T>} action @param {(result: T) => unknown} done
 */
export function formDialog({ title, verb, danger }, body, action, done) {
  const cancel = button("Cancel", () => opened.close());
  const waiting = h("p", { class: "hint", role: "status" });

  /** @param {boolean} isBusy */
  function hold(isBusy) {
    opened.setAttribute("closedby", isBusy ? "none" : "closerequest");
    for (const way of [cancel, opened.lastElementChild]) way?.toggleAttribute("disabled", isBusy);
    fill(waiting);
  }

  /** @param {Values} values */
  async function submit(values) {
    hold(true);
    const slow = setTimeout(() => fill(waiting, "This has been sent, and can no longer be cancelled."), SLOW_MS);
    try {
      const result = await action(values);
      opened.close();
      done(result);
    } catch (error) {
      if (isUnsure(error)) fill(cancel, "Close anyway");
      throw error;
    } finally {
      clearTimeout(slow);
      hold(false);
    }
  }

  const buttons = h("div", { class: "actions" }, cancel, h("button", { class: danger ? "danger solid" : "primary" }, verb));
  const element = form(submit, body, [waiting, buttons]);
  const opened = dialog(title, element);
  // Safari does not know `closedby`.
  opened.addEventListener("keydown", (event) => event.key === "Escape" && element.ariaBusy && event.preventDefault());
  (element.querySelector("input") ?? cancel).focus();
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
    dialog("Copy this", h("div", { class: "body" }, box));
    box.select();
  }
}
