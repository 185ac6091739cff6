// Line icons on a grid of 24, and the buttons that carry them.

import { h } from "./dom.js";

const PATHS = {
  alert: "M12 4 2.5 20h19zM12 10v4M12 17v.1",
  back: "m14 6-6 6 6 6",
  close: "m6 6 12 12M18 6 6 18",
  cluster: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.1M8 17h.1",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  domain: "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18",
  edit: "M4 20v-4L16 4l4 4L8 20zM13 7l4 4",
  info: "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M12 11v5M12 8v.1",
  key: "M3 16a4.5 4.5 0 1 0 9 0 4.5 4.5 0 1 0-9 0M11 12.5 20 4M16.5 7.5l3 3",
  link: "m9.5 14.5 5-5M11 6.5l1.5-1.5a4.6 4.6 0 0 1 6.5 6.5L17.5 13M13 17.5 11.5 19A4.6 4.6 0 0 1 5 12.5L6.5 11",
  pause: "M9 5v14M15 5v14",
  play: "M7 5v14l12-7z",
  plus: "M12 5v14M5 12h14",
  qr: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h2.5v2.5M20 14v.1M14 20h.1M18 20h2v-2",
  search: "M4 11a7 7 0 1 0 14 0 7 7 0 1 0-14 0M16 16l4 4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(svg.namespaceURI, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

/** @param {string} label @param {(event: Event) => unknown} click @param {Icon} [name] @param {string} [kind] */
export const button = (label, click, name, kind) =>
  h("button", { type: "button", class: kind, click }, name && icon(name), label);

/** @param {string} label @param {() => unknown} click @param {Icon} name */
export const iconButton = (label, click, name) =>
  h("button", { type: "button", class: "quiet square", "aria-label": label, title: label, click }, icon(name));
