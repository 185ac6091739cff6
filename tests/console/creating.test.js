// Links that existed already, and one-time links from the console's side and the visitor's.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import {
  answers, button, cluster, confirm, field, inBrowser, newLink, openNew, openTab, refusalBeside, shows, signIn, type, useCluster,
} from "./browser.js";
import { loseAnswer } from "./network.js";

const ASKS_FIRST = "Visitors press a button first";

/** Shortens a URL, and gives the short URL that is shown. @param {Page} page @param {Record<string, string>} texts */
async function shorten(page, texts) {
  if (Object.keys(texts).length > 1) await page.getByText("More options").click();
  await type(page, texts);
  await Promise.all([page.waitForResponse((answer) => answer.request().method() === "POST"), button(page, "Shorten").click()]);
  return `http://${await page.locator(".result .short").innerText()}`;
}

useCluster({ nodes: 1 });

inBrowser("a link that existed already is said to, and a separate one is offered", async (page) => {
  const url = "https://example.com/known";
  await signIn(page);
  const first = await shorten(page, { "Long URL": url });
  await shows(page, ".existing", []);
  assert.equal(await shorten(page, { "Long URL": url }), first);
  await page.getByText("This link existed already").waitFor();
  await button(page, "Make a separate link").click();
  await shows(page, ".existing", []);
  const separate = `http://${await page.locator(".result .short").innerText()}`;

  const labelled = await shorten(page, { "Long URL": url, Tags: "Spring" });
  await shows(page, ".existing", []);
  assert.equal(new Set([first, separate, labelled]).size, 3);
  await type(page, { "Filter by tag": "sPRING" });
  await shows(page, ".links .short", [labelled.replace("http://", "")]);

  await newLink({ url, code: "known" });
  await shorten(page, { "Long URL": url, "Custom code": "known" });
  await page.getByText("This link existed already").waitFor();
  assert.equal(await button(page, "Make a separate link").count(), 0);
});

inBrowser("a retry after a lost answer says whether the link existed before the first attempt", async (page) => {
  await signIn(page);
  for (const notes of [0, 1]) {
    await type(page, { "Long URL": "https://example.com/retried" });
    await loseAnswer(page, "POST");
    await button(page, "Shorten").click();
    await page.getByText("sending it again is safe").waitFor();
    await shorten(page, { "Long URL": "https://example.com/retried" });
    assert.equal(await page.getByText("existed already").count(), notes);
  }
});

inBrowser("a retry does not pass off a link that was deleted meanwhile as a new one", async (page) => {
  await signIn(page);
  await type(page, { "Long URL": "https://example.com/withdrawn" });
  await loseAnswer(page, "POST");
  await button(page, "Shorten").click();
  await page.getByText("sending it again is safe").waitFor();
  await cluster.api("DELETE", `/links/${(await cluster.api("GET", "/links?q=withdrawn")).links[0].code}`);
  await button(page, "Shorten").click();
  await shows(page, ".result .badge", ["Deleted"]);
  await button(page, "Make a separate link").click();
  await shows(page, ".result .badge", []);
  assert.equal((await cluster.api("GET", "/links?q=withdrawn")).links.length, 1);
});

