// Adding, editing and removing a domain, and releasing a host that an import recorded.

/** @import { Domain, Key } from "../types.d.ts" */

import { domainName, readableHost } from "../addresses.js";
import { creator, isCause, isUnsure, read, search, write } from "../api.js";
import { formDialog, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { editDialog } from "../editor.js";
import { changes } from "../fields.js";
import { addFields, domainSettings, editFields, hasNeverHadLink, takeoverWarning } from "./domain-fields.js";

/**
 * What these dialogs need of the page behind them.
 * @typedef {object} Page
 * @property {Key} me
 * @property {Domain[]} domains
 * @property {() => Promise<void>} refresh
 * @property {(answer: Domain) => void} report Says what a change has taken from the default domain.
 */

/** @param {string} host */
const domainPath = (host) => `/domains/${encodeURIComponent(host)}`;

/** What is gone already, as it is after an attempt whose answer was lost, needs no removing. @param {unknown} error */
function unlessGone(error) {
  if (!isCause(error, "not_found")) throw error;
}

/** @param {Page} page */
export function add({ domains, refresh, report }) {
  /** @param {Domain} made */
  const isGone = async (made) => !(await read(domainPath(made.host)).catch(unlessGone));
  const create = creator("/domains", isGone);
  formDialog({ title: "Add a domain", verb: "Add domain" }, addFields(takeoverWarning(domains)),
    (values) => create(changes(domainSettings({}), domainSettings(values))).finally(refresh),
    ({ made }) => {
      toast("Domain added");
      report(made);
    });
}

/** @param {Domain} domain @param {Page} page */
export function edit(domain, { me, domains, refresh, report }) {
  /** A save whose answer was lost may have given the domain this host. @type {unknown} */
  let otherHost;
  editDialog({
    title: `Edit ${domainName(domain)}`,
    noun: "Domain",
    stored: domain,
    // The dialog keeps the fields that it opened with, even if a first link is made meanwhile.
    fields: (stored) => editFields({ ...stored, usage: domain.usage }, !me.domain, takeoverWarning(domains)),
    settings: (values) => ({ ...domainSettings(values), miss_limit: Number(values.miss_limit) }),
    refresh,
    /** @returns {Promise<Domain>} */
    load: () => read(domainPath(domain.host)).catch((error) => {
      unlessGone(error);
      if (typeof otherHost === "string") return read(domainPath(otherHost));
      throw new Error("Someone has removed this domain meanwhile, or given it another host.", { cause: error });
    }),
    async save(patch, current) {
      /** @type {Domain} */
      const saved = await write("PATCH", domainPath(current.host), patch).catch((error) => {
        if (isUnsure(error)) otherHost = patch.host ?? otherHost;
        throw error;
      });
      report(saved);
      return saved;
    },
  });
}

/** @param {Domain} domain @param {Key[]} keys @param {Page} page */
export function remove(domain, keys, { refresh }) {
  const tied = keys.filter((key) => key.domain === domain.host).map(({ name }) => name);
  formDialog({ title: `Remove ${domainName(domain)}?`, verb: "Remove", danger: true }, [
    h("p", {}, "It has never had a link. Its settings are lost, and its hosts can be added again."),
    tied.length > 0 && h("p", { class: "caution" }, `The keys that are tied to it are revoked: ${tied.join(", ")}.`),
  ], () => write("DELETE", domainPath(domain.host)).catch(unlessGone).finally(refresh), () => toast("Domain removed"));
}

/** @param {Domain} domain @param {string} host @param {Page} page */
export function release(domain, host, { refresh }) {
  const force = !hasNeverHadLink(domain);
  const path = `${domainPath(domain.host)}/imported-hosts/${encodeURIComponent(host)}${search({ force })}`;
  formDialog({ title: `Release ${readableHost(host)}?`, verb: "Release", danger: true }, [
    h("p", {}, `An import recorded this host for ${domainName(domain)}. Once it is released, another domain can take it.`),
    force && h("p", { class: "caution" }, "Links that were handed out under this host may stop opening, or lead to other pages."),
  ], () => write("DELETE", path).catch(unlessGone).finally(refresh), () => toast("Host released"));
}
