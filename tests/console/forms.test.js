// Forms keep what was typed, and say what is wrong where it can be seen and in the user's words.

import assert from "node:assert/strict";
import {
  button, cluster, confirm, field, hasFocus, inBrowser, isInView, newLink, openNew, openTab, refusalBeside, shows, signIn, type, useCluster,
} from "./browser.js";
import { holdRequest, loseAnswer, onNextCall, recordWrites } from "./network.js";

useCluster({ nodes: 1 });

inBrowser("a half-typed or wrong value inside closed options is shown, and nothing is sent", async (page) => {
  await signIn(page);
  const writes = recordWrites(page);
  await type(page, { "Long URL": "https://example.com/half" });
  await page.getByText("More options").click();
  await field(page, "Expires").pressSequentially("12");
  await page.getByText("More options").click();
  await button(page, "Shorten").click();
  assert.equal(await refusalBeside(page, "Expires"), "Finish the date and time, or clear them.");

  await openTab(page, "Domains");
  await button(page, "Add domain").click();
  await type(page, { Host: "half.example" });
  await page.getByText("More options").click();
  await type(page, { "Code length": "300" });
  await page.getByText("More options · 1 set").click();
  await button(page.getByRole("dialog"), "Add domain").click();
  assert.match(await refusalBeside(page, "Code length"), /20/);
  assert.deepEqual(writes, []);
});

inBrowser("what is typed while a URL is being shortened stays, and keeps the focus", async (page) => {
  await signIn(page);
  await page.getByText("More options").click();
  await type(page, { "Long URL": "https://example.com/one", "Custom code": "one" });
  const release = await holdRequest(page, "POST");
  await page.keyboard.press("Enter");
  await type(page, { Title: "The next", "Long URL": "https://example.com/t" });
  release();
  await button(page, "Copy").waitFor();
  await page.keyboard.type("wo");
  const values = await Promise.all(["Long URL", "Title", "Custom code"].map((label) => field(page, label).inputValue()));
  assert.deepEqual(values, ["https://example.com/two", "The next", ""]);
});

inBrowser("a look at another view loses neither a draft nor an answer that is on its way", async (page) => {
  await signIn(page);
  await type(page, { "Long URL": "https://example.com/draft" });
  await openTab(page, "Keys");
  await openTab(page, "Links");
  assert.equal(await field(page, "Long URL").inputValue(), "https://example.com/draft");

  const release = await holdRequest(page, "POST");
  await button(page, "Shorten").click();
  await openTab(page, "Keys");
  release();
  await page.getByText("Shortened to").waitFor();
  await openTab(page, "Links");
  await shows(page, ".result .muted", ["https://example.com/draft"]);
});

inBrowser("on a phone, a dialog's buttons and refusals are in view", async (page) => {
  await page.setViewportSize({ width: 360, height: 560 });
  const { code } = await openNew(page, {});
  const dialog = page.getByRole("dialog");
  await button(page, "Edit").click();
  for (const name of ["Save", "Cancel"]) await isInView(button(dialog, name));
  await type(page, { Destination: "nowhere", "Visit limit": "3" });
  await page.keyboard.press("Enter");
  await isInView(dialog.getByText("has no scheme"));
  await type(page, { Destination: "https://example.com/", Starts: "2091-01-01T12:00", Expires: "2090-01-01T12:00", Title: "T" });
  await page.keyboard.press("Enter");
  await isInView(dialog.getByText("must be later"));

  await cluster.api("DELETE", `/links/${code}`);
  await field(page, "Destination").press("Enter");
  await isInView(dialog.getByText("Someone has deleted this link"));
  await isInView(button(dialog, "Cancel"));
  await confirm(page, "Cancel");
  for (const [tab, verb] of /** @type {const} */ ([["Domains", "Add domain"], ["Keys", "Add key"]])) {
    await openTab(page, tab);
    await button(page, verb).click();
    await isInView(button(dialog, verb));
    await confirm(page, "Cancel");
  }
});

inBrowser("an edit is saved beside someone else's change to other fields and tags", async (page) => {
  const { code } = await openNew(page, { tags: ["kept", "dropped by me", "dropped by them"] });
  await button(page, "Edit").click();
  await type(page, { Title: "Mine", Tags: "kept, dropped by them, mine" });
  await cluster.api("PATCH", `/links/${code}`, { max_visits: 7, tags: ["kept", "dropped by me", "theirs"] });
  // This one comes between the dialog's read and its write.
  await onNextCall(page, "PATCH", (route) => cluster.api("PATCH", `/links/${code}`, { disabled: true }).then(() => route.fallback()));
  await confirm(page, "Save");
  const { title, tags, max_visits, disabled } = await cluster.api("GET", `/links/${code}`);
  assert.deepEqual([title, tags, max_visits, disabled], ["Mine", ["kept", "theirs", "mine"], 7, true]);
});

inBrowser("a field that both have changed shows the other value, and a second Save needs no retyping", async (page) => {
  const { code } = await openNew(page, {});
  await button(page, "Edit").click();
  await type(page, { Title: "Mine", "Visit limit": "4" });
  await cluster.api("PATCH", `/links/${code}`, { title: "Theirs", url: "https://example.com/theirs" });
  await button(page, "Save").click();
  assert.match(await refusalBeside(page, "Title"), /this is now “Theirs”/);
  assert.equal(await field(page, "Destination").inputValue(), "https://example.com/theirs");
  assert.equal((await cluster.api("GET", `/links/${code}`)).title, "Theirs");
  await confirm(page, "Save");
  const { title, url, max_visits } = await cluster.api("GET", `/links/${code}`);
  assert.deepEqual([title, url, max_visits], ["Mine", "https://example.com/theirs", 4]);
});

