// What the console shows is what is stored: after double presses, lost answers and changes made elsewhere.

/** @import { Locator, Page } from "playwright-core" */

import assert from "node:assert/strict";
import {
  answers, button, cluster, confirm, field, inBrowser, newLink, openNew, openTab, refusalBeside, shows, signIn, type, useCluster,
} from "./browser.js";
import { holdRequest, loseAnswer, loseRequest, onNextCall, recordWrites } from "./network.js";

/** The second half of a double click, on whatever is there by now. @param {Page} page @param {Locator} target */
async function secondClick(page, target) {
  const box = await target.boundingBox();
  assert.ok(box);
  await page.mouse.move(box.x + box.width / 2, box.y + box.height / 2);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
}

/** @param {Page} page @param {string} state */
const isShownAs = (page, state) => shows(page, ".named .badge", [state]);

/** How the server answers the key that the page has just shown. @param {Page} page */
async function statusOfNewKey(page) {
  const authorization = `Bearer ${await page.locator(".secret code").innerText()}`;
  return (await fetch(`${cluster.url()}/api/v1/me`, { headers: { authorization } })).status;
}

useCluster({ nodes: 1 });

inBrowser("a double click or a held key acts once, whatever the first half puts under it", async (page) => {
  const link = await openNew(page, {});
  const [writes, dialog] = [recordWrites(page), page.getByRole("dialog")];
  await button(page, "Disable").click();
  await button(page, "Enable").click({ trial: true });
  await secondClick(page, button(page, "Enable"));

  await button(page, "Delete").click();
  await secondClick(page, button(dialog, "Delete"));
  assert.deepEqual(writes, [`PATCH /links/${link.code}`]);
  await confirm(page, "Cancel");
  await isShownAs(page, "Disabled");

  await button(page, "Enable").focus();
  await page.keyboard.down("Enter");
  await button(page, "Disable").click({ trial: true });
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await answers(link.short_url, 302, link.url);
  assert.equal(writes.length, 2);
});

inBrowser("a second press while the first is on its way sends nothing", async (page) => {
  const link = await openNew(page, {});
  const [writes, release] = [recordWrites(page), await holdRequest(page, "PATCH")];
  await button(page, "Disable").press("Space");
  await page.keyboard.press("Space");
  release();
  await isShownAs(page, "Disabled");
  assert.deepEqual(writes, [`PATCH /links/${link.code}`]);
});

inBrowser("an open link page follows the link as it is used up, expires and is deleted", async (page) => {
  const link = await openNew(page, { max_visits: 2 });
  const path = `/links/${link.code}`;
  await page.getByText("0 of 2 used").waitFor();
  for (const visit of [1, 2]) assert.equal((await fetch(link.short_url, { redirect: "manual" })).status, 302, `visit ${visit}`);
  await page.getByText("2 of 2 used").waitFor();
  await isShownAs(page, "Used up");

  await cluster.api("PATCH", path, { max_visits: null, expires_at: new Date(Date.now() + 4000).toISOString() });
  await isShownAs(page, "Expired");
  await cluster.api("DELETE", path);
  await shows(page, ".empty h2", [`“${link.code}” was deleted`]);
  await shows(page, ".notice", []);
});

inBrowser("a link's state goes by the server's clock", async (page) => {
  await page.clock.setFixedTime("2095-01-01T00:00:00Z");
  await openNew(page, { expires_at: "2090-01-01T00:00:00Z" });
  await isShownAs(page, "Live");
});

inBrowser("a page that cannot reach the server says that it may be out of date", async (page) => {
  await openNew(page, {});
  await page.context().setOffline(true);
  await page.getByText("This may be out of date").first().waitFor();
  await page.context().setOffline(false);
  await shows(page, ".notice", []);
});

