// Signing in, roles, domains, keys and the live view of the cluster.

import assert from "node:assert/strict";
import { button, cluster, inBrowser, refusalBeside, shows, signIn, useCluster } from "./browser.js";
import { eventually } from "./cluster.js";

useCluster({ nodes: 3, shards: 8 });

inBrowser("a wrong key is refused beside its field, and signing out forgets a right one", async (page) => {
  await page.goto(`${cluster.url()}/-/console/`);
  await page.getByLabel("API key").fill("not-a-key");
  await button(page, "Sign in").click();
  assert.match(await refusalBeside(page, "API key"), /key/i);

  await page.getByLabel("API key").fill(` ${cluster.key} `);
  await page.getByLabel("Stay signed in").check();
  await button(page, "Sign in").click();
  await shows(page, "h1", ["Links"]);
  const other = await page.context().newPage();
  await other.goto(page.url());
  await button(other, "Sign out").click();
  assert.equal(await other.evaluate(() => localStorage.length + sessionStorage.length), 0);
});

inBrowser("each role is offered only what it may do", async (page) => {
  await cluster.api("POST", "/domains", { host: "tied.example" });
  await cluster.api("POST", "/links", { url: "https://example.com/", code: "seen" });
  /** @type {[object, string, string[], string[]][]} */
  const cases = [
    [{ role: "metrics" }, "", ["Cluster"], []],
    [{ role: "read" }, "links", ["Links", "Cluster"], []],
    [{ role: "read" }, "link?code=seen", ["Links", "Cluster"], ["Copy", "QR code"]],
    [{ role: "write" }, "links", ["Links", "Cluster"], ["Shorten"]],
    [{ role: "write" }, "link?code=seen", ["Links", "Cluster"], ["Copy", "QR code", "Edit", "Disable", "Delete"]],
    [{ role: "admin", domain: "tied.example" }, "domains", ["Links", "Domains", "Keys"], []],
    [{ role: "write" }, "cluster", ["Links", "Cluster"], []],
    [{ role: "admin" }, "cluster", ["Links", "Domains", "Keys", "Cluster"], ["Split a shard"]],
    [{ role: "admin" }, "domains", ["Links", "Domains", "Keys", "Cluster"], ["Add domain"]],
  ];
  for (const [rights, view, tabs, actions] of cases) {
    const { key } = await cluster.api("POST", "/keys", { name: "case", ...rights });
    await signIn(page, { key, view });
    await page.locator("h1").waitFor();
    await shows(page, ".bar nav a", tabs);
    await shows(page, "main button:not(.square)", actions);
    await button(page, "Sign out").click();
  }
});

inBrowser("a new domain shows its sample code and use, and takes links", async (page) => {
  await signIn(page, { view: "domains" });
  await button(page, "Add domain").click();
  await page.getByLabel("Host", { exact: true }).fill("not a host");
  await page.keyboard.press("Enter");
  assert.match(await refusalBeside(page, "Host"), /host/i);
  await page.getByLabel("Host", { exact: true }).fill("print.example");
  await page.getByRole("radio", { name: "print" }).check();
  await button(page.getByRole("dialog"), "Add domain").click();
  const card = page.locator(".domain", { hasText: "print.example" });
  const base = `^print\\.example:${new URL(cluster.url()).port}/`;
  assert.match(await card.locator(".sample").innerText(), new RegExp(`${base}[2-9a-z]{5}$`));

  await button(page, "Edit print.example").click();
  await page.getByLabel("Miss limit").fill("30");
  await button(page, "Save").click();
  await card.getByText("30 a minute").waitFor();

  await page.getByRole("link", { name: "Links", exact: true }).click();
  await page.getByLabel("Long URL").fill("https://example.com/printed");
  await page.getByLabel("Domain", { exact: true }).selectOption("print.example");
  await button(page, "Shorten").click();
  assert.match(await page.locator(".result .short").innerText(), new RegExp(base));
  await page.getByRole("link", { name: "Domains" }).click();
  await card.getByText("1 link", { exact: true }).waitFor();
  await card.getByText("of 34 million codes").waitFor();
});

inBrowser("a new key works, and revoking it signs its user out", async (page) => {
  await signIn(page, { view: "keys" });
  await button(page, "Add key").click();
  await page.getByLabel("Name").fill("newsletter");
  await page.keyboard.press("Enter");
  const key = await page.locator(".secret code").innerText();
  await page.keyboard.press("Escape");

  const user = await page.context().newPage();
  await signIn(user, { key, view: "cluster" });
  await button(page, "Revoke newsletter").click();
  await button(page.getByRole("dialog"), "Revoke").click();
  await page.getByText("Key revoked").waitFor();
  await user.getByText("That key no longer works").waitFor();
});

inBrowser("the grid shows a node die, others take over its shards, and the node return", async (page) => {
  await cluster.settled();
  await signIn(page, { view: "cluster" });
  await shows(page, ".heading .badge", ["Settled"]);
  await page.locator("td:last-child .leader").first().waitFor();

  await cluster.kill(3);
  await shows(page, "td:last-child .replica", Array(9).fill("Down"));
  await shows(page, ".heading .badge", ["Degraded"]);
  await page.locator(".replica.leader").nth(8).waitFor();
  await page.getByText("Node 3 went down").waitFor();
  await page.getByText(/is now led by node [12]/).first().waitFor();

  cluster.start(3);
  await page.getByText("Node 3 is back").waitFor();
  await shows(page, ".heading .badge", ["Settled"]);
});

inBrowser("the loss of the console's own router is said, and the console recovers with it", async (page) => {
  await signIn(page, { view: "cluster", node: 2 });
  await page.locator(".grid").waitFor();
  await cluster.kill(2);
  await shows(page, ".heading .badge", ["Out of contact"]);
  await page.getByRole("link", { name: "Keys" }).click();
  // The cluster view says the same, so the button is what shows that Keys has failed.
  await button(page, "Try again").waitFor();
  await page.getByText("The server does not answer").waitFor();

  cluster.start(2);
  await cluster.settled();
  await cluster.api("GET", "/keys", undefined, 2);
  await button(page, "Try again").click();
  await shows(page, "h1", ["Keys"]);
});

/** @type {[string, number, string, string][]} */
const HANGS = [
  ["another node", 3, "th:last-child .badge", "Down"],
  ["the console's own router", 1, ".heading .badge", "Out of contact"],
];
for (const [which, id, badge, text] of HANGS) {
  inBrowser(`the cluster view shows within seconds that ${which} hangs`, async (page) => {
    await signIn(page, { view: "cluster" });
    await shows(page, ".heading .badge", ["Settled"]);
    await cluster.whileHung(id, () => page.locator(badge, { hasText: text }).waitFor({ timeout: 7000 }));
    await shows(page, ".heading .badge", ["Settled"]);
  });
}

inBrowser("the console signs in and shows the cluster without a quorum", async (page) => {
  await cluster.kill(2);
  await cluster.kill(3);
  // This call gets 400 for as long as the router trusts its copy of the keys.
  await eventually(async () => {
    const answer = await fetch(`${cluster.url()}/api/v1/links?unknown`, { headers: { authorization: `Bearer ${cluster.key}` } });
    assert.equal(answer.status, 503);
  });
  await signIn(page, { view: "cluster" });
  await shows(page, ".heading .badge", ["No leader for some shards"]);
  await shows(page, "th .badge", ["Up", "Down", "Down"]);

  cluster.start(2);
  cluster.start(3);
  await shows(page, ".heading .badge", ["Settled"]);
});
