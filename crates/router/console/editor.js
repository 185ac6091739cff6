// The dialog that edits a link or a domain, which someone else may be changing at the same time.
//
// Saving reads the stored settings first and merges three versions of each field: the one that the
// dialog started from, the user's and the stored one. Only a field that both have changed needs the
// user, who sees the other value beside it and keeps all that they typed.

/** @import { Child } from "./types.d.ts" */
/** @import { Control, Values } from "./fields.js" */

import { isCause, isUnsure } from "./api.js";
import { formDialog, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { changes, listOf, listText, offeredControls, setValue, valuesOf } from "./fields.js";
import { moment } from "./format.js";
import { Refusal } from "./forms.js";

/** How often a save starts again because another change came between its read and its write. */
const TRIES = 3;

/**
 * Their list, less the items that the user removed and with those that the user added.
 * @param {string[]} base @param {string[]} mine @param {string[]} theirs
 */
const mergedList = (base, mine, theirs) =>
  [...new Set([...theirs.filter((item) => mine.includes(item) || !base.includes(item)), ...mine.filter((item) => !base.includes(item))])];

/** @param {Control} control @param {string} value */
function inWords(control, value) {
  if (control instanceof HTMLSelectElement) return `“${[...control.options].find((option) => option.value === value)?.text}”`;
  if (!value) return "empty";
  return control.type === "datetime-local" ? moment(value) : `“${value}”`;
}

/**
 * Brings their changes into the form, and gives the controls that hold another change of the user's.
 * @param {HTMLFormElement} element @param {Values} base @param {Values} theirs
 */
function merge(element, base, theirs) {
  const mine = valuesOf(element);
  return offeredControls(element).filter((control) => {
    const [was, typed = "", stored] = [base, mine, theirs].map((values) => values[control.name]);
    if (stored === undefined || stored === was || stored === typed.trim()) return false;
    if (typed === was) setValue(control, stored);
    else if ("list" in control.dataset) setValue(control, listText(mergedList(listOf(was), listOf(typed), listOf(stored))));
    else return true;
    return false;
  });
}

/**
 * @template T
 * @typedef {object} Edit
 * @property {string} title
 * @property {"Link" | "Domain"} noun
 * @property {T} stored What the page showed when the dialog opened.
 * @property {(stored: T) => Child} fields
 * @property {(values: Values) => Record<string, unknown>} settings The fields as the API takes them.
 * @property {() => Promise<T>} load
 * @property {(patch: Record<string, unknown>, stored: T, values: Values) => Promise<T>} save
 * @property {() => Promise<void>} refresh Brings the page behind the dialog up to date.
 */

/** @template T @param {Edit<T>} edit */
export function editDialog({ title, noun, stored, fields, settings, load, save, refresh }) {
  /** @param {T} version */
  const asValues = (version) => valuesOf(h("div", {}, fields(version)));
  const first = asValues(stored);
  let base = first;
  let who = `Someone has changed this ${noun.toLowerCase()} meanwhile`;

  /** Says whether the settings have changed since the dialog opened. @param {number} triesLeft @returns {Promise<boolean>} */
  async function mergeAndSave(triesLeft) {
    const current = await load();
    const theirs = asValues(current);
    const clashes = merge(element, base, theirs);
    base = theirs;
    if (clashes.length) {
      throw new Refusal(Object.fromEntries(clashes.map((control) =>
        [control.name, `${who}: this is now ${inWords(control, theirs[control.name] ?? "")}. Save again to replace that.`])));
    }
    // A field that is hidden, or that the stored settings no longer have, has no say.
    const offered = new Set(offeredControls(element).map(({ name }) => name));
    const typed = Object.entries(valuesOf(element)).filter(([name]) => offered.has(name) && name in theirs);
    const values = { ...theirs, ...Object.fromEntries(typed) };
    const patch = changes(settings(theirs), settings(values));
    try {
      const saved = Object.keys(patch).length ? asValues(await save(patch, current, values)) : theirs;
      return [theirs, saved].some((version) => Object.keys(changes(first, version)).length > 0);
    } catch (error) {
      if (isCause(error, "stale_version") && triesLeft > 1) return mergeAndSave(triesLeft - 1);
      if (isUnsure(error)) who = "Your last save may have gone through";
      throw error;
    }
  }

  const element = formDialog({ title, verb: "Save" }, fields(stored), () => mergeAndSave(TRIES).finally(refresh),
    (hasChanged) => toast(hasChanged ? `${noun} saved` : "Nothing was changed"));
  return element;
}