inBrowser("a loop, an expiry in the past and another spelling of a code are refused beside their fields", async (page) => {
  await newLink({ code: "love❤" });
  await newLink({ code: "ping", url: `${cluster.url()}/pong` });
  await signIn(page);
  await page.getByText("More options").click();
  /** @type {[Record<string, string>, string, RegExp][]} */
  const cases = [
    [{ "Long URL": `${cluster.url()}/ping`, "Custom code": "pong" }, "Long URL", /loop|itself|back/],
    [{ "Long URL": "https://example.com/other", "Custom code": "love❤️" }, "Custom code", /love❤/],
    [{ "Custom code": "", Expires: "2020-01-01T12:00" }, "Expires", /Jan 1, 2020, 12:00.PM, is in the past/],
  ];
  for (const [texts, label, expected] of cases) {
    await type(page, texts);
    await button(page, "Shorten").click();
    const refusal = await refusalBeside(page, label);
    assert.match(refusal, expected);
    assert.doesNotMatch(refusal, /_|\/api|`|import/);
    if (label !== "Custom code") continue;
    await page.getByRole("link", { name: "See that link" }).click();
    await shows(page, "h1", [`${cluster.url().replace("http://", "")}/love❤`]);
    await page.goBack();
  }
});

inBrowser("a visit limit makes visitors press a button, unless the user chooses otherwise", async (page) => {
  await signIn(page);
  await page.getByText("More options").click();
  await type(page, { "Long URL": "https://example.com/invite", "Custom code": "invite", "Visit limit": "1" });
  assert.ok(await field(page, ASKS_FIRST).isChecked());
  await button(page, "Shorten").click();
  await page.getByRole("link", { name: "Details" }).click();
  await page.getByText("Press a button first").waitFor();

  /** @param {() => Promise<unknown>} steps @param {[number | undefined, boolean | undefined]} expected */
  const edit = async (steps, expected) => {
    await button(page, "Edit").click();
    await steps();
    await confirm(page, "Save");
    const link = await cluster.api("GET", "/links/invite");
    assert.deepEqual([link.max_visits, link.confirm], expected);
  };
  await edit(() => field(page, ASKS_FIRST).uncheck(), [1, false]);
  await edit(() => type(page, { "Visit limit": "2" }), [2, false]);
  await edit(() => type(page, { "Visit limit": "" }), [undefined, undefined]);
  await edit(() => field(page, ASKS_FIRST).check(), [undefined, true]);
  await edit(() => type(page, { "Visit limit": "3" }), [3, true]);
  await cluster.api("PATCH", "/links/invite", { confirm: true });
  await edit(() => type(page, { "Visit limit": "" }), [undefined, undefined]);
});

inBrowser("nothing in the console opens a link that has a visit limit", async (page) => {
  /** @type {string[]} */
  const requested = [];
  page.context().on("request", (request) => requested.push(request.url()));
  const link = await openNew(page, { code: "single", max_visits: 1, confirm: false });
  const anchors = page.locator(`a[href="${link.short_url}"]`);
  assert.equal(await anchors.count(), 0);
  await button(page, "Copy").click();
  await button(page, "QR code").click();
  await page.locator("dialog img").waitFor();
  await confirm(page, "Close");
  await openTab(page, "Links");
  await page.getByText("More options").click();
  await type(page, { "Long URL": link.url, "Custom code": "single", "Visit limit": "1" });
  await field(page, ASKS_FIRST).uncheck();
  await button(page, "Shorten").click();
  await page.locator(".result img").waitFor();
  assert.equal(await anchors.count(), 0);
  assert.ok(!requested.includes(link.short_url));
  assert.equal((await cluster.api("GET", "/links/single")).visits, 0);
});

inBrowser("a visitor uses a one-time link only by pressing its button", async (page) => {
  const site = createServer((request, response) => response.end(`Welcome, by ${request.method}`)).listen(0, "127.0.0.1");
  try {
    await once(site, "listening");
    const url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}/welcome`;
    const link = await newLink({ url, max_visits: 1 });
    const visits = async () => (await cluster.api("GET", `/links/${link.code}`)).visits;
    assert.equal((await page.goto(link.short_url))?.status(), 200);
    await page.reload();
    await page.getByRole("button").waitFor();
    assert.ok(!(await page.content()).includes("/welcome"));
    assert.equal(await visits(), 0);

    await page.getByRole("button").click();
    await page.waitForURL(url);
    await page.getByText("Welcome, by GET").waitFor();
    assert.equal(await visits(), 1);

    await answers(link.short_url, 410);
    assert.equal((await page.goto(link.short_url))?.status(), 410);
    assert.match(await page.locator("body").innerText(), /used up/i);
    assert.equal(await page.getByRole("button").count(), 0);
  } finally {
    site.close().closeAllConnections();
  }
});
