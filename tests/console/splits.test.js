// Splitting shards from the cluster view, and that view with many shards.

import assert from "node:assert/strict";
import { button, cluster, confirm, field, inBrowser, shows, signIn, useCluster } from "./browser.js";
import { eventually } from "./cluster.js";

useCluster({ nodes: 1, shards: 32 });

/** @param {import("playwright-core").Page} page @param {number} id */
const headOf = (page, id) => page.locator("tbody th", { hasText: new RegExp(`^Shard ${id} `) });

inBrowser("an admin splits a shard, and beyond 32 shards the grid offers the rest", async (page) => {
  const links = Array.from({ length: 500 }, (_, n) => ({ url: `https://example.com/${n}` }));
  await cluster.api("POST", "/links/batch", { links });
  await signIn(page, { view: "cluster" });
  await eventually(async () => assert.match(await headOf(page, 7).innerText(), /3\.1% of codes\s+\d+ links?\s*[\d.]+ k?B/));
  await shows(page, "main button", ["Split a shard"]);

  await button(page, "Split a shard").click();
  await field(page, "Shard").selectOption("7");
  await confirm(page, "Split");
  await page.getByText("Shard 32 was split from shard 7").waitFor();
  await shows(page, ".heading .badge", ["Settled"]);
  assert.equal(await page.locator("tbody tr").count(), 33);

  await button(page, "Show all 33").click();
  for (const id of [7, 32]) await headOf(page, id).getByText("1.6% of codes").waitFor();
  assert.equal(await page.locator("tbody tr").count(), 34);
  await page.locator(".tiles").getByText("500", { exact: true }).waitFor();
});

// A small shard splits too quickly to be watched, so the server's answers are changed on their way.
inBrowser("a split shows while it waits and copies, even on the smallest shard, and when it is cancelled", async (page) => {
  /** @type {object | undefined} */
  let split;
  await page.route("**/api/v1/cluster", async (route) => {
    const json = await cluster.api("GET", "/cluster");
    Object.assign(json.shards[3], { bytes: 0, split });
    await route.fulfill({ json });
  });
  await signIn(page, { view: "cluster" });
  await shows(page, ".heading .badge", ["Settled"]);

  split = { new_shard: null, percent: 0, waiting_for: "room on node 1" };
  await headOf(page, 3).getByText("Split waiting for room on node 1").waitFor();
  split = { new_shard: 40, percent: 60 };
  await headOf(page, 3).getByText("Splitting, 60% copied").waitFor();
  await shows(page, ".heading .badge", ["Splitting"]);
  split = undefined;
  await page.getByText("The split of shard 3 was cancelled").waitFor();
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
