// Keeping the keyboard's place while the elements around it are replaced.

/**
 * What makes a rebuilt control the same one. `data-focus` names a control whose words change or are not unique.
 * @param {Element} control
 */
const identity = (control) =>
  control.getAttribute("data-focus") ?? JSON.stringify([control.localName, control.ariaLabel, control.textContent]);

/** Focuses the first heading in `scope`, or else the nearest region around it that takes focus. @param {Element} scope */
export function focusHeading(scope) {
  const target = scope.querySelector("h1, h2") ?? scope.closest("[tabindex]");
  if (!(target instanceof HTMLElement)) return;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/**
 * Notes where the focus is. The function that it gives puts the focus back: on the same element, on
 * the one that has replaced it, or on the heading of what stands there instead.
 */
export function bookmarkFocus() {
  const was = document.activeElement;
  /** @type {Element[]} */
  const lineage = [];
  for (let element = was; element; element = element.parentElement) lineage.push(element);
  return () => {
    const scope = lineage.find((element) => element.isConnected);
    if (!was || !scope) return;
    const candidates = scope === was ? [was] : [...scope.querySelectorAll("a, button:enabled")];
    const same = candidates.find((control) => identity(control) === identity(was));
    if (same instanceof HTMLElement) same.focus({ preventScroll: true });
    else focusHeading(scope);
  };
}
