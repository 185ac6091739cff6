// Headless Chromium, and tests that each get a fresh tab on the file's own cluster.
//
// Besides its own checks, every test fails on a script error, a breach of the Content Security
// Policy, a request to another host, or a key in a URL.

/** @import { Browser, Locator, Page } from "playwright-core" */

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

/**
 * Starts the browser and the file's cluster before its first test, and stops them after its last.
 * @param {{nodes: number, shards?: number}} size
 */
export function useCluster({ nodes, shards }) {
  before(async () => {
    const executablePath = process.env.CHROMIUM ?? onPath;
    assert.ok(executablePath, "chromium is not on PATH; install it, or name it in CHROMIUM");
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    await cluster.up(nodes, shards);
  });

  after(async () => {
    await browser?.close();
    await cluster.down();
  });
}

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

/** @param {Page | Locator} within @param {string} name */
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

/** @param {object} [fields] */
export const newLink = (fields) => cluster.api("POST", "/links", { url: "https://example.com/", dedupe: false, ...fields });

/** Makes a link, and opens its page. @param {Page} page @param {object} fields */
export async function openNew(page, fields) {
  const link = await newLink(fields);
  await signIn(page, { view: `link?${new URLSearchParams({ code: link.code, domain: link.domain })}` });
  await button(page, "Edit").waitFor();
  return link;
}

/** Waits until a short URL answers so. @param {string} shortUrl @param {number} status @param {string | null} [location] */
export const answers = (shortUrl, status, location = null) =>
  eventually(async () => {
    const response = await fetch(shortUrl, { method: "HEAD", redirect: "manual" });
    assert.deepEqual([response.status, response.headers.get("location")], [status, location]);
  });

/** @param {Page} page @param {string} label */
export const field = (page, label) => page.getByLabel(label, { exact: true });

/** @param {Page} page @param {Record<string, string>} texts By label. */
export async function type(page, texts) {
  for (const [label, text] of Object.entries(texts)) await field(page, label).fill(text);
}

/** @param {Page} page @param {string} title */
export async function openTab(page, title) {
  await page.getByLabel("Sections").getByText(title).click();
  await shows(page, "h1", [title]);
}

/** Presses the button of the open dialog, and waits until that has closed. @param {Page} page @param {string} verb */
export async function confirm(page, verb) {
  await button(page.getByRole("dialog"), verb).click();
  await page.locator("dialog").waitFor({ state: "detached" });
}

/** Waits until an element has the focus. @param {Locator} element */
export const hasFocus = (element) => element.and(element.page().locator(":focus")).waitFor();

/** Waits until all of an element is on the screen, and nothing lies over it. @param {Locator} element */
export const isInView = (element) =>
  eventually(async () => assert.ok(await element.evaluate((own) => {
    const { top, bottom, left, right } = own.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => own.contains(document.elementFromPoint((left + right) / 2, y)));
  }), `${element} is out of view`));
