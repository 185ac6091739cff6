// Sending a form. A refusal, the browser's or the server's, appears beside its field and in view.

/** @import { Child } from "./types.d.ts" */
/** @import { Control, Values } from "./fields.js" */

import { Problem } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { offeredControls, valuesOf } from "./fields.js";
import { bookmarkFocus } from "./focus.js";
import { reason } from "./messages.js";

/** A refusal that the console itself makes, with a reason for each field at fault. */
export class Refusal extends Error {
  /** @param {Record<string, Child>} reasons */
  constructor(reasons) {
    super("Some fields were refused.");
    this.reasons = reasons;
  }
}

/** @param {Control} control */
function whyInvalid({ validity, type, validationMessage }) {
  if (!validity.badInput) return validity.valueMissing ? "This cannot be empty." : validationMessage;
  return type === "number" ? "This is not a number." : "Finish the date and time, or clear them.";
}

/** Fields behind a summary, which counts those that are filled in, since they are sent even while it is closed. @param {Child} fields */
export function moreOptions(fields) {
  const [tally, body] = [h("span"), h("div", { class: "fields" }, fields)];
  const blank = valuesOf(body);
  const recount = () => {
    const filled = Object.entries(valuesOf(body)).filter(([name, value]) => value !== blank[name]).length;
    redraw(tally, filled, () => filled > 0 && ` · ${filled} set`);
  };
  return h("details", { input: recount, set: recount }, h("summary", {}, "More options", tally), body);
}

/**
 * A form that runs `action`, once at a time, and shows why it failed. Its fields are locked
 * meanwhile, because what was typed then would go with the form. One that `stays` is not locked.
 * @param {(values: Values) => Promise<unknown>} action @param {Child} fields @param {Child} buttons
 */
export function form(action, fields, buttons, { stays = false } = {}) {
  const general = h("p", { class: "error", role: "alert" });
  const lock = h("fieldset", { role: "none" }, fields);
  let hasTyped = false;
  // The browser's own check says nothing about a field that it cannot show.
  /** @type {HTMLFormElement} */
  const element = h("form", { novalidate: true, submit, input: () => (hasTyped = true) },
    h("div", { class: "body" }, lock), h("footer", {}, general, buttons));

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    hasTyped = false;
    for (const old of element.querySelectorAll(".error")) fill(old);
    for (const old of element.querySelectorAll("[aria-invalid]")) old.ariaInvalid = null;
    const invalid = offeredControls(element).filter((control) => !control.checkValidity());
    if (invalid.length) return refuse(Object.fromEntries(invalid.map((control) => [control.name, whyInvalid(control)])));

    const refocus = bookmarkFocus();
    setBusy(true);
    try {
      await action(valuesOf(element));
      setBusy(false);
    } catch (error) {
      setBusy(false);
      if (!stays) refocus();
      refuse(error instanceof Refusal ? error.reasons : { [(error instanceof Problem && error.field) || ""]: reason(error) });
    }
  }

  /** @param {boolean} isBusy */
  function setBusy(isBusy) {
    element.ariaBusy = isBusy ? "true" : null;
    if (stays) return;
    if (isBusy) /** @type {HTMLElement | null} */ (element.querySelector("button:not([type])"))?.focus();
    lock.disabled = isBusy;
  }

  /** @param {Record<string, Child>} reasons */
  function refuse(reasons) {
    const refused = offeredControls(element).filter((control) => control.name in reasons && control.id);
    for (const control of refused) {
      fill(element.querySelector(`#${control.id}-error`) ?? general, reasons[control.name]);
      control.closest("details")?.setAttribute("open", "");
      control.ariaInvalid = "true";
    }
    const others = Object.entries(reasons).filter(([name]) => !refused.some((control) => control.name === name));
    fill(general, others.map(([, why]) => why));
    // Moving the focus would send the rest of a word to another field.
    if (!hasTyped) refused[0]?.focus({ preventScroll: true });
    (refused[0]?.closest(".field") ?? general).scrollIntoView({ block: "nearest" });
  }

  return element;
}
