// Making, finding and changing links in the console.

import assert from "node:assert/strict";
import { answers, button, cluster, inBrowser, openNew, refusalBeside, shows, signIn, useCluster } from "./browser.js";

useCluster({ nodes: 3 });

inBrowser("a link is shortened, copied, followed and edited, and its click is charted", async (page) => {
  const destination = `${cluster.url(2)}/robots.txt`;
  await signIn(page);
  await page.getByText("No links yet").waitFor();
  await page.getByLabel("Long URL").fill(destination);
  await page.keyboard.press("Enter");
  await button(page, "Copy").waitFor();
  await page.keyboard.press("Enter");
  await page.getByText("Copied").waitFor();
  const shortUrl = await page.evaluate(() => navigator.clipboard.readText());
  await answers(shortUrl, 302, destination);
  await page.waitForFunction(() => document.querySelector(".qr")?.querySelector("img")?.naturalWidth);
  await shows(page, ".links .short", [shortUrl.replace("http://", "")]);

  const [visit] = await Promise.all([page.waitForEvent("popup"), page.locator(".result .short a").click()]);
  await visit.waitForURL(destination);
  await visit.close();

  await page.getByRole("link", { name: "Details" }).click();
  await shows(page, ".tiles > :first-child dd", ["1"]);
  await shows(page, ".ranks .name", ["(direct)", "desktop"]);
  assert.match(String(await page.locator(".columns [role]").getAttribute("aria-label")), /: 1 click$/);

  await button(page, "Edit").click();
  await page.getByLabel("Destination", { exact: true }).fill("https://example.com/moved");
  await button(page, "Save").click();
  await shows(page, ".wide dd", ["https://example.com/moved"]);
  await answers(shortUrl, 302, "https://example.com/moved");
});

inBrowser("titles, tags, URLs and referrers made of HTML stay text", async (page) => {
  const title = "<img src=x onerror=alert(1)><b>Sale</b>";
  const link = await openNew(page, { url: "https://example.com/#&lt;b&gt;", code: "a/é", title, tags: ["<i>tag</i>"] });
  await fetch(link.short_url, { redirect: "manual", headers: { referer: "https://a&amp;b.example/" } });
  await shows(page, ".heading bdi", [title]);
  await shows(page, ".wide dd", [link.url]);
  await shows(page, ".tiles > :first-child dd", ["1"]);
  const { referrers } = await cluster.api("GET", `/links/${encodeURIComponent(link.code)}/stats`);
  await shows(page, ".pair > :first-child .name", Object.keys(referrers));

  await page.getByRole("link", { name: "<i>tag</i>" }).click();
  await shows(page, ".links .title", [title]);
  assert.equal(await page.locator("main :is(img, b, i)").count(), 0);

  // Even a slip in the console's own code could not turn text into markup.
  page.removeAllListeners("console");
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
});

