// Headless Chromium, and tests that each get a fresh tab on the file's own cluster.
//
// Besides its own checks, every test fails on a script error, a breach of the Content Security
// Policy, a request to another host, or a key in a URL.

/** @import { Browser, Page } from "playwright-core" */

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { Cluster, eventually, PATIENCE_MS } from "./cluster.js";

const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);
/** Headless Chromium's own User-Agent would count as a bot. */
const USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

export const cluster = new Cluster();
/** @type {Browser | undefined} */
let browser;

before(async () => {
  const executablePath = process.env.CHROMIUM ?? onPath;
  assert.ok(executablePath, "chromium is not on PATH; install it, or name it in CHROMIUM");
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  await cluster.up();
});

after(async () => {
  await browser?.close();
  await cluster.down();
});

/** @param {string} name @param {(page: Page) => Promise<void>} steps */
export function inBrowser(name, steps) {
  test(name, async (t) => {
    assert.ok(browser);
    const context = await browser.newContext({
      userAgent: USER_AGENT, locale: "en-US", timezoneId: "Asia/Kolkata", permissions: ["clipboard-read", "clipboard-write"],
    });
    t.after(() => context.close());
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => {
      const url = request.url();
      if (!/^(blob:)?http:\/\/127\.0\.0\.1:/.test(url) || url.includes(cluster.key)) faults.push(`a request for ${url}`);
    });
    await steps(page);
    assert.deepEqual(faults, []);
    assert.ok(!page.url().includes(cluster.key));
  });
}

/** @param {Page} page @param {{view?: string, key?: string, node?: number}} [where] */
export async function signIn(page, { view = "", key = cluster.key, node = 1 } = {}) {
  await page.goto(`${cluster.url(node)}/-/console#/${view}`);
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
  await button(page, "Sign out").waitFor();
}

/** @param {Page | import("playwright-core").Locator} within @param {string} name */
export const button = (within, name) => within.getByRole("button", { name, exact: true });

/**
 * Waits until the elements that `selector` finds have just these texts.
 * @param {Page} page @param {string} selector @param {string[]} texts
 */
export const shows = (page, selector, texts) =>
  eventually(async () => assert.deepEqual(await page.locator(selector).allTextContents(), texts));

/** The refusal that a field is described by, once it has one. @param {Page} page @param {string} label */
export async function refusalBeside(page, label) {
  const control = page.getByLabel(label, { exact: true }).and(page.locator("[aria-invalid]:focus"));
  const [id] = String(await control.getAttribute("aria-describedby")).split(" ");
  return page.locator(`#${id}`).innerText();
}