inBrowser("the list follows its links in place, and offers newer ones", async (page) => {
  await signIn(page, { view: "links?tag=followed" });
  await page.getByText("No links match").waitFor();
  const links = [await newLink({ title: "First", tags: ["followed"] })];
  await shows(page, ".links .title", ["First"]);
  links.push(await newLink({ title: "Second", tags: ["followed"] }));
  await page.reload();
  await shows(page, ".links .title", ["Second", "First"]);
  await cluster.api("DELETE", `/links/${links[0].code}`);
  await cluster.api("PATCH", `/links/${links[1].code}`, { disabled: true });
  await newLink({ title: "Third", tags: ["followed"] });
  await shows(page, ".links .badge", ["Disabled", "Deleted"]);
  await button(page, "Show newer links").click();
  await shows(page, ".links .title", ["Third", "Second"]);
});

inBrowser("the lists of keys and domains follow changes made elsewhere", async (page) => {
  const other = await page.context().newPage();
  await signIn(page, { view: "keys" });
  await signIn(other, { view: "domains" });
  await Promise.all([page.locator(".keys").waitFor(), other.locator(".domain").first().waitFor()]);
  await cluster.api("POST", "/keys", { name: "made elsewhere", role: "read" });
  await cluster.api("POST", "/domains", { host: "elsewhere.example" });
  await button(page, "Revoke made elsewhere").waitFor();
  await button(other, "Edit elsewhere.example").waitFor();
});

inBrowser("after a lost answer, a later Disable disables the link", async (page) => {
  const link = await openNew(page, {});
  await onNextCall(page, "PATCH", async (route) => {
    await route.fetch();
    await cluster.api("PATCH", `/links/${link.code}`, { disabled: false });
    await route.abort();
  });
  await button(page, "Disable").click();
  await page.getByText("The server does not answer").waitFor();
  await isShownAs(page, "Live");
  await button(page, "Disable").click();
  await page.getByText("Link disabled").waitFor();
  assert.equal((await cluster.api("GET", `/links/${link.code}`)).disabled, true);
});

inBrowser("after a lost answer, the same edit of a domain takes effect again", async (page) => {
  await cluster.api("POST", "/domains", { host: "again.example" });
  await signIn(page, { view: "domains" });
  await button(page, "Edit again.example").click();
  await type(page, { "Miss limit": "30" });
  await loseAnswer(page, "PATCH");
  await button(page, "Save").click();
  await page.getByText("The change may have been made").waitFor();
  await cluster.api("PATCH", "/domains/again.example", { miss_limit: 0 });
  await confirm(page, "Save");
  assert.equal((await cluster.api("GET", "/domains/again.example")).miss_limit, 30);
});

inBrowser("a key whose answer was lost is made once, and a later dialog makes another", async (page) => {
  await signIn(page, { view: "keys" });
  const addLosingAnswer = async () => {
    await button(page, "Add key").click();
    await type(page, { Name: "lost" });
    await loseAnswer(page, "POST");
    await page.keyboard.press("Enter");
    await page.getByText("The change may have been made").waitFor();
  };
  /** @returns {Promise<{id: string}[]>} */
  const stored = async () => (await cluster.api("GET", "/keys")).keys.filter((/** @type {{name: string}} */ key) => key.name === "lost");
  await addLosingAnswer();
  await page.keyboard.press("Escape");
  await cluster.api("DELETE", `/keys/${(await stored())[0]?.id}`);

  await addLosingAnswer();
  await button(page.getByRole("dialog"), "Add key").click();
  assert.equal(await statusOfNewKey(page), 200);
  assert.equal((await stored()).length, 1);
});

inBrowser("a key or domain that was removed after its answer was lost is made anew", async (page) => {
  await signIn(page, { view: "domains" });
  await button(page, "Add domain").click();
  await type(page, { Host: "anew.example" });
  await loseAnswer(page, "POST");
  await page.keyboard.press("Enter");
  await page.getByText("The change may have been made").waitFor();
  await cluster.api("DELETE", "/domains/anew.example");
  await confirm(page, "Add domain");
  assert.equal((await cluster.api("GET", "/domains/anew.example")).host, "anew.example");

  await openTab(page, "Keys");
  await button(page, "Add key").click();
  await type(page, { Name: "anew" });
  await onNextCall(page, "POST", async (route) => {
    await cluster.api("DELETE", `/keys/${(await (await route.fetch()).json()).id}`);
    await route.abort();
  });
  await page.keyboard.press("Enter");
  await page.getByText("The change may have been made").waitFor();
  await button(page.getByRole("dialog"), "Add key").click();
  assert.equal(await statusOfNewKey(page), 200);
});

