// API keys: listing, adding and revoking them.

/** @import { Context, Domain, Key } from "../types.d.ts" */

import { read, write } from "../api.js";
import { copy, dialog, formDialog, toast } from "../dialogs.js";
import { badge, h, heading } from "../dom.js";
import { day, domainOption } from "../format.js";
import { choices, field, input, select } from "../forms.js";
import { button } from "../icons.js";

const ROLES = {
  metrics: "Sees metrics and the cluster's state.",
  read: "Also sees links, clicks and domains.",
  write: "Also makes, edits and deletes links.",
  admin: "May do everything.",
};

/** @param {Context} context */
export async function keysView({ me, reload }) {
  /** @type {[{keys: Key[]}, {domains: Domain[]}]} */
  const [{ keys }, { domains }] = await Promise.all([read("/keys"), read("/domains")]);

  /** @param {Key} key */
  const revoke = (key) =>
    formDialog({ title: `Revoke ${key.name}?`, verb: "Revoke", danger: true },
      h("p", {}, "It stops working within a second, for good. The links that it made stay.",
        key.id === me.id && " You will be signed out."),
      () => write("DELETE", `/keys/${key.id}`).then(() => toast("Key revoked")).then(reload));

  /** @param {Key} key */
  const row = (key) => h("li", {},
    h("div", { class: "top" },
      h("bdi", { class: "clip" }, key.name), badge(key.role, key.role === "admin" ? "accent" : ""),
      key.id === me.id && badge("In use here", "good")),
    h("p", { class: "muted" }, `${key.id} · ${key.domain ?? "All domains"}`, h("span", {}, `Added ${day(key.created_at)}`)),
    h("button", { class: "danger", "aria-label": `Revoke ${key.name}`, click: () => revoke(key) }, "Revoke"));

  return [
    heading("Keys", "Give each person and program its own, with the least role that will do.",
      button("Add key", () => add(me, domains, reload), "plus", "primary")),
    h("ul", { class: "card flush keys" }, keys.map(row)),
  ];
}

/** @param {Key} me @param {Domain[]} domains @param {() => void} reload */
function add(me, domains, reload) {
  formDialog({ title: "Add a key", verb: "Add key" }, [
    field("Name", input("name", { required: true, placeholder: "newsletter" })),
    choices("Role", "role", ROLES, "write"),
    !me.domain && field("Domain", select("domain", [["", "All domains"], ...domains.map(domainOption)])),
  ], async ({ name, role, domain }) => {
    /** @type {Key & {key: string}} */
    const made = await write("POST", "/keys", { name, role, domain: domain || me.domain });
    reload();
    dialog("Copy the new key now", h("div", { class: "secret" },
      h("p", {}, "It is shown only this once."),
      h("code", { class: "sample" }, made.key),
      button("Copy", () => copy(made.key), "copy", "primary")));
  });
}