inBrowser("an edit of a domain is merged with someone else's in the same way", async (page) => {
  await cluster.api("POST", "/domains", { host: "merged.example" });
  await signIn(page, { view: "domains" });
  await button(page, "Edit merged.example").click();
  await type(page, { "More schemes": "tel", "Miss limit": "10" });
  await cluster.api("PATCH", "/domains/merged.example", { schemes: ["mailto"], miss_limit: 20 });
  await button(page, "Save").click();
  assert.match(await refusalBeside(page, "Miss limit"), /this is now “20”/);
  await confirm(page, "Save");
  const { schemes, miss_limit } = await cluster.api("GET", "/domains/merged.example");
  assert.deepEqual([schemes, miss_limit], [["mailto", "tel"], 10]);
});

inBrowser("an edit whose answer was lost is not taken for someone else's", async (page) => {
  const { code } = await openNew(page, {});
  await button(page, "Edit").click();
  await type(page, { Title: "Once" });
  await loseAnswer(page, "PATCH");
  await button(page, "Save").click();
  await button(page, "Close anyway").waitFor();
  await confirm(page, "Save");
  await shows(page, ".toasts p", ["Link saved"]);
  assert.equal((await cluster.api("GET", `/links/${code}`)).version, 2);
});

inBrowser("tags with commas and quotes outlast an edit of the others, and can be typed", async (page) => {
  const tags = ["Paris, TX", '"quoted"', '12" vinyl'];
  const { code } = await openNew(page, { tags });
  await button(page, "Edit").click();
  await type(page, { Tags: `${await field(page, "Tags").inputValue()}, plain, "Rome, GA"` });
  await confirm(page, "Save");
  assert.deepEqual((await cluster.api("GET", `/links/${code}`)).tags, [...tags, "plain", "Rome, GA"]);
});

inBrowser("refusals name no API path, field, header or command", async (page) => {
  await cluster.api("POST", "/domains", { host: "full.example", preset: "counter", alphabet: "23", length: 1 });
  await assert.rejects(async () => {
    for (let links = 0; links < 3; links++) await newLink({ domain: "full.example" });
  }, /code_space_full/);
  await newLink({ code: "gone" });
  await cluster.api("DELETE", "/links/gone");
  await signIn(page);
  await page.getByText("More options").click();
  await type(page, { "Long URL": "example.com/max_visits" });
  await button(page, "Shorten").click();
  assert.equal(await refusalBeside(page, "Long URL"), "The URL has no scheme; did you mean https://example.com/max_visits?");

  await type(page, { "Long URL": "https://example.com/", Starts: "2091-01-01T12:00", Expires: "2090-01-01T12:00" });
  await button(page, "Shorten").click();
  assert.equal(await refusalBeside(page, "Expires"), "The expiry must be later than the start.");

  await type(page, { Starts: "", Expires: "" });
  await field(page, "Domain").selectOption("full.example");
  await button(page, "Shorten").click();
  await shows(page, ".error:not(:empty)", ["This domain has no codes left. An admin can make its codes longer, under Domains."]);

  const detail = "the write may or may not have been applied; send it again with the same Idempotency-Key";
  await onNextCall(page, "POST", (route) => route.fulfill({ status: 504, json: { code: "outcome_unknown", detail } }));
  await button(page, "Shorten").click();
  await shows(page, ".error:not(:empty)", ["The server could not confirm this. The change may have been made; sending it again is safe."]);

  await field(page, "Domain").selectOption("default");
  await type(page, { "Custom code": "gone" });
  await button(page, "Shorten").click();
  assert.match(await refusalBeside(page, "Custom code"), /^This code belongs to a deleted link[^/]*$/);
  await page.getByRole("link", { name: "See that link" }).click();
  await button(page, "Restore").waitFor();
});

inBrowser("a new key stays in view through Back, Escape and a forced sign-out, until it is put away", async (page) => {
  const old = await cluster.api("POST", "/keys", { name: "old", role: "admin" });
  await signIn(page, { key: old.key });
  await openTab(page, "Keys");
  await button(page, "Add key").click();
  await type(page, { Name: "successor" });
  await button(page.getByRole("dialog"), "Add key").click();
  const secret = await page.locator(".secret code").innerText();
  await page.goBack();
  await shows(page, "h1", ["Links"]);
  await page.keyboard.press("Escape");
  await shows(page, ".secret code", [secret]);
  await hasFocus(button(page, "Copy"));

  const [question] = await Promise.all([page.waitForEvent("dialog"), page.evaluate(() => void setTimeout(() => location.reload()))]);
  assert.equal(question.type(), "beforeunload");
  await question.dismiss();
  await openTab(page, "Keys");
  await button(page, "Revoke old").click();
  await confirm(page, "Revoke");
  await page.getByText("That key no longer works").waitFor();
  await page.goBack();
  await shows(page, ".notice", []);
  await shows(page, ".secret code", [secret]);
  await button(page, "Done").click();
  await shows(page, ".secret code", []);
});
