// API keys: listing, adding and revoking them.

/** @import { Context, Domain, Key } from "../types.d.ts" */

import { domainOption, readableHost } from "../addresses.js";
import { creator, read, write } from "../api.js";
import { formDialog, toast } from "../dialogs.js";
import { badge, facts, h, heading, redraw } from "../dom.js";
import { choices, field, input, select } from "../fields.js";
import { day, moment } from "../format.js";
import { button } from "../icons.js";
import { watch } from "../live.js";
import { dropNewKey, showNewKey } from "../new-keys.js";

const PAUSE_MS = 5000;
const ROLES = {
  metrics: "Sees metrics and the cluster's state.",
  read: "Also sees links, clicks and domains.",
  write: "Also makes, edits and deletes links.",
  admin: "May do everything.",
};

/** @returns {Promise<{keys: Key[]}>} */
const load = () => read("/keys");

/** @param {Key} key */
const reach = ({ domain }) => (domain ? readableHost(domain) : "All domains");

/** @param {Context} context */
export async function keysView({ me, signal }) {
  /** @type {[{keys: Key[]}, {domains: Domain[]}]} */
  const [first, { domains }] = await Promise.all([load(), read("/domains")]);
  const list = h("ul", { class: "card flush keys", tabindex: -1, "aria-label": "Keys" });
  const live = watch(signal, load, ({ keys }) => redraw(list, keys, () => keys.map(row)), PAUSE_MS);

  /** @param {Key} key */
  const row = (key) => h("li", {},
    h("div", { class: "top" },
      h("bdi", {}, key.name), badge(key.role, key.role === "admin" ? "accent" : ""), key.id === me.id && badge("In use here", "good")),
    h("p", { class: "muted" }, `${key.id} · ${reach(key)}`, h("span", {}, `Added ${day(key.created_at)}`)),
    h("button", { class: "danger", "aria-label": `Revoke ${key.name}`, "data-focus": key.id, click: () => revoke(key, me, live.refresh) },
      "Revoke"));

  live.set(first);
  return [
    heading("Keys", "Give each person and program its own, with the least role that will do.",
      button("Add key", () => add(me, domains, live.refresh), "plus", "primary")),
    live.trouble,
    list,
  ];
}

/** @param {Key} key @param {Key} me @param {() => Promise<void>} refresh */
function revoke(key, me, refresh) {
  const warning = h("p", {},
    "It stops working within a second, for good. The links that it made stay.", key.id === me.id && " You will be signed out.");
  // Two keys can have one name.
  const summary = facts({ Key: key.id, Role: key.role, Domain: reach(key), Added: moment(key.created_at) }, "summary");
  formDialog({ title: `Revoke ${key.name}?`, verb: "Revoke", danger: true }, [warning, summary],
    () => write("DELETE", `/keys/${key.id}`).finally(refresh),
    () => {
      dropNewKey(key.id);
      toast("Key revoked");
    });
}

/** @param {Key} me @param {Domain[]} domains @param {() => Promise<void>} refresh */
function add(me, domains, refresh) {
  /** @param {Key & {key: string}} made */
  const isGone = async (made) => !(await load()).keys.some(({ id }) => id === made.id);
  const create = creator("/keys", isGone);
  formDialog({ title: "Add a key", verb: "Add key" }, [
    field("Name", input("name", { required: true, placeholder: "newsletter" })),
    choices("Role", "role", ROLES, "write"),
    !me.domain && field("Domain", select("domain", [["", "All domains"], ...domains.map(domainOption)])),
  ], ({ name, role, domain }) => create({ name, role, domain: domain || me.domain }).finally(refresh), ({ made }) => showNewKey(made));
}
