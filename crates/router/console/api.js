// Calls to the public API, and the key that they carry. The key travels only in a header.

/** @import { Key, Link, Role } from "./types.d.ts" */

const STORED_KEY = "linkraft-key";
/** Longer than the server's slowest answer, which is to a new domain. */
const DEADLINE_MS = 20_000;
/** @type {readonly Role[]} */
const ROLES = ["metrics", "read", "write", "admin"];

/** A call that failed, with the server's reason. Status 0 means that no answer came. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, code?: string, field?: string | null, etag?: string | null}} document */
  constructor({ status, detail, code, field, etag }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.field = field;
    /** A 410 gives the version of the tombstone. */
    this.etag = etag;
  }
}

export const storedKey = () => sessionStorage.getItem(STORED_KEY) ?? localStorage.getItem(STORED_KEY);

/** @param {string} key @param {boolean} beyondThisTab */
export function storeKey(key, beyondThisTab) {
  (beyondThisTab ? localStorage : sessionStorage).setItem(STORED_KEY, key);
}

export function forgetKey() {
  sessionStorage.removeItem(STORED_KEY);
  localStorage.removeItem(STORED_KEY);
}

/** @param {Key} me @param {Role} role */
export const may = (me, role) => ROLES.indexOf(me.role) >= ROLES.indexOf(role);

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** A query string with its `?`, less the empty values. @param {Query} query */
export function search(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** @param {Pick<Link, "code" | "domain">} link @param {string} [rest] @param {Query} [query] */
export const linkPath = ({ code, domain }, rest = "", query = {}) =>
  `/links/${encodeURIComponent(code)}${rest}${search({ domain, ...query })}`;

/**
 * @param {string} path
 * @param {{method?: string, body?: string, headers?: Record<string, string>, key?: string, deadlineMs?: number}} [request]
 */
export async function send(path, { key, headers, deadlineMs = DEADLINE_MS, ...request } = {}) {
  const response = await fetch(`../api/v1${path}`, {
    ...request,
    headers: { ...headers, authorization: `Bearer ${key ?? storedKey()}` },
    cache: "no-store",
    signal: AbortSignal.timeout(deadlineMs),
  }).catch(() => {
    const advice = request.method ? "The change may have been made; sending it again is safe." : "";
    throw new Problem({ status: 0, detail: `The server does not answer. ${advice}`.trim() });
  });
  if (response.ok) return response;
  // A proxy in between answers in its own way.
  const answer = await response.json().catch(() => null);
  const { status } = response;
  const problem = new Problem({ detail: `The server answered ${status}.`, ...answer, status, etag: response.headers.get("etag") });
  if (problem.status === 401 && !key) dispatchEvent(new Event("key-refused"));
  throw problem;
}

/** @template T @param {string} path @param {number} [deadlineMs] @returns {Promise<T>} */
export const read = async (path, deadlineMs = DEADLINE_MS) => (await send(path, { deadlineMs })).json();

/** The last write, until it has a final answer. Sent again, it keeps its idempotency key. */
let unsure = { request: "", key: "" };

/**
 * @template T
 * @param {string} method @param {string} path @param {object} [fields] @param {Record<string, string>} [headers]
 * @returns {Promise<T>}
 */
export async function write(method, path, fields, headers) {
  const request = JSON.stringify([method, path, fields, headers]);
  if (unsure.request !== request) unsure = { request, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const attempt = unsure;
  try {
    const response = await send(path, {
      method,
      body: JSON.stringify(fields),
      headers: { ...headers, "content-type": "application/json", "idempotency-key": attempt.key },
    });
    const answer = response.status === 204 ? undefined : await response.json();
    attempt.request = "";
    return answer;
  } catch (error) {
    if (error instanceof Problem && error.status >= 400 && error.status < 500) attempt.request = "";
    throw error;
  }
}

/**
 * Runs `step` again and again, with a pause between, until `signal` fires. A hidden tab rests.
 * @param {number} pauseMs @param {AbortSignal} signal @param {() => Promise<void>} step
 */
export async function poll(pauseMs, signal, step) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    if (signal.aborted) return;
    if (!document.hidden) await step();
  }
}
