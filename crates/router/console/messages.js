// Why something failed, in the console's words. The server writes for programmers and operators,
// so its reasons can name API paths, JSON fields, headers and commands.

import { Problem } from "./api.js";
import { moment } from "./format.js";

/** By cause, where the server's advice does not apply to the console. @type {Record<string, string>} */
const CAUSES = {
  code_deleted: "This code belongs to a deleted link, and is never given to another. Choose another code.",
  code_space_full: "This domain has no codes left. An admin can make its codes longer, under Domains.",
  deleted: "This link has been deleted meanwhile.",
  idempotency_key_reused: "This could not be told apart from an earlier request. Reload the page, and try again.",
  not_upgraded: "This needs an upgrade of the cluster that has not finished yet.",
  outcome_unknown: "The server could not confirm this.",
  restoring: "A backup is being restored. Try again once that is done.",
  shared_link: "This link was given to more than one request, so someone else may have printed it. Tick the box to change it anyway.",
  stale_version: "Someone keeps changing this link. Try again.",
  unknown_domain: "There is no such domain. It may have been removed.",
};

/** What the console calls each field whose name in the API is not plain English. @type {Record<string, string>} */
const FIELDS = {
  base_url: "the base URL",
  catch_all: "answering for other hosts",
  drawn_length: "the length of random codes",
  expires_at: "the expiry",
  forward_query: "passing the query on",
  ignore_case: "ignoring case",
  imported_hosts: "the imported hosts",
  max_visits: "the visit limit",
  miss_limit: "the miss limit",
  redirect_status: "the redirect",
  root_url: "the home page",
  serve_stale_secs: "the time for stale redirects",
  starts_at: "the start",
};

/** A text in quotes, which is the user's own and stays as it is, or else a word with its article. */
const TOKEN = /"(?:[^"\\]|\\.)*"|((?:an?|the|its) )?([^\s,;"][^\s,;]*)/g;
/** Advice after a semicolon that names a call, a command or a flag. */
const TECHNICAL_ADVICE = /; [^;"]*(?:\b(?:GET|POST|PUT|PATCH|DELETE) \/|`|\blinkraft [a-z]| --[a-z])[^;]*$/;

/** @param {string} token @param {string | undefined} article @param {string} [word] */
function inUsersWords(token, article, word = "") {
  if (/^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(word)) return (article ?? "") + moment(word);
  const name = Object.hasOwn(FIELDS, word) && FIELDS[word];
  if (!name) return token;
  return article ? article + name.replace(/^the /, "") : name;
}

/** @param {Problem} problem */
function reworded({ code = "", field, message }) {
  if (code === "malformed" && field) return "This value is not one that the field can hold.";
  const detail = code === "unavailable" ? `The cluster cannot answer just now: ${message}` : message;
  const text = CAUSES[code] ?? detail
    .replace(/free it with: linkraft domain release \S+$/, "release it among that domain's imported hosts")
    .replace(TECHNICAL_ADVICE, "")
    .replace(TOKEN, inUsersWords);
  // A reason may begin with a host or a scheme, which keeps its case, or end with a URL, which takes no full stop.
  return text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/(?<= [\w-]+)$/, ".");
}

/** @param {unknown} error */
export function reason(error) {
  if (!(error instanceof Problem)) return error instanceof Error ? error.message : String(error);
  return reworded(error) + (error.isUnsure ? " The change may have been made; sending it again is safe." : "");
}
