// The secrets of keys that were just made. The server gives each once, so it stays above every view
// until the user puts it away.

/** @import { Key } from "./types.d.ts" */

import { copy } from "./dialogs.js";
import { h } from "./dom.js";
import { bookmarkFocus } from "./focus.js";
import { button } from "./icons.js";

export const newKeys = h("aside", { class: "new-keys", "aria-label": "New keys" });

addEventListener("beforeunload", (event) => newKeys.hasChildNodes() && event.preventDefault());

/** @param {Key & {key: string}} made */
export function showNewKey({ id, name, key }) {
  const refocus = bookmarkFocus();
  const copyButton = button("Copy", () => copy(key), "copy", "primary");
  const card = h("section", { class: "card secret", "data-key": id },
    h("div", {},
      h("h2", {}, "Copy the new key for ", h("bdi", {}, name)),
      h("p", { class: "muted" }, "It cannot be shown again once you press Done, sign out or reload.")),
    h("code", { class: "sample" }, key),
    h("div", { class: "actions" }, copyButton, button("Done", () => {
      card.remove();
      refocus();
    })));
  newKeys.append(card);
  card.scrollIntoView({ block: "nearest" });
  copyButton.focus();
}

/** @param {string} id */
export const dropNewKey = (id) => newKeys.querySelector(`[data-key="${CSS.escape(id)}"]`)?.remove();
