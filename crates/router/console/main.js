// The console's frame: who is signed in, and which view the address names.

/** @import { Child, Context, Key } from "./types.d.ts" */
/** @import { Icon } from "./icons.js" */

import { forgetKey, may, read, storedKey } from "./api.js";
import { closeDialogs, toasts } from "./dialogs.js";
import { badge, fill, h } from "./dom.js";
import { focusHeading } from "./focus.js";
import { button, icon } from "./icons.js";
import { forgetList, lastList } from "./last-list.js";
import { newKeys } from "./new-keys.js";
import { ignoreRepeatedPresses } from "./presses.js";
import { empty, failed, loading } from "./states.js";
import { clusterView } from "./views/cluster.js";
import { domainsView } from "./views/domains.js";
import { keysView } from "./views/keys.js";
import { linkView } from "./views/link.js";
import { linksView } from "./views/links.js";
import { brand, signInView } from "./views/sign-in.js";

/** @typedef {(context: Context) => Promise<Child>} View */

/**
 * Each tab, with its views by path; it opens the first.
 * @type {{title: string, icon: Icon, views: Record<string, View>, allows: (me: Key) => boolean}[]}
 */
const TABS = [
  { title: "Links", icon: "link", views: { links: linksView, link: linkView }, allows: (me) => may(me, "read") },
  { title: "Domains", icon: "domain", views: { domains: domainsView }, allows: (me) => may(me, "admin") },
  { title: "Keys", icon: "key", views: { keys: keysView }, allows: (me) => may(me, "admin") },
  { title: "Cluster", icon: "cluster", views: { cluster: clusterView }, allows: (me) => !me.domain },
];

const bar = h("header", { class: "bar" });
const main = h("main", { tabindex: -1 });
/** @type {Key | undefined} */
let me;
/** The secret that `me` describes. @type {string | null} */
let signedInWith = null;
let visit = new AbortController();

/** Ends the current view's polling, and drops whatever it is still loading. */
function leave() {
  visit.abort();
  visit = new AbortController();
  return visit.signal;
}

/** @param {string} [why] */
function signOut(why) {
  leave();
  closeDialogs({ evenBusy: true });
  forgetKey();
  forgetList();
  [me, signedInWith] = [undefined, null];
  document.title = "Sign in · Linkraft";
  fill(bar);
  fill(main, signInView(navigate, why));
  main.querySelector("input")?.focus();
}

/** Only this way out hides new keys. Someone who is signed out by revoking their own key still needs its successor. */
function signOutByChoice() {
  fill(newKeys);
  signOut();
}

/** @param {Key} key @param {typeof TABS} tabs @param {string} path */
function showBar(key, tabs, path) {
  const links = tabs.map((tab) => {
    const [first] = Object.keys(tab.views);
    const href = first === "links" && path !== first ? lastList().address : `#/${first}`;
    return h("a", { href, "aria-current": Object.hasOwn(tab.views, path) && "page" }, icon(tab.icon), tab.title);
  });
  fill(bar, h("div", {},
    brand(),
    h("nav", { "aria-label": "Sections" }, links),
    h("div", { class: "who" },
      h("span", { class: "clip muted", title: key.name }, key.name), key.name !== key.role && badge(key.role),
      button("Sign out", signOutByChoice, undefined, "quiet"))));
}

async function render() {
  if (!storedKey()) return signOut();
  const signal = leave();
  const { pathname, searchParams } = new URL(`console:/${location.hash.replace(/^#\/*/, "")}`);
  try {
    const secret = storedKey();
    /** @type {Key} */
    const key = me && secret === signedInWith ? me : await read("/me");
    if (signal.aborted) return;
    [me, signedInWith] = [key, secret];
    const tabs = TABS.filter((tab) => tab.allows(key));
    const path = pathname.slice(1) || (Object.keys(tabs[0]?.views ?? {})[0] ?? "");
    const tab = tabs.find(({ views }) => Object.hasOwn(views, path));
    showBar(key, tabs, path);
    document.title = tab ? `${tab.title} · Linkraft` : "Linkraft";
    const content = await tab?.views[path]?.({ me: key, query: searchParams, signal });
    if (signal.aborted) return;
    fill(main, content ?? empty("search", "Nothing here", "There is no such page, or this key may not see it."));
  } catch (error) {
    if (signal.aborted) return;
    fill(main, failed(error, navigate));
  }
  if (!newKeys.contains(document.activeElement)) focusHeading(main);
}

function navigate() {
  closeDialogs({ evenBusy: false });
  fill(main, loading());
  return render();
}

fill(document.body, bar, newKeys, main, toasts);
toasts.showPopover();
ignoreRepeatedPresses();
addEventListener("hashchange", navigate);
// Tabs share a key that is stored beyond one tab, so another may have signed in or out.
addEventListener("storage", () => storedKey() !== signedInWith && navigate());
addEventListener("key-refused", () => signOut("That key no longer works. It may have been revoked."));
navigate();
