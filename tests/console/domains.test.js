// Putting a domain right, and the hosts that each domain answers for.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { answers, button, cluster, confirm, field, inBrowser, newLink, refusalBeside, shows, signIn, type, useCluster } from "./browser.js";
import { loseAnswer } from "./network.js";

/** @param {Page} page @param {string} host */
const card = (page, host) => page.locator(".domain", { has: button(page, `Edit ${host}`) });

useCluster({ nodes: 1 });

inBrowser("a domain that has never had a link changes in every setting", async (page) => {
  await cluster.api("POST", "/domains", { host: "tpyo.example", aliases: ["wrong.example"] });
  await signIn(page, { view: "domains" });
  await button(page, "Edit tpyo.example").click();
  await type(page, { Host: "typo.example", Aliases: "right.example", "Code length": "9" });
  await page.getByRole("radio", { name: "print" }).check();
  assert.ok(await field(page, "Code length").isHidden());
  await loseAnswer(page, "PATCH");
  await button(page, "Save").click();
  await page.getByText("The change may have been made").waitFor();
  await confirm(page, "Save");
  assert.match(await card(page, "typo.example").locator(".sample").innerText(), /^typo\.example(:\d+)?\/[2-9a-z]{5}$/);

  await button(page, "Edit typo.example").click();
  await type(page, { "Code length": "4", Alphabet: "ABCdef123" });
  await field(page, "Letter case").selectOption("Matters");
  await field(page, "Counted codes").selectOption("In order");
  await field(page, "Codes come from").selectOption("Chance");
  await confirm(page, "Save");
  const { aliases, preset, length, alphabet, ignore_case, scatter, strategy } = await cluster.api("GET", "/domains/typo.example");
  assert.deepEqual([aliases, preset, length, alphabet, ignore_case, scatter, strategy],
    [["right.example"], "print", 4, "123ABCdef", false, false, "random"]);
});

inBrowser("a domain's first link fixes its settings and keeps it, even behind an open dialog", async (page) => {
  for (const host of ["edited.example", "kept.example"]) await cluster.api("POST", "/domains", { host });
  await signIn(page, { view: "domains" });
  await button(page, "Edit edited.example").click();
  await field(page, "Letter case").selectOption("Is ignored");
  await newLink({ domain: "edited.example" });
  await button(page, "Save").click();
  assert.match(await refusalBeside(page, "Letter case"), /^Ignoring case is fixed/);
  await confirm(page, "Cancel");
  await button(page, "Edit edited.example").click();
  await shows(page, "dialog label",
    ["Base URL", "Aliases", "Home page", "More schemes", "Length of random codes", "Miss limit", "Stale redirects"]);
  await confirm(page, "Cancel");

  await button(page, "Remove kept.example").click();
  await newLink({ domain: "kept.example" });
  await button(page.getByRole("dialog"), "Remove").click();
  assert.match(await page.locator("dialog .error:not(:empty)").innerText(), /link/);
  await confirm(page, "Cancel");
  for (const host of ["kept.example", "edited.example", "default"]) assert.equal(await button(page, `Remove ${host}`).count(), 0);
});

inBrowser("a domain without links is removed, after a warning about its keys", async (page) => {
  await cluster.api("POST", "/domains", { host: "unwanted.example" });
  await cluster.api("POST", "/keys", { name: "its own key", role: "write", domain: "unwanted.example" });
  await signIn(page, { view: "domains" });
  await button(page, "Remove unwanted.example").click();
  await page.getByText("are revoked: its own key").waitFor();
  await loseAnswer(page, "DELETE");
  await button(page.getByRole("dialog"), "Remove").click();
  await page.getByText("The change may have been made").waitFor();
  await confirm(page, "Remove");
  assert.equal(await card(page, "unwanted.example").count(), 0);
  await assert.rejects(cluster.api("GET", "/domains/unwanted.example"), /not_found/);
});

inBrowser("while the default domain answers for any host, adding one says what it takes over", async (page) => {
  await newLink();
  await signIn(page, { view: "domains" });
  await card(page, "default").getByText("Reach no domain").waitFor();
  await button(page, "Add domain").click();
  await shows(page, ".caution", []);
  await confirm(page, "Cancel");

  await button(page, "Edit default").click();
  await field(page, "Answer for hosts that no domain lists").check();
  await confirm(page, "Save");
  await card(page, "default").getByText("Reach this domain").waitFor();
  await button(page, "Add domain").click();
  await page.getByText("Its 1 link will no longer open").waitFor();
  await type(page, { Host: "taken.example" });
  await confirm(page, "Add domain");
  assert.match(await page.locator(".notice").innerText(), /takes over taken\.example from the default domain/);

  await button(page, "Remove taken.example").click();
  await confirm(page, "Remove");
  await shows(page, ".notice", []);
});

inBrowser("a domain's home page is set and cleared", async (page) => {
  await signIn(page, { view: "domains" });
  await button(page, "Edit default").click();
  await type(page, { "Home page": `${cluster.url()}/` });
  await button(page, "Save").click();
  assert.match(await refusalBeside(page, "Home page"), /loop/);
  await type(page, { "Home page": "https://example.com/home" });
  await confirm(page, "Save");
  await card(page, "default").getByText("https://example.com/home").waitFor();
  await answers(cluster.url(), 302, "https://example.com/home");

  await button(page, "Edit default").click();
  await type(page, { "Home page": "" });
  await confirm(page, "Save");
  assert.equal((await cluster.api("GET", "/domains/default")).root_url, null);
});

inBrowser("a host that an import recorded is shown, and no new domain takes it until it is released", async (page) => {
  await cluster.api("POST", "/domains", { host: "archive.example" });
  await newLink({ domain: "archive.example" });
  await cluster.api("POST", "/domains/archive.example/imported-hosts", { hosts: ["mag.example"] });
  await signIn(page, { view: "domains" });
  await shows(page, ".hosts li", ["mag.example"]);
  await button(page, "Add domain").click();
  await type(page, { Host: "mag.example" });
  await page.keyboard.press("Enter");
  assert.match(await refusalBeside(page, "Host"), /archive\.example; if none of them is in use, release it among/);
  await confirm(page, "Cancel");

  await button(page, "Release mag.example").click();
  await page.getByText("may stop opening").waitFor();
  await confirm(page, "Release");
  await shows(page, ".hosts li", []);
  assert.deepEqual((await cluster.api("GET", "/domains/archive.example")).imported_hosts, []);
});
