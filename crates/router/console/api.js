// Calls to the public API, and the key that they carry. The key travels only in a header.

/** @import { Key, Link, Role } from "./types.d.ts" */

const STORED_KEY = "linkraft-key";
/** Longer than the server's slowest answer, which is to a new domain. */
const DEADLINE_MS = 20_000;
/** The `Date` header has whole seconds and takes time to arrive, so a smaller difference says nothing. */
const CLOCK_TOLERANCE_MS = 5000;
/** @type {readonly Role[]} */
const ROLES = ["metrics", "read", "write", "admin"];

/** A call that failed, with the server's reason. Status 0 means that no answer came. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, code?: string, field?: string | null, isUnsure?: boolean}} document */
  constructor({ status, detail, code, field, isUnsure = false }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.field = field;
    /** Whether it was a write that may have taken effect all the same. */
    this.isUnsure = isUnsure;
  }
}

/** @param {unknown} error @param {string} code */
export const isCause = (error, code) => error instanceof Problem && error.code === code;

/** @param {unknown} error */
export const isUnsure = (error) => error instanceof Problem && error.isUnsure;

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

let clockErrorMs = 0;

/** The time by the server's clock, which is the one that starts and expires links. */
export const serverNow = () => Date.now() + clockErrorMs;

/** @typedef {{method?: string, body?: string, headers?: Record<string, string>, key?: string, deadlineMs?: number}} Call */

/** Makes a call, and gives its whole answer or throws a `Problem`. @param {string} path @param {Call} [call] */
export async function send(path, { key, headers, deadlineMs = DEADLINE_MS, ...request } = {}) {
  const [isWrite, secret] = [Boolean(request.method), key ?? storedKey()];
  const noAnswer = () => {
    throw new Problem({ status: 0, detail: "The server does not answer.", isUnsure: isWrite });
  };
  const response = await fetch(`../api/v1${path}`, {
    ...request,
    headers: { ...headers, authorization: `Bearer ${secret}` },
    cache: "no-store",
    signal: AbortSignal.timeout(deadlineMs),
  }).catch(noAnswer);
  const difference = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockErrorMs = Math.abs(difference) > CLOCK_TOLERANCE_MS ? difference : 0;
  const { status } = response;
  if (response.ok) return { status, headers: response.headers, body: await response.blob().catch(noAnswer) };

  // A proxy in between answers in its own way, and cannot know what became of a write.
  const answer = await response.json().catch(() => null);
  const isRefusal = status < 500 || (status === 503 && Boolean(answer?.code));
  if (status === 401 && !key && secret === storedKey()) dispatchEvent(new Event("key-refused"));
  throw new Problem({ detail: `The server answered ${status}.`, ...answer, status, isUnsure: isWrite && !isRefusal });
}

/** @param {Blob} body */
const parse = async (body) => (body.size ? JSON.parse(await body.text()) : undefined);

/** @template T @param {string} path @param {number} [deadlineMs] @returns {Promise<T>} */
export const read = async (path, deadlineMs = DEADLINE_MS) => parse((await send(path, { deadlineMs })).body);

/**
 * Changes something that exists. Each such change is safe to repeat, so it has no idempotency key:
 * with one, the server would give its first answer again, whatever had happened since.
 * @template T
 * @param {string} method @param {string} path @param {object} [fields] @param {number} [ifVersion]
 * @returns {Promise<T>}
 */
export async function write(method, path, fields, ifVersion) {
  const headers = { "content-type": "application/json", ...(ifVersion && { "if-match": `"${ifVersion}"` }) };
  return parse((await send(path, { method, body: JSON.stringify(fields), headers })).body);
}

/**
 * Gives one form the function that creates things at `path`. A request keeps its idempotency key
 * until it has a certain answer, so that sending it again makes nothing twice.
 * @template T
 * @param {string} path
 * @param {(made: T) => Promise<boolean>} [isGone] Whether what an earlier attempt made has been removed since. It is then made anew.
 */
export function creator(path, isGone) {
  /** @type {Map<string, string>} */
  const unanswered = new Map();
  /** @param {object} fields @returns {Promise<{made: T, isNew: boolean, isReplay: boolean}>} */
  return async function create(fields) {
    const body = JSON.stringify(fields);
    const key = unanswered.get(body) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    const headers = { "content-type": "application/json", "idempotency-key": key };
    const answer = await send(path, { method: "POST", body, headers }).catch((error) => {
      if (isUnsure(error)) unanswered.set(body, key);
      throw error;
    });
    const made = await parse(answer.body);
    const isOutdated = unanswered.has(body) && (await isGone?.(made));
    unanswered.delete(body);
    if (isOutdated) return create(fields);
    return { made, isNew: answer.status === 201, isReplay: answer.headers.get("idempotent-replayed") === "true" };
  };
}