inBrowser("a lost answer is settled by looking at the link", async (page) => {
  const link = await openNew(page, {});
  await loseAnswer(page, "PATCH");
  await button(page, "Disable").click();
  await page.getByText("Link disabled").waitFor();

  await button(page, "Delete").click();
  await loseRequest(page, "DELETE");
  await button(page.getByRole("dialog"), "Delete").click();
  await page.getByText("The server does not answer").waitFor();
  await loseAnswer(page, "DELETE");
  await confirm(page, "Delete");
  await loseAnswer(page, "POST");
  await button(page, "Restore").click();
  await page.getByText("Link restored, but it is disabled").waitFor();
  await answers(link.short_url, 410);
});

inBrowser("an emptied setting of a domain is cleared or refused, and never said to be saved as it was", async (page) => {
  await cluster.api("POST", "/domains", { host: "cleared.example", preset: "counter", miss_limit: 30, schemes: ["tel"] });
  await signIn(page, { view: "domains" });
  await button(page, "Edit cleared.example").click();
  await type(page, { "Miss limit": "", "More schemes": "" });
  await confirm(page, "Save");
  const { miss_limit, schemes } = await cluster.api("GET", "/domains/cleared.example");
  assert.deepEqual([miss_limit, schemes], [0, []]);

  await button(page, "Edit cleared.example").click();
  for (const label of ["Base URL", "Code length", "Stale redirects"]) {
    const text = await field(page, label).inputValue();
    await type(page, { [label]: "" });
    await button(page, "Save").click();
    assert.equal(await refusalBeside(page, label), "This cannot be empty.");
    await type(page, { [label]: text });
  }
  await confirm(page, "Save");
  await shows(page, ".toasts p", ["Nothing was changed"]);
});

inBrowser("a dialog cannot be cancelled or typed in while its request is on its way", async (page) => {
  await signIn(page, { view: "keys" });
  await openTab(page, "Domains");
  const dialog = page.getByRole("dialog");
  await button(page, "Add domain").click();
  await type(page, { Host: "slow.example" });
  const release = await holdRequest(page, "POST");
  await page.keyboard.press("Enter");
  for (const locked of [button(dialog, "Cancel"), button(dialog, "Close"), field(page, "Host")]) assert.ok(await locked.isDisabled());
  await dialog.getByText("can no longer be cancelled").waitFor();
  for (const key of ["Escape", "Escape"]) await page.keyboard.press(key);
  await page.goBack();
  await shows(page, "h1", ["Keys"]);
  assert.ok(await dialog.isVisible());
  release();
  await page.getByText("Domain added").waitFor();
  await dialog.waitFor({ state: "detached" });
});

inBrowser("the dialogs that delete, purge and revoke show what will be lost", async (page) => {
  const link = await openNew(page, { url: "https://example.com/report", title: "Annual report", tags: ["print"], clicks: 1234 });
  const dialog = page.getByRole("dialog");
  for (const verb of ["Delete", "Purge"]) {
    await button(page, verb).click();
    const text = await dialog.innerText();
    for (const part of [link.url, "Annual report", "print", "1,234"]) assert.ok(text.includes(part), `${verb} lacks ${part}`);
    await confirm(page, verb);
  }
  const { id } = await cluster.api("POST", "/keys", { name: "shown", role: "write" });
  await openTab(page, "Keys");
  await button(page, "Revoke shown").click();
  await dialog.getByText(id, { exact: true }).waitFor();
});

inBrowser("a tab follows a sign-out in another tab", async (page) => {
  await page.goto(`${cluster.url()}/-/console#/keys`);
  await type(page, { "API key": cluster.key });
  await page.getByLabel("Stay signed in").check();
  await button(page, "Sign in").click();
  await shows(page, "h1", ["Keys"]);
  const other = await page.context().newPage();
  await other.goto(page.url());
  await button(other, "Sign out").click();
  await shows(page, "h1", ["Sign in"]);
  await shows(page, ".notice", []);
});