inBrowser("a refusal appears beside its field, and what was typed stays", async (page) => {
  await cluster.api("POST", "/links", { url: "https://example.com/first", code: "taken" });
  await signIn(page);
  await page.getByLabel("Long URL").fill("example.com/page");
  await button(page, "Shorten").click();
  assert.match(await refusalBeside(page, "Long URL"), /https:\/\//);

  await page.getByLabel("Long URL").fill("https://example.com/page");
  await page.getByText("More options").click();
  await page.getByLabel("Custom code").fill("taken");
  await page.getByText("More options").click();
  await button(page, "Shorten").click();
  assert.match(await refusalBeside(page, "Custom code"), /taken/);
  assert.equal(await page.getByLabel("Long URL").inputValue(), "https://example.com/page");
});

inBrowser("every option reaches the link, with times in the browser's zone", async (page) => {
  await signIn(page);
  await page.getByText("More options").click();
  const typed = {
    "Long URL": "https://example.com/all", "Custom code": "all", Title: "All", Tags: "a, b,",
    Starts: "2090-01-01T12:00", Expires: "2091-01-01T12:00", "Visit limit": "5",
  };
  for (const [label, text] of Object.entries(typed)) await page.getByLabel(label, { exact: true }).fill(text);
  await page.getByLabel("Redirect").selectOption("307");
  await page.getByLabel("Pass the visitor's query on").check();
  await button(page, "Shorten").click();
  await page.getByText("Scheduled").waitFor();
  const link = await cluster.api("GET", "/links/all");
  assert.deepEqual(
    [link.title, link.tags, Date.parse(link.starts_at), Date.parse(link.expires_at), link.max_visits, link.redirect_status],
    ["All", ["a", "b"], Date.parse("2090-01-01T06:30Z"), Date.parse("2091-01-01T06:30Z"), 5, 307]);
  assert.equal(link.forward_query, true);
});

inBrowser("a create whose answer was lost makes one link when it is sent again", async (page) => {
  await signIn(page);
  await page.route("**/api/v1/links", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await page.getByLabel("Long URL").fill("https://example.com/once");
  await page.getByText("More options").click();
  await page.getByLabel("Tags", { exact: true }).fill("once");
  await button(page, "Shorten").click();
  await page.getByText("sending it again is safe").waitFor();
  await button(page, "Shorten").click();
  await button(page, "Copy").waitFor();
  assert.equal((await cluster.api("GET", "/links?tag=once")).links.length, 1);
});

inBrowser("an edit leaves the fields that were not touched exactly as they were", async (page) => {
  const link = await openNew(page, { tags: ["one, not two"], expires_at: "2090-01-01T00:00:59Z", max_visits: 3 });
  await button(page, "Edit").click();
  await page.getByLabel("Title").fill("New");
  await page.getByLabel("Visit limit").fill("");
  await button(page, "Save").click();
  await shows(page, ".heading bdi", ["New"]);
  const { tags, expires_at, max_visits } = await cluster.api("GET", `/links/${link.code}`);
  assert.deepEqual([tags, expires_at, max_visits], [link.tags, link.expires_at, undefined]);
});

inBrowser("an edit does not overwrite someone else's", async (page) => {
  const { code } = await openNew(page, {});
  await button(page, "Edit").click();
  await cluster.api("PATCH", `/links/${code}`, { title: "Theirs" });
  await page.getByLabel("Title").fill("Mine");
  await button(page, "Save").click();
  await page.getByText("Someone has changed this link").waitFor();
  await shows(page, ".heading bdi", ["Theirs"]);
});

inBrowser("a shared link's destination changes only once that is confirmed", async (page) => {
  const shared = { url: "https://example.com/shared", dedupe: true };
  await cluster.api("POST", "/links", shared);
  await openNew(page, shared);
  await button(page, "Edit").click();
  await page.getByLabel("Destination", { exact: true }).fill("https://example.com/other");
  await button(page, "Save").click();
  assert.match(await refusalBeside(page, "Destination"), /printed/);
  await page.getByLabel("Change the destination").check();
  await button(page, "Save").click();
  await shows(page, ".wide dd", ["https://example.com/other"]);
});

inBrowser("a link that has changed since it was shown is not deleted, restored or purged", async (page) => {
  const link = await openNew(page, {});
  const [path, dialog] = [`/links/${link.code}`, page.getByRole("dialog")];
  /** @param {string} verb */
  const isRefused = async (verb) => {
    await button(dialog, verb).click();
    await dialog.getByText("Someone has changed this link").waitFor();
    await page.keyboard.press("Escape");
  };
  await button(page, "Delete").click();
  await cluster.api("PATCH", path, { title: "In use again" });
  await isRefused("Delete");

  await cluster.api("DELETE", path);
  await page.reload();
  await button(page, "Purge").click();
  await cluster.api("POST", `${path}/undelete`);
  await isRefused("Purge");
  assert.equal((await cluster.api("GET", path)).title, "In use again");

  await cluster.api("DELETE", path);
  await page.reload();
  await button(page, "Restore").waitFor();
  await cluster.api("POST", `${path}/undelete`);
  await cluster.api("DELETE", path);
  await button(page, "Restore").click();
  await page.getByText("Someone has changed this link").waitFor();
  await answers(link.short_url, 410);
});

inBrowser("a link is disabled, deleted after a confirmation, restored and purged", async (page) => {
  const link = await openNew(page, {});
  const dialog = page.getByRole("dialog");
  await button(page, "Disable").click();
  await answers(link.short_url, 410);
  await button(page, "Enable").click();
  await shows(page, ".named .badge", ["Live"]);

  await button(page, "Delete").click();
  await page.keyboard.press("Enter");
  await dialog.waitFor({ state: "detached" });
  assert.equal((await cluster.api("GET", `/links/${link.code}`)).url, link.url);

  const remove = async () => {
    await button(page, "Delete").click();
    await button(dialog, "Delete").click();
    await answers(link.short_url, 410);
  };
  await remove();
  await button(page, "Restore").click();
  await answers(link.short_url, 302, link.url);
  await remove();
  await button(page, "Purge").click();
  await button(dialog, "Purge").click();
  await shows(page, ".empty h2", [`“${link.code}” was purged`]);
  assert.equal(await button(page, "Restore").count(), 0);
});

inBrowser("the list is searched, filtered and paged, and Back returns to the same page", async (page) => {
  await cluster.api("POST", "/domains", { host: "paged.example", preset: "counter" });
  const titles = Array.from({ length: 30 }, (_, index) => `Issue ${index + 10}`);
  const links = titles.map((title, index) => ({
    url: `https://example.com/${index}`, domain: "paged.example", title, tags: index < 2 ? ["newest"] : [],
    created_at: new Date(Date.UTC(2026, 0, 31 - index)).toISOString(),
  }));
  await cluster.api("POST", "/links/batch", { links });
  await signIn(page);
  await page.getByLabel("Filter by domain").selectOption("paged.example");
  await shows(page, ".links .title", titles.slice(0, 25));
  await button(page, "Older").click();
  await shows(page, ".links .title", titles.slice(25));
  await page.locator(".links .short").first().click();
  await button(page, "Edit").waitFor();
  await page.goBack();
  await shows(page, ".links .title", titles.slice(25));

  await page.getByLabel("Search").fill("ISSUE 3");
  await shows(page, ".links .title", titles.slice(20));
  await page.getByLabel("Filter by tag").fill("newest");
  await page.getByText("No links match").waitFor();
  await page.getByLabel("Search").fill("");
  await shows(page, ".links .title", titles.slice(0, 2));
});

inBrowser("no view is wider than a phone, whatever the length of its texts", async (page) => {
  await page.setViewportSize({ width: 360, height: 740 });
  const long = "x".repeat(128);
  await cluster.api("POST", "/keys", { name: long, role: "read" });
  await openNew(page, { url: `https://example.com/${long}`, code: long, title: long, tags: [long] });
  for (const tab of ["", "Links", "Domains", "Keys", "Cluster"]) {
    if (tab) await page.getByLabel("Sections").getByText(tab).click();
    if (tab) await shows(page, "h1", [tab]);
    await page.locator(".loading").waitFor({ state: "detached" });
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 360, tab);
  }
});
