// Keeping what a view shows in step with the server.

import { h, redraw } from "./dom.js";
import { reason } from "./messages.js";
import { notice } from "./states.js";

const PAUSE_MS = 3000;

/**
 * Runs `step` again and again, with a pause between, until `signal` fires. A hidden tab rests, and
 * catches up the moment that it is shown.
 * @param {number} pauseMs @param {AbortSignal} signal @param {() => Promise<void>} step
 */
export async function poll(pauseMs, signal, step) {
  let wake = () => {};
  document.addEventListener("visibilitychange", () => wake(), { signal });
  for (;;) {
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(resolve, pauseMs);
    });
    if (signal.aborted) return;
    if (!document.hidden) await step();
  }
}

/** @template T @typedef {{trouble: HTMLElement, refresh: () => Promise<void>, set: (value: T) => void}} Watch */

/**
 * Loads and shows a value every few seconds, until `signal` fires. A slow answer never replaces one
 * that was asked for later. While loading fails, `trouble` says so. `refresh` loads at once, and
 * `set` shows a value that came some other way, such as in the answer to a write.
 * @template T @param {AbortSignal} signal @param {() => Promise<T>} load @param {(value: T) => void} show
 * @returns {Watch<T>}
 */
export function watch(signal, load, show, pauseMs = PAUSE_MS) {
  const trouble = h("div");
  let [asked, shown] = [0, 0];

  /** @param {number} turn @param {{value: T} | {why: string}} result */
  function settle(turn, result) {
    if (turn < shown || signal.aborted) return;
    shown = turn;
    const why = "why" in result && result.why;
    redraw(trouble, why, () => why && notice(`This may be out of date. ${why}`));
    if ("value" in result) show(result.value);
  }

  async function refresh() {
    if (signal.aborted) return;
    const turn = ++asked;
    settle(turn, await load().then((value) => ({ value }), (error) => ({ why: reason(error) })));
  }

  poll(pauseMs, signal, refresh);
  return { trouble, refresh, set: (value) => settle(++asked, { value }) };
}
