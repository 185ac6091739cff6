// One press is one action, though it is a double click or a key held down.

/** The usual longest time between the two halves of a double click. */
const DOUBLE_PRESS_MS = 500;

/** The second half of a double click would land on whatever the first half has put under the pointer. */
export function ignoreRepeatedPresses() {
  /** @type {EventTarget | null} */
  let first = null;
  /** @param {Event} event */
  const ignore = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  /** @param {MouseEvent} event */
  const check = (event) => {
    const { detail, target } = event;
    if (detail === 1) first = target;
    // On text or a field that has stayed in place, a double click keeps its usual meaning.
    else if (detail > 1 && (target !== first || (target instanceof Element && target.closest("a, button")))) ignore(event);
  };
  addEventListener("mousedown", check, true);
  addEventListener("click", check, true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), true);
}

/**
 * A button's listener that does not run again while `action` is under way, nor within the time of a
 * double press: two taps or two presses of a key do not say that they belong together.
 * @param {() => Promise<unknown>} action @returns {(event: Event) => Promise<void>}
 */
export const oneAtATime = (action) => async ({ currentTarget: pressed }) => {
  if (!(pressed instanceof HTMLElement) || pressed.ariaDisabled) return;
  // A button that is really disabled would lose the focus.
  pressed.ariaDisabled = "true";
  try {
    await Promise.all([action(), new Promise((resolve) => setTimeout(resolve, DOUBLE_PRESS_MS))]);
  } finally {
    pressed.ariaDisabled = null;
  }
};
