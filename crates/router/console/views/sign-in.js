// Signing in with an API key.

import { Problem, send, storeKey } from "../api.js";
import { h } from "../dom.js";
import { box, checkbox, field, input } from "../fields.js";
import { form } from "../forms.js";
import { notice } from "../states.js";

export const brand = () => h("span", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Linkraft");

/** @param {() => unknown} done @param {string} [why] Why the last session ended. */
export function signInView(done, why) {
  /** @param {import("../fields.js").Values} values */
  async function signIn(values) {
    const key = values.key?.trim() ?? "";
    if (!/^[ -~]+$/.test(key)) {
      throw new Problem({ status: 401, field: "key", detail: "A key has only ASCII characters. Copy it again." });
    }
    await send("/me", { key }).catch((/** @type {Problem} */ problem) => {
      throw Object.assign(problem, { field: "key" });
    });
    storeKey(key, Boolean(values.stay));
    done();
  }

  const key = input("key", { type: "password", required: true, autocomplete: "current-password" });
  return h("div", { class: "sign-in" },
    brand(),
    h("div", { class: "card" },
      h("h1", {}, "Sign in"),
      why && notice(why),
      form(signIn,
        [field("API key", key, "A new server writes its first key to admin.key in its data folder."),
          checkbox("Stay signed in on this device", box("stay"))],
        h("button", { class: "primary" }, "Sign in"))));
}
