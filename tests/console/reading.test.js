// Texts can be read whole, and the user keeps their place.

import assert from "node:assert/strict";
import {
  button, cluster, confirm, field, hasFocus, inBrowser, isInView, newLink, openNew, openTab, shows, signIn, type, useCluster,
} from "./browser.js";

useCluster({ nodes: 1 });

inBrowser("codes, hosts and destinations are shown in their own scripts, and copied in ASCII", async (page) => {
  const hosts = ["bücher.example", "пример.испытание", "他们为什么不说中文.example", "3年b組金八先生.example"];
  await cluster.api("POST", "/domains", { host: hosts[0], aliases: hosts.slice(1), base_url: `https://${hosts[0]}` });
  const url = "https://example.com/東京?q=a%26b%20c";
  const link = await openNew(page, { domain: hosts[0], code: "café/👩‍🍳", url: `${url}%E2%80%AE%FF` });
  const name = "bücher.example/café/👩‍🍳";
  await shows(page, "h1", [name]);
  // A character that reverses the text stays escaped, and so does a byte that is no character.
  await shows(page, ".wide dd", [`${url}%E2%80%AE%FF`]);
  await button(page, "Copy").click();
  await page.getByText("Copied").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), link.short_url);
  for (const opener of ["QR code", "Edit", "Delete"]) {
    await button(page, opener).click();
    await page.getByRole("dialog").getByText(name).waitFor();
    await confirm(page, "Close");
  }

  await openTab(page, "Links");
  await shows(page, ".links .short", [name]);
  await page.getByText("More options").click();
  await field(page, "Domain").selectOption({ label: "bücher.example" });
  await type(page, { "Long URL": "https://example.com/a%E2%80%AEé", "Custom code": "Привет" });
  await button(page, "Shorten").click();
  await shows(page, ".result p", ["bücher.example/Привет", "https://example.com/a%E2%80%AEé"]);
  await openTab(page, "Domains");
  const card = await page.locator(".domain", { hasText: "bücher.example" }).innerText();
  for (const host of hosts) assert.ok(card.includes(host), host);
});

inBrowser("long tags and names are not cut on a phone", async (page) => {
  await page.setViewportSize({ width: 360, height: 740 });
  const long = "spring-campaign-2027-".repeat(6);
  await cluster.api("POST", "/keys", { name: long, role: "read" });
  await cluster.api("POST", "/domains", { host: `${"long-".repeat(11)}host.example` });
  await openNew(page, { tags: [long, "b", "c", "the fourth"] });
  /** @param {string} selector */
  const isWhole = async (selector) => {
    await page.locator(selector).first().waitFor();
    const cut = await page.locator(selector).evaluateAll((all) => all
      .filter((one) => one.scrollWidth > one.clientWidth || one.getBoundingClientRect().right > innerWidth)
      .map((one) => one.textContent));
    assert.deepEqual(cut, []);
  };
  await isWhole(".tag");
  await openTab(page, "Links");
  await isWhole(".tag");
  await page.getByRole("link", { name: "+1" }).click();
  await page.getByRole("link", { name: "the fourth" }).waitFor();
  await openTab(page, "Keys");
  await isWhole(".keys bdi");
  await openTab(page, "Domains");
  await isWhole(".domain h2");
});

inBrowser("after each action on a link, the focus is on its button or on what took its place", async (page) => {
  const { code } = await openNew(page, {});
  await button(page, "Disable").press("Enter");
  await hasFocus(button(page, "Enable"));
  await button(page, "Edit").press("Enter");
  await type(page, { Title: "Edited" });
  await page.keyboard.press("Enter");
  await shows(page, ".heading bdi", ["Edited"]);
  await hasFocus(button(page, "Edit"));
  await cluster.api("PATCH", `/links/${code}`, { title: "Elsewhere" });
  await shows(page, ".heading bdi", ["Elsewhere"]);
  await hasFocus(button(page, "Edit"));

  await button(page, "Delete").press("Enter");
  await confirm(page, "Delete");
  await hasFocus(page.getByRole("heading", { name: "was deleted" }));
  await button(page, "Restore").press("Enter");
  await hasFocus(page.locator("h1"));
});

inBrowser("after each action on domains and keys, the focus is where the user was", async (page) => {
  await signIn(page, { view: "domains" });
  await button(page, "Add domain").press("Enter");
  await type(page, { Host: "focus.example" });
  await confirm(page, "Add domain");
  await button(page, "Edit focus.example").waitFor();
  await hasFocus(button(page, "Add domain"));
  await button(page, "Edit focus.example").press("Enter");
  await type(page, { "Miss limit": "5" });
  await confirm(page, "Save");
  await page.getByText("5 a minute").waitFor();
  await hasFocus(button(page, "Edit focus.example"));

  await openTab(page, "Keys");
  await hasFocus(page.locator("h1"));
  await button(page, "Add key").press("Enter");
  await type(page, { Name: "focus" });
  await confirm(page, "Add key");
  await button(page, "Done").press("Enter");
  await hasFocus(button(page, "Add key"));
  await button(page, "Revoke focus").press("Enter");
  await confirm(page, "Revoke");
  await hasFocus(page.locator(".keys"));
});

inBrowser("every way back from a link leads to the same search, page and row", async (page) => {
  const titles = Array.from({ length: 45 }, (_, index) => `Recipe ${index + 10}`);
  const links = titles.map((title, index) => ({
    url: `https://example.com/${index}`, title, created_at: new Date(Date.UTC(2026, 2, 31 - index)).toISOString(),
  }));
  await cluster.api("POST", "/links/batch", { links });
  await newLink({ title: "No match" });
  await signIn(page);
  await type(page, { Search: "recipe" });
  await shows(page, ".links .title", titles.slice(0, 25));
  await button(page, "Older").click();
  await shows(page, ".links .title", titles.slice(25));

  const row = page.locator(".links .short").nth(17);
  const ways = [
    () => page.locator(".back").click(),
    () => page.goBack(),
    () => page.reload().then(() => openTab(page, "Links")),
  ];
  for (const goBack of ways) {
    await row.click();
    await button(page, "Edit").waitFor();
    await goBack();
    await shows(page, ".links .title", titles.slice(25));
    assert.equal(await field(page, "Search").inputValue(), "recipe");
    await hasFocus(row);
    await isInView(row);
  }
});
