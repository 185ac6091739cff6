// Where this tab last was in the list of links, so that every way back leads to the same search,
// page and row.

const STORED_PLACE = "linkraft-list";

/**
 * @typedef {object} Place
 * @property {string} address The list's address, which holds its filters.
 * @property {string[]} cursors The cursor of each page after the first, up to this one.
 * @property {string} [opened] The address of the link that was opened from there.
 */

/** @returns {Place} */
export const lastList = () => JSON.parse(sessionStorage.getItem(STORED_PLACE) ?? "null") ?? { address: "#/links", cursors: [] };

/** @param {Place} place */
export const rememberList = (place) => sessionStorage.setItem(STORED_PLACE, JSON.stringify(place));

export const forgetList = () => sessionStorage.removeItem(STORED_PLACE);
