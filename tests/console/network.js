// A slow or failing network between a page and the cluster, one call at a time.

/** @import { Page, Route } from "playwright-core" */

/**
 * Hands the page's next call with this method to `handle`.
 * @param {Page} page @param {string} method @param {(route: Route) => unknown} handle
 */
export async function onNextCall(page, method, handle) {
  let isTaken = false;
  await page.route("**/api/v1/**", (route) => {
    if (isTaken || route.request().method() !== method) return route.fallback();
    isTaken = true;
    return handle(route);
  });
}

/** The next such call takes effect, and its answer is lost. @param {Page} page @param {string} method */
export const loseAnswer = (page, method) => onNextCall(page, method, (route) => route.fetch().then(() => route.abort()));

/** The next such call never arrives. @param {Page} page @param {string} method */
export const loseRequest = (page, method) => onNextCall(page, method, (route) => route.abort());

/** The next such call waits until the function that this gives is called. @param {Page} page @param {string} method */
export async function holdRequest(page, method) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(null)));
  await onNextCall(page, method, (route) => released.then(() => route.fallback()));
  return release;
}

/** The page's writes from now on, as "METHOD path", in a list that grows. @param {Page} page */
export function recordWrites(page) {
  /** @type {string[]} */
  const writes = [];
  page.on("request", (request) => {
    if (request.method() !== "GET") writes.push(`${request.method()} ${new URL(request.url()).pathname.replace("/api/v1", "")}`);
  });
  return writes;
}
